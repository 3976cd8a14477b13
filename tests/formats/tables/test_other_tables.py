"""Tables as other fingerprint sets, loggers and statistics programs write them."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

import chirpfix

ROWS = "-90,-80,A\n,-81,B\n"
HEARD = [[-90, -80], [np.nan, -81]]


@pytest.mark.parametrize(
    ("content", "gateways"),
    [
        ("1,2,place\n" + ROWS, "1 2"),
        ("3,4,place\n-90,-80,A\n3,4,place\n,-81,B\n", "3 4"),
        ("Survey, east wing\n7,12,room\n" + ROWS, "7 12"),
        ("0016001000000001,0016001000000002,class\n" + ROWS, "0016001000000001 0016001000000002"),
        ("00:1a:2b:3c:4d:5e,00:11:22:33:44:55,target\n" + ROWS, "00:1a:2b:3c:4d:5e 00:11:22:33:44:55"),
        ("floor,beacon,place\n" + ROWS, "floor beacon"),
        ("# by Jo, on Monday, at home, alone\n# a,b,place\n" + ROWS, "a b"),
        ("# a b place\n-90 -80 A\nnan -81 B\n", "a b"),
        ('"a" "b" "place"\n"1" -90 -80 "A"\n"2" NA -81 "B"\n', "a b"),
        ("time,a,b,place\n10:00:01,-90,-80,A\n10:00:02,,-81,B\n", "a b"),
        ("a,b,rssi,place,gw_lon,true x\n-90,-80,-80,A,-74,-40\n,-81,-81,B,-74,-41\n", "a b"),
        ("gateway_1,rssi_1,gateway_2,rssi_2,place\na,-90,b,-80,A\nb,-81,,,B\n", "a b"),
        ("rx.0.gateway_id,rx.0.rssi,rx.1.gateway_id,rx.1.rssi,place\na,-90,b,-80,A\nb,-81,,,B\n", "a b"),
        ("time,bssid,freq,rssi,room\n10,a,5180,-90,A\n10,b,2412,-80,A\n20,b,2412,-81,B\n", "a b"),
        *(
            ("a,b,place\n" + ROWS.replace("\n,", f"\n{mark},"), "a b")
            for mark in ("-999", "-999.00", "-1", "1", "127", "-inf", "?", "x")
        ),
    ],
)
def test_other_layouts_give_the_same_readings(read, content, gateways):
    messages = read(content)
    assert messages.gateways == tuple(gateways.split())
    np.testing.assert_array_equal(messages.rssi_matrix(), HEARD)
    assert messages.table["place"].to_list() == ["A", "B"]


def test_a_floor_that_fills_the_gaps_is_not_heard(read, caplog):
    rssi = np.random.default_rng(0).normal(-95, 12, (200, 4)).round()
    filled, natural = (
        read("a,b,c,d\n" + "".join(",".join(map(str, row)) + "\n" for row in table))
        for table in (rssi.clip(-105), rssi)
    )
    np.testing.assert_array_equal(filled.rssi_matrix(), np.where(rssi > -105, rssi, np.nan))
    np.testing.assert_array_equal(natural.rssi_matrix(), rssi)
    assert caplog.text.count('took -105 dBm for "not heard"') == 1


def test_places_keep_their_spelling(read, caplog):
    places = ["01", "1", "1.10", "1.1", "-101", "1e3", "NA", "Nan", '19" rack', 'a 3" pipe', "Room 1"]
    messages = read("roof,room\n" + "".join(f"-90,{place}\n" for place in [*places, "null"]) + ",Room 2\n")
    assert messages.table["place"].to_list() == [*places, None, "Room 2"]
    assert "took 'null' for no label" in caplog.text


@pytest.mark.parametrize("one", ["1E+00", "1.000000000000000000e+00", "\uff11"])
def test_a_number_names_the_same_thing_however_it_is_written(read, one):
    messages = read(f"message,gateway,rssi,room\n{one},{one},-90,{one}\n1,2,-80,1\n2,1,-70,1\n")
    assert messages.receptions()["message", "gateway", "place"].rows() == [
        ("1", "1", "1"),
        ("1", "2", "1"),
        ("2", "1", "1"),
    ]


def test_floors_tell_places_of_one_name_apart(read):
    table = "roof,floor,location\n-90,1,kitchen\n-91,2,kitchen\n"
    assert read(table).table["place"].to_list() == ["1/kitchen", "2/kitchen"]
    assert read(table.replace("2,kitchen", "2,hall")).table["place"].to_list() == ["kitchen", "hall"]


@pytest.mark.parametrize("axes", ["X_coord,Y_coord", "ECoord,NCoord", "easting,northing"])
def test_coordinates_are_no_gateways(read, axes):
    messages = read(f"roof,{axes}\n-90,-45.5,-60\n")
    assert (messages.gateways, messages.table["x", "y"].rows()) == (("roof",), [(-45.5, -60)])


def test_a_single_gateway_needs_no_name(read):
    messages = read("date,rssi,snr,lat,lon\n20270113,-90,4,51,4\n20270114090005,-91,5,52,4\n")
    assert messages.receptions()["time", "gateway", "rssi", "snr"].rows() == [
        (datetime(2027, 1, 13, tzinfo=UTC), "gateway", -90, 4),
        (datetime(2027, 1, 14, 9, 0, 5, tzinfo=UTC), "gateway", -91, 5),
    ]


def test_a_last_line_that_is_cut_off_gives_no_false_reading(read, caplog):
    whole = "a,b,place\n" + ROWS + "-82,-75,C"
    assert len(read(whole)) == 3
    np.testing.assert_array_equal(read(whole[:-3]).rssi_matrix(), HEARD)
    assert "cut short: '-82,-7'" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,sensor,rssi\n10,a,-90\n10,b,-80\n", "no column says which gateway"),
        ("message,gateway,rssi\n1,a,-90\n1,1.6001E+13,-80\n", "line 3, column 'gateway'.*has lost digits"),
        ("roof,place\n-90,A\n-91,#REF!\n", "line 3, column 'place'.*a spreadsheet's error"),
        ("roof,cellar\n-90,inf\n-91,-80\n-92,-81\n", "line 2, column 'cellar': 'inf' is not a number"),
        ("eduroam,eduroam,place\n" + ROWS, "2 columns hold the gateway 'eduroam'"),
        ("gateway_1,rssi_1\na,-90\n,-80\n", "line 3: an RSSI has no gateway"),
        ('<?xml version="1.0"?>\n<gpx version="1.1"></gpx>', "a GPX track"),
        ("device,place,start,end\nparcel,A,10,20\n", "a table of visits"),
        ('{"a": 1}\n{"a": 2,}\n', "line 2: not valid JSON"),
    ],
)
def test_what_is_ambiguous_is_refused(read, content, cause):
    with pytest.raises(chirpfix.ChirpfixError, match=cause):
        read(content)


def test_a_list_of_logs_keeps_the_names_of_their_devices(tmp_path):
    for name, eui in (("van", "00000000000000aa"), ("cart", "00000000000000bb")):
        event = {"deviceInfo": {"devEui": eui, "deviceName": name}, "rxInfo": []}
        (tmp_path / name).write_text(json.dumps(event))
    messages = chirpfix.read(sorted(tmp_path.iterdir()))[:2]
    assert [messages.device_names[eui] for eui in messages.table["device"]] == ["cart", "van"]


def test_uji_reads_as_published(real_data):
    messages = chirpfix.read(real_data / "uji-test.csv.gz")
    assert (len(messages), len(messages.gateways)) == (1111, 520)
    assert messages.table["x"].is_between(-7700, -7200).all()


def test_exported_positions_are_not_read_as_labels(read):
    table = "message,gateway,rssi,place,located_place,located_x,located_latitude\n1,roof,-90,,A,1,51\n"
    assert read(table).table["place", "x", "latitude"].rows() == [(None, None, None)]
