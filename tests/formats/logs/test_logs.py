import gzip
import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.gps import gps_label
from chirpfix.formats.logs.json_values import json_values
from chirpfix.formats.logs.saved import Log
from chirpfix.formats.options import NO_OPTIONS
from chirpfix_core import payloads
from tests.networks.rig import START
from tests.networks.things_mock import uplink_event

GATEWAY = "b827ebfffe000001"
VERSION_3 = {
    "devEUI": "cLPVftAAAAE=",
    "fCnt": 3,
    "rxInfo": [{"gatewayID": "uCfr//4AAAE=", "rssi": -90, "loRaSNR": 4.5}],
    "txInfo": {"frequency": 904_100_000, "dr": 1},
    "objectJSON": '{"gpsLocation": {"1": {"latitude": 51.5, "longitude": -0.1}}}',
}
VERSION_4 = {
    "time": "1970-01-01T00:00:09Z",
    "deviceInfo": {"devEui": "70b3d57ed0000001", "deviceName": "parcel"},
    "rxInfo": [{"gatewayId": GATEWAY, "rssi": -91, "nsTime": "2027-01-15T09:00:00.5+01:00"}],
    "txInfo": {"frequency": 867_100_000, "modulation": {"lora": {"spreadingFactor": 8}}},
}


def read_log(text, source):
    log = Log(NO_OPTIONS)
    log.add_file(json_values(iter([text]), source), source)
    return log.messages()


def things(f_cnt=0, receptions=None):
    event = uplink_event("parcel", "70b3d57ed0000001", START + f_cnt, f_cnt, [(GATEWAY, -80, 0)])
    if receptions:
        event["uplink_message"]["rx_metadata"] = receptions
    return event


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def test_three_servers_report_one_device_and_one_gateway():
    messages = read_log(lines(things(), VERSION_3, VERSION_4), "log")
    rows = messages.receptions()
    assert (messages.gateways, set(rows["device"])) == ((GATEWAY,), {"70b3d57ed0000001"})
    assert rows["f_cnt", "sf", "frequency_mhz", "rssi", "snr", "latitude"].rows() == [
        (0, 7, 868.1, -80, 0, None),
        (3, 9, 904.1, -90, 4.5, 51.5),
        (0, 8, 867.1, -91, 0, None),
    ]
    assert [time and time.timestamp() for time in rows["time"]] == [START, None, START + 0.5]


def test_gateway_identities(caplog):
    def brokered(rssi, **forwarder):
        broker = {"home_network_tenant_id": "ttn"} | {f"forwarder_{k}": v for k, v in forwarder.items()}
        return {"gateway_ids": {"gateway_id": "packetbroker"}, "packet_broker": broker, "rssi": rssi}

    first = [
        {"gateway_ids": {"gateway_id": "roof"}, "rssi": -70},
        brokered(-60, gateway_id=f"eui-{GATEWAY}", tenant_id="ttnv2"),
        brokered(-71, gateway_id="roof", tenant_id="acme"),
        brokered(-72),
        brokered(-73),
        {"gateway_ids": {"gateway_id": "broken"}},
    ]
    second = [{"gateway_ids": {"gateway_id": "roof", "eui": GATEWAY.upper()}, "rssi": r} for r in (-99, -81)]
    with caplog.at_level(logging.INFO):
        rows = read_log(lines(things(1, first), things(2, second)), "log").receptions()
    assert rows["f_cnt", "gateway", "rssi"].rows() == [
        (1, GATEWAY, -60),
        (1, "roof@acme", -71),
        (2, GATEWAY, -81),
    ]
    assert "Packet Broker hides some): 2" in caplog.text
    assert "impossible RSSI: 1" in caplog.text


def test_gateways_bring_their_own_coordinates():
    heard = [
        {"gateway_ids": {"gateway_id": "roof"}, "rssi": -70, "location": {"latitude": 51.5}},
        {"gateway_ids": {"gateway_id": "private"}, "rssi": -70},
    ]
    unset, placed = (
        {"gatewayId": name, "rssi": -90, "location": at} for name, at in (("a", {}), ("b", HERE))
    )
    version_3 = VERSION_3 | {"rxInfo": [VERSION_3["rxInfo"][0] | {"location": HERE}]}
    messages = read_log(lines(things(1, heard), VERSION_4 | {"rxInfo": [unset, placed]}, version_3), "log")
    assert messages.gateway_positions == {"roof": (51.5, 0), "b": (51.5, -0.1), GATEWAY: (51.5, -0.1)}


def test_numbers_as_text_are_read_and_a_bad_snr_costs_only_itself(caplog):
    signals = {"a": ("-70", "2.5"), "b": (-80, "n/a")}
    heard = [
        {"gateway_ids": {"gateway_id": g}, "rssi": rssi, "snr": snr} for g, (rssi, snr) in signals.items()
    ]
    rows = read_log(lines(things(1, heard)), "log").receptions()
    assert rows["rssi", "snr"].rows() == [(-70, 2.5), (-80, None)]
    assert "impossible SNRs, keeping their RSSI: 1" in caplog.text


