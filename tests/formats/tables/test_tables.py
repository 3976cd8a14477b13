import gzip
import io
import logging
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chirpfix
from chirpfix.formats.csv_out import write_csv

WIDE = """\
time,roof,cellar,place,latitude,longitude
2027-01-13 09:00:05,-90,-110.5,A/Küche,51.25,4.5
2027-01-14 15:30:00,-200,-100,A/Flur,51.5,-4.25
"""
HEARD = [
    ("1", datetime(2027, 1, 13, 9, 0, 5, tzinfo=UTC), "roof", -90, "A/Küche", 51.25, 4.5),
    ("1", datetime(2027, 1, 13, 9, 0, 5, tzinfo=UTC), "cellar", -110.5, "A/Küche", 51.25, 4.5),
    ("2", datetime(2027, 1, 14, 15, 30, tzinfo=UTC), "cellar", -100, "A/Flur", 51.5, -4.25),
]


def with_times(first, second):
    return WIDE.replace("2027-01-13 09:00:05", first).replace("2027-01-14 15:30:00", second)


SAVED = {
    "clean": WIDE,
    "gzipped": gzip.compress(WIDE.encode()),
    "semicolons and decimal commas": WIDE.replace(",", ";").replace(".", ","),
    "tabs in UTF-16": WIDE.replace(",", "\t").encode("utf-16"),
    "Windows": WIDE.replace("\n", "\r\n").encode("cp1252"),
    "byte order mark": WIDE.encode("utf-8-sig"),
    "spaces after commas": WIDE.replace(",", ", "),
    "single quotes": "\n".join(",".join(f"'{c}'" for c in line.split(",")) for line in WIDE.splitlines()),
    "title and empty rows": "Survey, east wing, 2027\n,,,,,\n" + WIDE.replace("\n", "\n\n") + ",,,,,\n",
    "Excel's separator line": "sep=;\n" + WIDE.replace(",", ";"),
    "units row": WIDE.replace("longitude\n", "longitude\nUTC,dBm,dBm,,deg,deg\n"),
    "units in headings": WIDE.replace("roof,", "roof (dBm),").replace("latitude", "Lat [deg]"),
    "total and footer": WIDE + "Total,-290,-210.5,,,\nExported by hand\n",
    "header again": WIDE.replace("4.5\n", "4.5\n" + WIDE.splitlines()[0] + "\n"),
    "full-width digits": WIDE.replace("-90", "\uff0d\uff19\uff10"),
    "typographic minus": WIDE.replace(",-", ",\u2212"),
    "spaces in a path": WIDE.replace("A/", " A / "),
    "day first": with_times("13/01/2027 09:00:05", "14/01/2027 15:30"),
    "month first": with_times("1/13/27 9:00:05 AM", "1/14/27 3:30 PM"),
    "dots": with_times("13.01.2027 09:00:05", "14.01.2027 15:30:00"),
    "month names": with_times("13 Jan 2027 09:00:05", '"January 14, 2027 15:30"'),
    "zones": with_times("2027-01-13T10:00:05+01:00", "2027-01-14 15:30:00 UTC"),
    "seconds since 1970": with_times("1799830805", "1799940600"),
    "milliseconds since 1970": with_times("1799830805000", "1799940600000"),
    "spreadsheet days": with_times("46400.37505787037", "46401.645833333336"),
    "date and time apart": WIDE.replace("time", "Date,Time").replace(" ", ","),
    "levels apart": WIDE.replace("place", "Sector,Room").replace("A/", "A,"),
    **{f"{mark!r} for not heard": WIDE.replace("-200", mark) for mark in ("", "NaN", "0", "100", "-200.0")},
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(read, form):
    receptions = read(SAVED[form]).receptions()
    assert (
        receptions.select("message", "time", "gateway", "rssi", "place", "latitude", "longitude").rows()
        == HEARD
    )


def test_other_columns_never_become_gateways(read, caplog):
    messages = read(
        ",roof,gw7,HDOP,altitude,frost,noise_floor,weather,x,y\n"
        "0,-90,-200,1.2,-40,-12,-117,rain,1,2\n1,-95,-80,0.9,-45,-15,-118,sun,3,4\n"
    )
    assert messages.gateways == ("roof", "gw7")
    assert "ignored 5 column(s): HDOP, altitude, frost, noise_floor, weather" in caplog.text


def test_rssi_and_snr_columns_pair_up(read):
    messages = read(
        "#device_id, rssi_1, snr_1, rssi_2, snr_2, spreading_factor\n4,-109,4.2,0,0,12\n4,0,0,-99,0,7\n"
    )
    assert messages.receptions().select("device", "sf", "gateway", "rssi", "snr").rows() == [
        ("4", 12, "1", -109, 4.2),
        ("4", 7, "2", -99, 0),
    ]


def test_the_older_mapper_export_is_grouped_by_device_frequency_and_second(read, caplog):
    rows = [
        ("10:00:01", "a", "B827EBFFFE000001", -90, 868.1),
        ("10:00:01", "b", "B827EBFFFE000001", -91, 868.1),
        ("10:00:02", "a", "B827EBFFFE000002", -92, 868.099975),
        ("10:00:02", "a", "eui-b827ebfffe000001", -80, 868.1),
        ("10:00:02", "a", "B827EBFFFE000002", -94, 868.3),
        ("10:00:03", "a", "B827EBFFFE000002", -95, 868.1),
    ]
    messages = read(
        "id, time, nodeaddr, appeui, gwaddr, modulation, datarate, snr, rssi, freq, lat, lon, alt\n"
        + "".join(
            f"{i}, 2018-03-21 {time}, {node}, app, {gateway}, LORA, SF9BW125, null, {rssi}, {mhz}, "
            "51.2, 4.4, null\n"
            for i, (time, node, gateway, rssi, mhz) in enumerate(rows)
        )
        + "\nNumber of rows dumped: 6\n"
    )
    expected = [[-80, -92], [-91, np.nan], [np.nan, -94], [np.nan, -95]]
    np.testing.assert_array_equal(messages.rssi_matrix(), expected)
    assert messages.table["sf"].to_list() == [9] * 4
    assert "1 weaker repeat" in caplog.text
    assert "1 note(s)" in caplog.text


def test_the_newer_mapper_export_skips_what_is_no_reception(read, caplog):
    messages = read(
        'id,time,device_id,gateway_id,"spreading factor",snr,rssi,frequency,f_cnt,latitude,longitude\n'
        "1,2023-05-14 10:00:01,d,roof,7,7.5,-90,868100000,12,51.2,4.4\n"
        "2,2023-05-14 10:00:01,d,packetbroker,7,1,-99,868100000,12,51.2,4.4\n"
        "3,2023-05-14 10:00:01,d,simulated,7,4,42,868100000,12,51.2,4.4\n"
    )
    assert messages.receptions().select("f_cnt", "frequency_mhz", "gateway").rows() == [(12, 868.1, "roof")]
    assert "1 reception(s) that name no gateway" in caplog.text
    assert "such as 42 on line 4" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("roof,cellar,place\n", "no rows below the header"),
        ("-90,-100\n-91,-101\n", "no header row"),
        ("place,humidity\nA,55\nB,60\n", "no gateways among the columns place, humidity"),
        ("BS 1,BS 2,place\n90,80,A\n91,85,B\n", "lack their minus signs"),
        ("BS 1,BS 2\n-90,-80\n\n-91,loud\n", "line 4, column 'BS 2': 'loud' is not a number"),
        ("BS 1,place\n-90,A\n-91,B,C\n", "line 3: more cells"),
        ('BS 1,place\n-90,A\n-91,"B\n-92,C\n', "line 3: a quote"),
        ("BS 1,lat\n-90,51\n", "none for longitude"),
        ("BS 1,lat,lon\n-90,4864889,-7515\n", "metres, name their columns with --column x="),
        ("BS 1,place,Place\n-90,A,B\n", "two columns are headed 'Place'"),
        ('BS 1,x,y\n-90,"1,234",2\n', "decimal comma or a thousands comma"),
        (with_times("01/02/2027 09:00", "03/02/2027 10:00"), "line 2, .* day/month or month/day"),
        (with_times("2027-01-13 09:00", "teatime"), "line 3, .* not a time"),
        ("gateway,rssi\nroof,-90\n", "nothing says which message"),
        ("message,device,gateway,rssi\n1,a,roof,-90\n1,b,roof,-80\n", "message '1' differ in device"),
        (
            "time,gateway,rssi\n" + "".join(f"2027-01-13 09:{i // 2:02},g,-9{i % 2}\n" for i in range(30)),
            "no seconds",
        ),
        (gzip.compress(WIDE.encode())[:-9], "cut short"),
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a text file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(chirpfix.ChirpfixError, match=f"survey.csv.*{cause}"):
        read(content)


def test_files_keep_their_messages_apart_and_share_their_gateways(tmp_path):
    for name, gateway in (("a", "Roof"), ("b", "ROOF")):
        (tmp_path / name).write_text(f"message,gateway,rssi\n1,{gateway},-90\n")
    messages = chirpfix.read(tmp_path / "a", tmp_path / "b")
    assert messages.receptions().select("message", "gateway").rows() == [("1:1", "Roof"), ("2:1", "Roof")]


@given(
    st.lists(st.text("=+-@'\",;ü 1a", min_size=1).filter(lambda s: s == s.strip()), min_size=1, unique=True)
)
def test_exported_text_is_no_formula_and_reads_back(tmp_path_factory, devices):
    frame = pl.DataFrame({"device": devices}).with_columns(
        message=pl.int_range(pl.len()).cast(str), gateway=pl.lit("roof"), rssi=-90.0
    )
    written = io.BytesIO()
    write_csv(chirpfix.Messages.from_receptions(frame).receptions(), written)
    cells = pl.read_csv(written.getvalue(), infer_schema=False)["device"]
    assert not (cells.str.contains("^[=+@-]") & ~cells.str.contains(r"^-\d+$")).any()
    path = tmp_path_factory.getbasetemp() / "exported.csv"
    path.write_bytes(written.getvalue())
    assert chirpfix.read(path).table["device"].to_list() == devices


@given(st.lists(st.tuples(st.integers(0, len(WIDE)), st.text(",;\"'\n -0.9e/:T", max_size=3)), max_size=4))
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, edits):
    content = WIDE
    for at, inserted in edits:
        content = content[:at] + inserted + content[at + 1 :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text(content)
    try:
        messages = chirpfix.read(path)
    except chirpfix.ChirpfixError as error:
        assert "damaged.csv" in str(error)
    else:
        assert ((messages.rssi > -200) & (messages.rssi < 0)).all()


@pytest.mark.parametrize(
    ("name", "count", "gateways", "ignored"),
    [
        ("antwerp-test.csv.gz", 4153, 72, ""),
        ("sigfox-rural.csv.gz", 25637, 137, ""),
        ("salvora.csv", 1210, 3, "alt"),
    ],
)
def test_public_sets_survive_the_canonical_form(
    real_data, cli, tmp_path, caplog, name, count, gateways, ignored
):
    caplog.set_level(logging.WARNING)
    messages = chirpfix.read(real_data / name)
    assert (len(messages), len(messages.gateways)) == (count, gateways)
    assert caplog.text.rpartition(": ")[2].strip() == ignored
    (tmp_path / "canonical.csv").write_text(cli("convert", real_data / name).stdout)
    again = chirpfix.read(tmp_path / "canonical.csv")
    assert again.table.equals(messages.table)
    np.testing.assert_array_equal(again.rssi_matrix(messages.gateways), messages.rssi_matrix())
