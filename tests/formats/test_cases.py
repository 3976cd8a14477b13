"""Small files of made-up values, each shaped like a file that somebody has published."""

from datetime import UTC, datetime

import pytest

import chirpfix
from chirpfix import ChirpfixError
from chirpfix.formats.tables.gateways import read_gateways
from chirpfix.formats.tables.visits import read_visits


@pytest.fixture
def case(cases):
    return lambda name, **options: chirpfix.read(cases / name, **options)


def counts(messages):
    return len(messages), len(messages.rssi)


def test_a_gateways_counter_is_not_the_time(case, notes):
    messages = case("gateway-counter-as-time.csv")
    assert counts(messages) == (2, 4)
    assert messages.table["f_cnt", "time"].rows() == [
        (41, datetime(2026, 3, 14, 9, 10, tzinfo=UTC)),
        (42, datetime(2026, 3, 14, 9, 20, tzinfo=UTC)),
    ]
    assert [line.partition(": ")[2] for line in notes.messages] == [
        "read 2 messages and 4 receptions, one row per reception; used time=Date Time, gateway=Gateway, "
        "device=DevEUI, f_cnt=Sequence, sf=SF, rssi=RSSI, snr=SNR; ignored 2 column(s): Direction, Timestamp"
    ]


@pytest.mark.parametrize("counter", [{}, {"f_cnt": ""}], ids=["by counter", "by time alone"])
def test_messages_within_one_second_stay_apart(case, counter):
    messages = case("seqno-true-room.csv", columns={"place": "true_room"} | counter)
    assert messages.receptions()["message", "rssi", "place"].rows() == [
        (message, rssi, "office") for message, rssi in zip("11233", (-51, -80, -57, -62, -77), strict=True)
    ]


def test_a_question_mark_is_not_a_place(case):
    messages = case("question-mark-place.csv")
    assert (counts(messages), messages.table["place"].to_list()) == ((2, 3), [None, None])


def test_unknown_headings_can_be_given_roles(case):
    messages = case("unknown-headings.csv", columns={"place": "locationStatus", "device": "name"})
    assert messages.table["device", "place"].rows() == [("tag-a", "STORE"), ("tag-b", "YARD")]


def test_an_id_that_may_be_the_gateway_stops_the_reader(case):
    with pytest.raises(ChirpfixError, match="--column gateway=ID"):
        case("id-is-the-gateway.csv")
    messages = case("id-is-the-gateway.csv", columns={"gateway": "ID"})
    assert (counts(messages), messages.gateways) == ((2, 4), ("3", "8"))
    assert case("id-is-the-gateway.csv", columns={"gateway": ""}).gateways == ("gateway",)


def test_a_table_without_a_header(case):
    with pytest.raises(ChirpfixError, match="--header"):
        case("no-header.csv")
    messages = case("no-header.csv", header="time,gateway,device,rssi,x,y")
    assert (counts(messages), messages.table["x"].to_list()) == ((2, 3), [3.5, 3.6])


def test_each_gateway_has_the_snr_on_its_right(case):
    assert case("repeated-snr-heading.csv").receptions()["message", "gateway", "rssi", "snr"].rows() == [
        ("1", "00aa0000000000a1", -75, 8.5),
        ("1", "00aa0000000000a2", -109, 2),
        ("2", "00aa0000000000a1", -76, 7),
    ]


def test_headings_with_line_breaks(case):
    messages = case("heading-with-line-break.csv")
    assert (messages.gateways, messages.rssi.tolist()) == (("1", "2"), [-71, -64, -73, -62])


def test_missing_minus_signs_are_named(case):
    with pytest.raises(
        ChirpfixError, match=r"line 2: the RSSI values lack their minus signs. If 48 means -48"
    ):
        case("rssi-without-minus.csv")


def test_a_workbook(case):
    messages = case("workbook.xlsx")
    assert (counts(messages), messages.table["place"].to_list()) == ((2, 4), ["lab", "store"])


@pytest.mark.parametrize("as_folder", [True, False])
def test_a_file_per_event(cases, as_folder, notes):
    folder = cases / "file-per-event"
    given = folder if as_folder else sorted(folder.iterdir())
    assert counts(chirpfix.read(given)) == (2, 3)
    assert "skipped events that are not uplinks: 1" in notes.text
    assert "Skipped 1 file(s)" in notes.text


