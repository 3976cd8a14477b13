"""JSON of any shape whose records list gateways with their RSSI."""

import json

import pytest

from chirpfix import ChirpfixError
from chirpfix.formats.logs import saved as logs
from tests.damage import seeds, with_odd_value
from tests.formats.logs.test_logs import VERSION_3, VERSION_4, lines, things

GATEWAYS = [{"id": "roof", "rssi": -90, "lat": 10.5, "lon": 20.5}, {"id": "mast", "rssi": "-100"}]
RECORDS = [{"time": f"2027-01-13T09:00:0{i}Z", "room": "lab", "gateways": GATEWAYS} for i in range(2)]


@pytest.mark.parametrize(
    "document",
    [
        RECORDS,
        {"count": 2, "messages": RECORDS},
        {"messages": [record | {"rssi": -90} for record in RECORDS]},
        {f"key{i}": record for i, record in enumerate(RECORDS)},
        [{"room": "lab", "meta": {"time": record["time"], "seen": GATEWAYS}} for record in RECORDS],
        [
            {"room": "lab", "rx": [heard | {"time": record["time"]} for heard in GATEWAYS]}
            for record in RECORDS
        ],
        [record | {"best_gateway": GATEWAYS[0], "payload": {"x": 0.1, "y": 9.8}} for record in RECORDS],
    ],
    ids=["array", "wrapped", "with a summary", "by key", "nested", "gateways' times", "other coordinates"],
)
def test_shapes_of_json_give_the_same_messages(read, document):
    messages = read(json.dumps(document, indent=1))
    rows = messages.receptions()
    assert rows.select(rows["time"].dt.second(), "place", "gateway", "rssi", "latitude", "x").rows() == [
        (second, "lab", *heard, None, None) for second in (0, 1) for heard in (("roof", -90), ("mast", -100))
    ]
    assert messages.gateway_positions == {"roof": (10.5, 20.5)}


def test_a_position_that_is_a_gateways_is_refused(read, notes):
    assert read(lines(RECORDS[0] | {"lat": 10.5, "lon": 20.5})).table["latitude"].to_list() == [None]
    assert "1 equal to a gateway's own coordinates" in notes.text


def test_columns_name_keys_in_any_json(read):
    record = {"at": 1799830805, "truth": {"spot": "A"}, "links": [{"via": "roof", "level": -90}]}
    chosen = {"time": "at", "place": "truth.spot", "gateway": "via", "rssi": "level"}
    rows = read(lines(record), columns=chosen).receptions()
    assert (rows["time"][0].year, *rows["place", "gateway", "rssi"].row(0)) == (2027, "A", "roof", -90)

    event = things()
    event["uplink_message"]["decoded_payload"] = {"spot": "B"}
    messages = read(lines(event, things(1)), columns={"place": "spot", "device": "device_id"})
    assert messages.table["device", "f_cnt", "place"].rows() == [("parcel", 0, "B"), ("parcel", 1, None)]
    with pytest.raises(ChirpfixError, match="--column place=hall, but no uplink has that key"):
        read(lines(event), columns={"place": "hall"})


def test_equal_records_are_repeats_only_if_they_have_a_time(read):
    assert len(read(lines(*RECORDS, RECORDS[0]))) == 2
    assert len(read(lines(*[{"gateways": GATEWAYS}] * 3))) == 3


def test_a_servers_join_is_not_a_message(read):
    join = {"devEUI": "70b3d57ed0000001", "devAddr": "01020304", "rxInfo": VERSION_3["rxInfo"]}
    assert len(read(lines(join, VERSION_4))) == 1


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (
            {"data": [{"gateway": "roof", "rssi": -90 - i} for i in range(9)]},
            "receptions of several messages",
        ),
        (
            {"data": [{"gateway": "a", "rssi": -90, "fcnt": i} for i in range(2)]},
            "receptions of several messages",
        ),
        (
            {"t": 1, "wifi": GATEWAYS, "lora": GATEWAYS},
            "several lists of gateways: wifi, lora.*--column rssi=",
        ),
        (
            {"data": [GATEWAYS[0] | {"time": record["time"]} for record in RECORDS]},
            "receptions of several messages",
        ),
        ({"meta": {"gws": GATEWAYS}, "payload": {"wifi": GATEWAYS}}, "several lists of gateways"),
        ({"gateways": GATEWAYS * 501}, "more than 1000 receptions"),
        ({"gateways": GATEWAYS} | dict.fromkeys(map(str, range(10_001))), "more than 10,000 fields"),
        ([RECORDS[0], RECORDS[1] | {"time": "teatime"}], "line 1, column 'time': 'teatime' is not a time"),
    ],
    ids=range(8),
)
def test_what_is_ambiguous_or_too_large_is_refused(read, document, cause):
    with pytest.raises(ChirpfixError, match=cause):
        read(json.dumps(document))


def test_one_of_two_lists_can_be_chosen(read):
    record = {"t": 1, "wifi": [{"mac": "ap", "rssi": -60}], "lora": GATEWAYS}
    assert read(lines(record), columns={"rssi": "lora.rssi"}).gateways == ("roof", "mast")


def test_the_number_of_shapes_is_limited(read, monkeypatch):
    monkeypatch.setattr(logs, "MAX_SHAPES", 2)
    with pytest.raises(ChirpfixError, match=r"line 3: .* more than 2 different sets of keys"):
        read(lines(*({key: {"fcnt": 1}, "gateways": GATEWAYS} for key in "abc")))


def test_a_damaged_record_is_read_or_refused_by_name(read):
    record = RECORDS[0] | {
        "fcnt": 1,
        "eui": "00AA000000000001",
        "gps": {"lat": 1, "lon": 2, "age": 1, "time": 5},
    }
    for rng in seeds(120):
        try:
            messages = read(lines(with_odd_value(record, rng)))
        except ChirpfixError as error:
            assert "survey.csv" in str(error)
        else:
            assert len(messages) == 1 and (messages.rssi < 0).all()
