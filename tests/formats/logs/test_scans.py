"""Scans in decoded payloads and raw frames, in the shapes that trackers' decoders give them."""

import json
import struct

import pytest

import chirpfix
from chirpfix.core.uplink import Reception, Uplink
from chirpfix.formats.logs.scans import SplitScans, with_scans

NOW = 1_773_134_100  # 2026-03-10 09:15:00 UTC
A, B = "3c:9a:07:51:0e:10", "d7:20:9b:04:e1:36"
ENTRIES = bytes.fromhex("3c9a07510e10cc" + "d7209b04e136b9")
LISTED = [{"mac": A, "rssi": -52}, {"mac": B, "rssi": -71}]
PADDING = b"\xff" * 7
GATEWAY = Reception("roof", -90, 7)


def read(decoded=None, port=1, payload=b""):
    """Each message's age, whether it has the gateway, and its scan."""
    uplink = Uplink("tracker", NOW, [GATEWAY], port=port, payload=payload, decoded=decoded)
    return [
        (NOW - part.time, bool(part.receptions), {heard.name: heard.rssi for heard in part.scan})
        for part in with_scans(uplink)
    ]


def scan(kind):
    return {f"{kind}:{A}": -52, f"{kind}:{B}": -71}


def t1000(frame, size, time):
    return (struct.pack(">B4xI", frame, time) + ENTRIES + 2 * PADDING).ljust(size, b"\0")[:size]


@pytest.mark.parametrize(
    ("kind", "decoded"),
    [
        ("wifi", {"wifi": LISTED}),
        ("wifi", {"available": [{"bssid": A.upper(), "rssi": "-52"}, {"bssid": B, "rssi": "-71dBm"}]}),
        ("wifi", {"aps": [{"macAddress": each["mac"], "signalStrength": each["rssi"]} for each in LISTED]}),
        ("wifi", {"scan": {A: -52, B.replace(":", "-"): -71}}),
        ("wifi", {"MAC1": "3c9a07510e10", "RSSI1": -52, "MAC2": "d7209b04e136", "RSSI2": -71}),
        ("wifi", {"mac_data": LISTED, "timestamp": "2026-3-10 17:14:55  TZ:8"}),
        ("wifi", {"mac_data": LISTED, "timestamp": "2026-3-10 9:14:55  TZ:1"}),
        ("wifi", {"wifi": LISTED, "timestamp": 86_400}),  # a clock that was never set
        ("wifi", {"wifi": [*LISTED, {"mac": A, "rssi": -60}, {"mac": "ff:" * 5 + "ff", "rssi": -1}]}),
        ("ble", {"beacons": LISTED}),
        ("ble", {"position": {"bleBssids": LISTED}}),
        ("ble", {"mac_data": LISTED, "position_success_type": "Bluetooth positioning success"}),
        ("ble", {"obj": {"location_fixed_data": LISTED, "position_type_code": 2, "age": "5s"}}),
        ("ble", {"messages": [[{"measurementId": "5002", "value": LISTED}]]}),
    ],
)
def test_a_list_of_addresses_with_signal_strengths_is_a_scan(kind, decoded):
    assert read(decoded) == [(0, True, scan(kind))]


@pytest.mark.parametrize(
    "decoded",
    [
        {"mac": A, "rssi": -52},
        {"gateways": LISTED},
        {"wifi": [{"mac": A}, {"mac": B, "rssi": 0}, {"ssid": "office", "rssi": -50}, None, [[]]]},
        {"wifi_scan_result": "timeout"},
    ],
)
def test_other_payloads_hold_no_scan(decoded):
    assert read(decoded) == [(0, True, {})]


@pytest.mark.parametrize(
    "fields",
    [
        {"age": 600},
        {"timestamp": 1000 * (NOW - 600)},
        {"timestamp": "2026-3-10 10:5:0  TZ:1"},
        {"header": {"timestamp": "2026-03-10T09:05:00Z"}},
    ],
)
def test_a_stored_scan_is_a_message_of_its_own_without_the_gateways(fields):
    assert read({"wifi": LISTED} | fields) == [(600, False, scan("wifi")), (0, True, {})]


def test_raw_frames_are_read_where_no_decoder_gives_a_scan():
    heartbeat = b"\x05" + bytes(4)
    frames = t1000(0x07, 42, NOW - 900) + heartbeat + t1000(0x0B, 31, NOW - 3)
    assert read(None, 5, frames) == [(900, False, scan("wifi")), (0, True, scan("ble"))]
    assert read({"valid": True}, 5, b"\x23" + bytes(6) + b"\2" + ENTRIES) == [(0, True, scan("wifi"))]
    at101 = b"\x01\x75\x5c" + b"".join(b"\x06\xd9\x11%b\2" % e for e in (ENTRIES[:7], ENTRIES[7:], PADDING))
    assert read(None, 85, at101) == [(0, True, scan("wifi"))]

    for port, payload in ((5, frames), (85, at101), (5, b"\x21" + bytes(12) + b"\2" + ENTRIES)):
        for foreign in (payload[:-1], payload + b"\0", payload[:1], b""):
            assert read(None, port, foreign) == [(0, True, {})]
        assert read(None, port + 1, payload) == [(0, True, {})]


@pytest.mark.parametrize(
    "part",
    [
        lambda group, i: {"port": 85, "payload": b"\x06\xd9%c%b\2" % (group, ENTRIES[7 * i :][:7])},
        lambda group, i: {"decoded": {"wifi": [LISTED[i] | {"group": group}]}},
        lambda group, i: {
            "decoded": {"extendedHeader": {"groupId": group}, "position": {"wifi": [LISTED[i]]}}
        },
    ],
)
def test_the_parts_of_a_scan_are_joined_and_other_scans_are_not(part):
    split, sizes = SplitScans(), []
    sent = [
        ("a", 0, 7, 0),
        ("b", 5, 7, 1),
        ("a", 10, 7, 1),
        ("a", 20, 7, 0),
        ("a", 30, 8, 1),
        ("a", 999, 8, 0),
    ]
    for device, second, group, entry in sent:
        (uplink,) = with_scans(Uplink(device, NOW + second, [GATEWAY], **part(group, entry)))
        split.complete(uplink)
        sizes.append(len(uplink.scan))
    assert sizes == [1, 1, 2, 1, 1, 1]


def test_a_record_may_list_its_gateways_and_a_scan(tmp_path):
    gateways = [{"id": "roof", "rssi": -90}]
    records = [
        {"device": "cart", "time": NOW + i, "gateways": gateways, "payload": {"wifi": LISTED, "age": age}}
        for i, age in enumerate((0, 601))
    ]
    (tmp_path / "log.json").write_text(json.dumps(records))
    rows = chirpfix.read(tmp_path / "log.json").receptions()
    assert set(rows["device"]) == {"cart"}
    assert [(time.timestamp() - NOW, name) for time, name in rows.select("time", "gateway").rows()] == [
        *((0, name) for name in ("roof", *scan("wifi"))),
        *((-600, name) for name in scan("wifi")),
        (1, "roof"),
    ]
