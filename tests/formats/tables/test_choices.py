"""The reading options, and the tables that cannot be read without them."""

from datetime import UTC, datetime

import pytest

from chirpfix import ChirpfixError
from chirpfix.cli.options import read_options
from tests.manual.test_references import PROGRAM
from tests.manual.test_references import options as option_names


@pytest.mark.parametrize(
    ("content", "advice", "columns", "count"),
    [
        (
            "roof,label,location\n-90,busy,A\n-91,busy,B\n",
            "--column place=location",
            {"place": "location"},
            2,
        ),
        (
            "message,gateway,rssi,lat,lon\n1,a,-90,51,4\n1,b,-80,52,5\n2,a,-91,51,4\n",
            "those of each gateway.*--column latitude=",
            {"latitude": ""},
            2,
        ),
        (
            "f_cnt,gateway,rssi,n\n1,a,-90,1\n2,a,-80,2\n1,a,-70,3\n",
            "line 4: frame counter 1 comes again.*--column message=",
            {"message": "n"},
            3,
        ),
        (
            "time,gateway,rssi,n\n10,a,-90,1\n10,a,-80,2\n10,a,-70,3\n",
            "several readings with the same time.*--column message=",
            {"message": "n"},
            3,
        ),
        ("when,rx,level\n10,a,90\n", "--column gateway=HEADING", None, 0),
    ],
)
def test_the_refusal_shows_the_option_that_settles_it(read, content, advice, columns, count):
    with pytest.raises(ChirpfixError, match=advice):
        read(content)
    if columns:
        assert len(read(content, columns=columns)) == count


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"plaice": "room"}}, "no role 'plaice'. Choose from message, time"),
        ({"columns": {"place": "hall"}}, "no column has that heading. The columns are roof, room"),
        ({"header": "a,b,c"}, "--header names 3 columns, but the rows have up to 2"),
        ({"columns": {"place": "room"}, "place_from_name": True}, "not both"),
    ],
)
def test_options_that_do_not_fit_the_file(read, options, cause):
    with pytest.raises(ChirpfixError, match=cause):
        read("roof,room\n-90,A\n", **options)


def test_the_command_lines_options_are_checked():
    options = read_options(["Place = true room", "time="], "a, b", False)
    assert (options.columns, options.header) == ({"place": "true room", "time": ""}, ["a", "b"])
    for wrong, cause in ((["place"], "ROLE=HEADING"), (["x=a", "x=b"], "two headings for x")):
        with pytest.raises(ChirpfixError, match=cause):
            read_options(wrong, None, False)


def test_a_given_header_replaces_the_files_own(read):
    messages = read('Monday\nc1;c2;c3\n"-90,5";-80;A\n', header=["roof", "cellar", "place"])
    assert messages.receptions()["gateway", "rssi", "place"].rows() == [
        ("roof", -90.5, "A"),
        ("cellar", -80, "A"),
    ]


def test_chosen_levels_are_always_joined(read):
    table = "roof,Etage,Raum,location\n-90,1,kitchen,east\n"
    assert read(table, columns={"floor": "etage", "room": "Raum"}).table["place"].to_list() == ["1/kitchen"]
    assert read(table, columns={"floor": "Etage", "place": "Raum"}).table["place"].to_list() == ["1/kitchen"]


def test_a_counter_alone_gives_no_times(read, notes):
    table = "timestamp,f_cnt,gateway,rssi\n1750000123,41,a,-90\n612345678,41,b,-80\n"
    assert read(table).table["f_cnt", "time"].rows() == [(41, None)]
    assert "holds a counter, not dates" in notes.text
    old = read("timestamp,roof\n1078000000,-90\n", columns={"time": "timestamp"})
    assert old.table["time"][0] == datetime(2004, 2, 28, 20, 26, 40, tzinfo=UTC)


@pytest.mark.parametrize("counter", ["1750000123.0", "1.750000123E+09", '"1,750,000,123"', "1 750 000 123"])
def test_a_written_date_wins_however_the_counter_is_spelled(read, counter):
    messages = read(f"timestamp,datetime,seq,roof\n{counter},2026-03-14 09:10,41.0,-90\n")
    assert messages.table["time", "f_cnt"].rows() == [(datetime(2026, 3, 14, 9, 10, tzinfo=UTC), 41)]


def test_a_row_number_is_not_a_frame_counter(read):
    assert len(read("seq,time,gateway,rssi\n1,10,a,-90\n2,10,b,-80\n3,20,a,-91\n")) == 2


@pytest.mark.parametrize("interval", [0.1, 0.5, 0.99, 1])
def test_a_fast_senders_messages_are_not_merged(read, interval):
    delay = 0 if interval == 1 else 0.015
    heard = [(i, gateway) for i in range(30) for gateway in "ab" if i % 7 != 3 or gateway == "a"]
    rows = (f"{1799830805 + i * interval + delay * (g == 'b'):.3f},{g},{-50 - i}\n" for i, g in heard)
    receptions = read("time,gateway,rssi\n" + "".join(rows)).receptions()
    assert receptions["message", "gateway", "rssi"].rows() == [(str(i + 1), g, -50 - i) for i, g in heard]


@pytest.mark.parametrize(
    "words",
    ["convert", "train", "locate", "evaluate", "drift", "import", "label", "paper outdoor", "paper indoor"],
)
def test_every_command_that_reads_files_takes_the_options(words):
    command = PROGRAM
    for word in words.split():
        command = command.commands[word]
    assert option_names(command) >= {"--column", "--header", "--place-from-name"}


def test_the_options_reach_the_reader(cases, cli):
    table = cli(
        "convert",
        cases / "no-header.csv",
        "--header",
        "t,g,d,rssi,x,y",
        "--column",
        "time=t",
        "--column",
        "gateway=g",
        "--place-from-name",
    )
    assert [row.split(",")[0:10:9] for row in table.stdout.splitlines()[1:]] == [["1", "no-header"]] * 2 + [
        ["2", "no-header"]
    ]
    assert "read 2 messages and 3 receptions" in table.stderr