def test_a_file_per_place(case):
    messages = case("file-per-place", place_from_name=True)
    assert messages.table["place"].to_list() == ["desk", "desk", "door", "door"]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("helium", ("00aa000000000001", 1, 9, 868.1, "11madecalm-red-fox", -105, -3.5)),
        ("loriot", ("00aa000000000001", 1, 10, 868.3, "00aa0000000000a1", -97, 3)),
        ("own-json", (None, None, None, None, "00aa0000000000a1", -89, 6)),
    ],
)
def test_any_json_with_a_list_of_gateways(case, name, first):
    messages = case(f"{name}.ndjson")
    assert counts(messages) == (2, 4)
    assert messages.table["time", "latitude", "longitude"].rows() == [
        (datetime(2026, 3, 14, 9, minute, tzinfo=UTC), 10.51, 20.52) for minute in (11, 12)
    ]
    assert (
        messages.receptions()["device", "f_cnt", "sf", "frequency_mhz", "gateway", "rssi", "snr"].row(0)
        == first
    )


def test_a_list_of_measurements_is_a_fix(case):
    assert case("sensecap-fix.ndjson").table["latitude", "longitude"].rows() == [(10.51, 20.52)]


def test_refused_fixes_are_counted_with_their_reason(cases, cli):
    done = cli("convert", cases / "all-fixes-refused.ndjson")
    assert [row.split(",")[10] for row in done.stdout.splitlines()] == ["latitude", "", ""]
    assert "refused 2 GPS fix(es): 2 with fewer than 4 satellites" in done.stderr


def test_visits_have_floors_and_points(cases):
    visits = read_visits(cases / "visits-with-floors.csv", None)
    assert visits["place"].to_list() == ["Ground/Kitchen/1", "First/Kitchen/2"]


def test_dotted_headings(case):
    for columns in ({}, {"gateway": "meta.gateway_stats.router_id_hex"}):
        messages = case("dotted-headings.csv", columns=columns)
        assert (counts(messages), messages.gateways) == ((2, 4), ("0000AA00000000A1", "0000AA00000000B2"))
        assert messages.receptions()["time", "f_cnt", "sf", "frequency_mhz", "rssi", "snr"].row(1) == (
            *(datetime(2027, 1, 2, 9, 0, 0, 100_000, tzinfo=UTC), 7, 9, 867.3, -113, -4),
        )


def test_a_received_time_is_preferred_to_a_counter(case, notes):
    times = case("received-time.csv").table["time"].to_list()
    assert times == [datetime(2026, 3, 14, 9, 10, second, tzinfo=UTC) for second in (0, 30)]
    assert "counter" not in notes.text


def test_files_that_may_each_be_a_gateways_stop_the_reader(case):
    with pytest.raises(ChirpfixError, match=r"east.csv, .*west.csv: no column says which gateway"):
        case("file-per-gateway")
    assert counts(case("file-per-gateway", columns={"gateway": ""})) == (4, 4)


def test_a_page_of_kerlinks_api(case, notes):
    assert case("kerlink-page.json").table["time", "frequency_mhz"].rows() == [
        (datetime(2027, 1, 2, 9, 0, tzinfo=UTC), 868.3),
        (datetime(2027, 1, 2, 9, 1, tzinfo=UTC), 868.5),
    ]
    assert "ignored" not in notes.text


def test_an_array_of_arrays_is_a_table(case):
    with pytest.raises(ChirpfixError, match="--header"):
        case("array-of-arrays.json")
    assert counts(case("array-of-arrays.json", header="message,latitude,longitude,rssi,gateway")) == (2, 3)


@pytest.mark.parametrize("columns", [{}, {"rssi": "rssi_dbm"}])
def test_flat_records_are_a_table(case, columns):
    messages = case("flat-records.json", columns=columns)
    assert (len(messages.gateways), messages.rssi.tolist()) == (1, [-71, -74])
    assert messages.table["time", "device", "f_cnt"].row(0) == (
        datetime(2027, 1, 2, 9, tzinfo=UTC),
        "26000001",
        3,
    )


@pytest.mark.parametrize("name", ["serial-lines.txt", "parallel-files"])
def test_the_shape_that_is_needed_is_named_where_a_header_cannot_help(case, name):
    with pytest.raises(ChirpfixError, match="Save one table with a header") as refusal:
        case(name)
    assert "--header" not in str(refusal.value)


def test_gateways_by_id(cases):
    assert read_gateways(cases / "gateways-by-id.json")["gateway", "latitude", "longitude"].rows() == [
        ("AA000001", 50.01, 8.01),
        ("AA000002", 50.02, 8.04),
    ]


def test_a_ghost_on_the_next_channel(case):
    rows = case("ghost-channel.csv").receptions()["frequency_mhz", "gateway", "rssi"].rows()
    assert rows == [(868.5, "near", -45), (868.5, "far", -101)]