EVENTS = [things(n) for n in range(3)]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(EVENTS),
        json.dumps([{"name": "as.up.data.forward", "data": event} for event in EVENTS], indent=2),
        "".join(json.dumps(event, indent=1) for event in EVENTS),
        "".join(map(json.dumps, EVENTS)),
        lines(*({"result": event} for event in EVENTS)).replace("\n", "\r\n\r\n"),
        lines(*EVENTS).replace("\n", "\r"),
        lines(*EVENTS[:2]) + "\ufeff" + lines(*EVENTS[1:]),
        lines(*EVENTS) + lines(things(9))[:100],
    ],
    ids=["array", "console", "indented", "one line", "storage", "cr", "joined", "still being written"],
)
def test_ways_to_save_a_log(text):
    assert read_log(text, "log").receptions().equals(read_log(lines(*EVENTS), "log").receptions())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines(things()) + lines(things(1))[:90] + "\n" + lines(things(2)), "log, line 2: not valid JSON"),
        (json.dumps(EVENTS, indent=1)[:-9], r"log, line \d\d+: not valid JSON"),
        (lines(things(), VERSION_3 | {"fCnt": -1}), "log, line 2: .* fCnt is not a whole number"),
        (json.dumps([things(), VERSION_4 | {"deviceInfo": {}}]), "line 1, item 2: .* no 'devEui'"),
        ("[" * 100_000, "nested too deeply"),
        ('{"type": "FeatureCollection"}', "log: this JSON holds no uplink"),
        ("[]", "holds no uplink"),
    ],
    ids=range(7),
)
def test_errors_name_the_place(text, cause):
    with pytest.raises(ChirpfixError, match=cause):
        read_log(text, "log")


ODD = [None, True, -1, 2**70, 1e308, float("nan"), "", "\0", "\ud800", "9" * 5000, [], [[]], {}, {"a": 1}]


@settings(max_examples=400)
@given(st.sampled_from([things(), VERSION_3, VERSION_4]), st.sampled_from(ODD), st.data())
def test_any_damage_gives_messages_or_a_clear_error(event, odd, data):
    parent = event = json.loads(json.dumps(event))
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not isinstance(parent[key], dict | list) or data.draw(st.integers(0, 3)) == 3:
            break
        parent = parent[key]
    parent[key] = odd
    try:
        messages = read_log(lines(event), "log")
    except ChirpfixError as error:
        assert str(error).startswith("log") and len(str(error)) < 300
    else:
        assert len(messages.receptions()) == 1 and (messages.rssi < 0).all()


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("logs/tts-mqtt.ndjson", (19, 62, 4, 0)),
        ("logs/tts-webhook.ndjson", (12, 19, 9, 3)),
        ("logs/tts-storage.ndjson", (19, 20, 3, 0)),
        ("logs/tts-console-export.json", (46, 68, 2, 46)),
        ("logs/chirpstack-v3.json", (1, 5, 5, 0)),
        ("logs/chirpstack-v4.ndjson", (1, 1, 1, 0)),
        ("saint-eynard.ndjson.gz", (13_768, 79_980, 11, 0)),
    ],
)
def test_real_logs(real_data, name, counts):
    content = (real_data / name).read_bytes()
    messages = read_log((gzip.decompress(content) if name.endswith(".gz") else content).decode(), name)
    table = messages.table
    assert (len(messages), len(messages.rssi), len(messages.gateways), table["latitude"].count()) == counts
    assert table["time", "device", "f_cnt", "sf", "frequency_mhz"].null_count().row(0) == (0,) * 5
    assert table["time"].min().year >= 2020


HERE = {"latitude": 51.5, "longitude": -0.1}


@pytest.mark.parametrize(
    ("decoded", "good"),
    [
        (HERE, True),
        ({"Lat": "51.5", "Lng": "-0.1", "hdop": 1.2, "sats": 9, "accuracy": None}, True),
        ({"gps_1": HERE, "hdop": 9}, False),
        (HERE | {"sats": 3}, False),
        (HERE | {"accuracy": 80}, False),
        (HERE | {"gps_fix": False}, False),
        (HERE | {"fixFailed": True}, False),
        (HERE | {"fixFailed": "false", "cached": False, "age": 8, "timestamp": 1000 * (START - 30)}, True),
        (HERE | {"timestamp": 5000}, True),
        (HERE | {"age": 86_400}, False),
        (HERE | {"gps_fix_age_s": 86_400}, False),
        (HERE | {"positionAgeMinutes": 5}, False),
        (HERE | {"gps_time": "2027-01-14T08:00:00Z"}, False),
        (HERE | {"stale": True}, False),
        ({"fixes": [{"lat": 1, "lon": 2, "time": START - 100}, HERE | {"time": START - 5}]}, True),
        (
            {
                "messages": [
                    [{"type": k, "measurementValue": v, "timestamp": START - 999} for k, v in HERE.items()]
                ]
            },
            False,
        ),
        ({"latitude": 0, "longitude": 0.0001}, False),
        ({"latitude": 515_000_000, "longitude": 1}, False),
        ({"latitude": "nan", "longitude": [1]}, False),
    ],
)
def test_decoded_fixes(decoded, good):
    assert gps_label(Uplink("d", START, [], decoded=decoded)) == ((51.5, -0.1) if good else None)


@pytest.mark.parametrize(
    ("hdop_tenths", "satellites", "good"), [(12, 8, True), (51, 8, False), (12, 3, False)]
)
def test_our_own_fixes(hdop_tenths, satellites, good):
    fix = payloads.GpsFix(51_500_001, -100_002, hdop_tenths, satellites)
    payload = payloads.encode_uplink(payloads.Uplink(payloads.SURVEY_GPS, gps=fix))
    label = gps_label(Uplink("d", 0, [], port=payloads.PORT, payload=payload))
    assert label == ((51.500001, -0.100002) if good else None)
    assert gps_label(Uplink("d", 0, [], port=1, payload=payload)) is None
