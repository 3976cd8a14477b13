"""Fine timestamps come out of every kind of file as the same whole nanoseconds."""

import json

import polars as pl
import pytest

import chirpfix
from chirpfix.core.errors import ChirpfixError

STAMPS = {"a": 999_999_901, "b": 7_000}
GPS_SECOND = 1_400_000_000


def heard(messages):
    return messages.receptions().select("gateway", "rssi", "arrival_ns").rows()


@pytest.mark.parametrize(
    "spelling", ["{}", "{}.0", '"{:,}"', f"{GPS_SECOND}{{:09}}", f"{GPS_SECOND}.{{:09}}s", " {} "]
)
def test_a_table_gives_every_nanosecond(read, spelling):
    rows = [f"1,{gateway},-90,{spelling.format(stamp)}" for gateway, stamp in STAMPS.items()]
    messages = read("\n".join(["message,gateway,rssi,Fine timestamp", *rows, "1,c,-91,", "1,d,-92,-1\n"]))
    assert heard(messages) == [("a", -90, STAMPS["a"]), ("b", -90, 7000), ("c", -91, None), ("d", -92, None)]


def test_a_stamp_that_a_spreadsheet_rounded_is_refused(read):
    with pytest.raises(ChirpfixError, match=r"line 2.*lost digits"):
        read("message,gateway,arrival_ns\n1,a,7.61E+08\n")


def test_a_reception_needs_no_rssi_beside_its_time(read):
    messages = read("message,gateway,arrival_ns\n1,a,5\n1,b,6\n1,c,\n2,b,7\n")
    assert heard(messages) == [("a", None, 5), ("b", None, 6), ("b", None, 7)]
    assert heard(chirpfix.read(messages.receptions())) == heard(messages)
    assert heard(messages[[1]]) == [("b", None, 7)]
    assert len(messages.with_rssi()) == 2
    assert not len(messages.with_rssi().rssi)


def test_a_table_with_a_column_per_gateway(read):
    messages = read("rssi_a,arrival_ns_a,rssi_b,b fine timestamp\n-90,11,-91,12\n-92,,-93,14\n")
    assert heard(messages) == [("a", -90, 11), ("b", -91, 12), ("a", -92, None), ("b", -93, 14)]


def test_a_gateway_listed_twice_keeps_its_stamp_and_its_strongest_rssi():
    rows = {"message": "1", "gateway": "a", "rssi": [-80.0, -95.0, -90.0], "arrival_ns": [None, 8, 9]}
    assert heard(chirpfix.Messages.from_receptions(pl.DataFrame(rows))) == [("a", -80, 9)]


def test_files_without_stamps_have_no_such_column(read):
    plain = read("message,gateway,rssi,arrival_ns\n1,a,-90,\n")
    assert "arrival_ns" not in plain.receptions().columns
    stamped = read("message,gateway,arrival_ns\n2,a,3\n")
    assert heard(chirpfix.Messages.concat([plain, stamped])) == [("a", -90, None), ("a", None, 3)]


def things_stack(gateway, stamp):
    return {"gateway_ids": {"gateway_id": gateway}, "fine_timestamp": str(stamp)}


def chirpstack(gateway, stamp):
    decimals = f"{stamp:09}".removesuffix("000")  # protobuf writes 3, 6 or 9 of them
    return {"gatewayId": gateway, "fineTimeSinceGpsEpoch": f"{GPS_SECOND}.{decimals}s"}


def chirpstack_3(gateway, stamp):
    return {"gatewayID": gateway, "plainFineTimestamp": {"time": f"2020-01-02T03:04:05.{stamp:09}Z"}}


@pytest.mark.parametrize(
    ("reception", "event"),
    [
        (
            things_stack,
            lambda rx: {"end_device_ids": {"device_id": "d"}, "uplink_message": {"rx_metadata": rx}},
        ),
        (chirpstack, lambda rx: {"deviceInfo": {"devEui": "11" * 8}, "rxInfo": rx}),
        (chirpstack_3, lambda rx: {"devEUI": "11" * 8, "fCnt": 1, "rxInfo": rx}),
        (
            lambda gateway, stamp: {"id": gateway, "arrival_ns": GPS_SECOND * 10**9 + stamp},
            lambda rx: {"g": rx},
        ),
    ],
)
def test_logs(read, reception, event):
    receptions = [reception("a", STAMPS["a"]) | {"rssi": -90}, reception("b", STAMPS["b"])]
    receptions.append(reception("a", None if reception is things_stack else STAMPS["a"]) | {"rssi": -80})
    assert heard(read(json.dumps(event(receptions)))) == [
        ("a", -80, STAMPS["a"]),
        ("b", None, 7000),
    ]
