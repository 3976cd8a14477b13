"""Files whose shape could be misread without a word, and what the reader says about what it leaves out."""

import json

import pytest

import chirpfix
from chirpfix import ChirpfixError
from chirpfix.cli.options import read_options
from chirpfix.formats.logs import json_values
from chirpfix.formats.tables.gateways import read_gateways

TIME = "2027-01-02T09:00:0"


def heard(messages):
    return messages.receptions()["message", "gateway", "rssi"].rows()


@pytest.mark.parametrize("rssi", ["rx.rssi", "packet_rssi", "RSSI value"])
def test_the_only_rssi_column_beside_a_gateway_is_that_gateways(read, rssi):
    messages = read(f"time,gateway,{rssi}\n{TIME}0,roof,-80\n{TIME}0,mast,-90\n")
    assert heard(messages) == [("1", "roof", -80), ("1", "mast", -90)]


def test_a_dotted_rssi_does_not_name_the_gateway_of_rows_that_share_a_time(read):
    with pytest.raises(ChirpfixError, match="--column gateway=HEADING"):
        read(f"time,meta.rx.mast,meta.rx.rssi\n{TIME}0,roof,-80\n{TIME}0,hill,-90\n")


def test_dotted_headings_of_gateways_and_sensors_are_no_labels(read):
    messages = read("gateway.lat,gateway.lon,accel.x,accel.y,roof.rssi,mast.rssi\n50.1,8.1,1,2,-80,-90\n")
    assert heard(messages) == [("1", "roof", -80), ("1", "mast", -90)]
    assert messages.table["latitude", "x"].row(0) == (None, None)


def test_a_chosen_column_is_used_or_the_reason_is_given(read, notes):
    table = "id,clock,best,level,a,b\n1,09:00,a,-70,-80,-90\n1,09:01,b,-71,-91,-81\n"
    with pytest.raises(ChirpfixError, match="--column gateway= needs one column of RSSI"):
        read(table, columns={"gateway": "best"})
    assert read(table, columns={"rssi": "level", "gateway": ""}).rssi.tolist() == [-70, -71]
    read(table, columns={"message": "id", "time": "clock", "snr": "level"})
    for choice in ("message=id", "time=clock", "snr=level"):
        assert f"--column {choice} has no effect" in notes.text


def test_the_column_that_holds_dates_is_advised_in_place_of_a_counter(read, notes):
    read("Zeit,timestamp,gw1\n2026-03-14 09:10:00,811000120,-97\n")
    assert "--column time=Zeit" in notes.text


def test_a_logs_ignored_keys_and_options_are_named(read, notes):
    record = {"wann": 1798880400, "lat": 50.1, "lon": 8.1, "gws": [{"id": "roof", "rssi": -80, "chan": 2}]}
    read(json.dumps(record), header="a,b")
    assert "ignored 2 key(s): wann, gws[].chan" in notes.text
    assert "--header has no effect" in notes.text


def test_options_for_files_are_named_when_there_are_none(notes):
    read_options(["place=room"], None, False, has_files=False)
    assert "have no effect without any" in notes.text


def test_flat_records_that_name_their_gateway_are_grouped(read):
    records = [{"time": f"{TIME}0", "gw": "roof", "radio": {"level": -80}}]
    records.append({"radio": {"level": -90}, "time": f"{TIME}0", "gw": "mast", "room": "lab"})
    messages = read("\n".join(map(json.dumps, records)), columns={"rssi": "level"})
    assert heard(messages) == [("1", "roof", -80), ("1", "mast", -90)]
    assert messages.table["place"].to_list() == ["lab"]


@pytest.mark.parametrize("whole_array_characters", [10, 1000])
def test_an_array_of_rows_may_begin_with_its_header(read, monkeypatch, whole_array_characters):
    monkeypatch.setattr(json_values, "_WHOLE_ARRAY_CHARACTERS", whole_array_characters)
    messages = read(json.dumps([["room", "gw1", "gw2"], ["lab, east", -80, None]], indent=1))
    assert (heard(messages), messages.table["place"][0]) == ([("1", "gw1", -80)], "lab, east")


def test_the_files_of_single_gateways_are_joined_by_time(tmp_path):
    (tmp_path / "east.csv").write_text(f"time,gateway,rssi\n{TIME}0.1,east,-80\n{TIME}5.1,east,-81\n")
    (tmp_path / "west.csv").write_text(f"time,gateway,rssi\n{TIME}0.2,west,-90\n")
    assert heard(chirpfix.read(tmp_path)) == [("1", "east", -80), ("1", "west", -90), ("2", "east", -81)]


@pytest.mark.parametrize(
    ("counters", "seconds", "strong_dbm", "weak_dbm", "count"),
    [
        ((7, 7), 0.5, -45, -97, 1),
        (("", ""), 0.01, -45, -97, 1),
        ((7, 8), 0.5, -45, -97, 2),
        ((7, 7), 3, -45, -97, 2),  # a retransmission
        (("", ""), 0.2, -45, -97, 2),  # a fast sender's next message
        ((7, 7), 0.5, -45, -55, 2),  # a sweep of the channels
        ((7, 7), 0.5, -90, -115, 2),
    ],
)
def test_only_a_ghost_is_left_out(read, counters, seconds, strong_dbm, weak_dbm, count):
    rows = [f"{TIME}0,tag,{counters[0]},868.5,near,{strong_dbm}"]
    rows.append(f"{TIME}{seconds},tag,{counters[1]},868.3,near,{weak_dbm}")
    messages = read("\n".join(["time,device,f_cnt,frequency,gateway,rssi", *rows]))
    assert messages.rssi.tolist() == [strong_dbm, weak_dbm][:count]


def test_gateways_from_json_or_a_refusal_that_names_the_formats(tmp_path):
    path = tmp_path / "gateways"
    listing = [{"gatewayId": "aa01", "location": {"latitude": 50.1, "longitude": 8.1}}]
    path.write_text(json.dumps({"totalCount": 1, "result": listing}))
    assert read_gateways(path)["gateway", "latitude"].rows() == [("aa01", 50.1)]
    for text in ("1,50.1,8.1\n", json.dumps({"features": [{"geometry": {"coordinates": [8.1, 50.1]}}]})):
        path.write_text(text)
        with pytest.raises(ChirpfixError, match="CSV with a header, a workbook, or JSON records"):
            read_gateways(path)


def test_a_workbook_that_has_lost_some_bytes_is_called_damaged(cases, read):
    whole = (cases / "workbook.xlsx").read_bytes()
    for start in range(10, len(whole) - 100, 100):
        with pytest.raises(ChirpfixError, match="this workbook is damaged"):
            read(whole[:start] + whole[start + 50 :])
