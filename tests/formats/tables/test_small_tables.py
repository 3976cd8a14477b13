"""Tables of gateways and of visits."""

import pytest

from chirpfix import ChirpfixError
from chirpfix.formats.options import ReadOptions
from chirpfix.formats.tables.gateways import read_gateways
from chirpfix.formats.tables.small import read_small_table
from chirpfix.formats.tables.visits import read_visits
from tests.formats.test_sources import xlsx

GATEWAYS = "gateway,latitude,longitude\nroof,51.25,4.5\nmast,51.5,-4.25\n"
TIMES = "2027-01-20T14:00:00Z,2027-01-20T14:00:40Z"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "table.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        GATEWAYS,
        GATEWAYS.replace(",", ";").replace(".", ",").encode("utf-16"),
        "Our gateways\n\nName,Lat (deg),Lon,Altitude\nroof,51.25 N,4.5 E,12\n\nmast,51.5 N,4.25 W,30\n",
        GATEWAYS + "ROOF,51.25,4.5\nunplaced,,\nunset,0,0\n",
        xlsx(one=[["gateway", "lat", "lng"], ["roof", 51.25, 4.5], ["mast", 51.5, -4.25]]),
        xlsx(notes=[["Measured on Monday"]], list=[line.split(",") for line in GATEWAYS.split()]),
    ],
    ids=[
        "clean",
        "continental",
        "title and hemispheres",
        "repeated and unplaced",
        "workbook",
        "sheet of notes",
    ],
)
def test_gateways_read_the_same_however_they_are_saved(saved, content):
    assert read_gateways(saved(content)).rows() == [
        ("roof", 51.25, 4.5, None, None),
        ("mast", 51.5, -4.25, None, None),
    ]


def test_gateways_in_metres(saved):
    assert read_gateways(saved("gateway,x,y\n1,0,0\n2,-7.5,3\n")).rows() == [
        ("1", None, None, 0, 0),
        ("2", None, None, -7.5, 3),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("gateway,latitude\nroof,51\n", "needs either the columns"),
        (GATEWAYS + "Roof,52,4\n", "line 4.* listed twice"),
        (GATEWAYS + "cellar,52,\n", "line 4.* has no longitude"),
        (GATEWAYS + "cellar,152,4\n", "line 4.* not a latitude"),
        (GATEWAYS + ",52,4\n", "line 4.* not a gateway's name"),
        ("gateway,lat,lon\nroof,0,0\n", "no gateway has coordinates"),
        pytest.param(
            xlsx(east=[["gateway", "x"]], west=[["gateway", "y"]]), "one sheet .* has 2", id="sheets"
        ),
    ],
)
def test_a_bad_table_of_gateways_is_refused(saved, content, cause):
    with pytest.raises(ChirpfixError, match=cause):
        read_gateways(saved(content))


@pytest.mark.parametrize(
    ("headings", "cells", "place"),
    [
        ("Building,Floor,Place,Point", "A,1,Kitchen,2", "A/1/Kitchen/2"),
        ("floor,place", "Ground,ground/Kitchen", "ground/Kitchen"),
        ("floor,place", "1,1", "1/1"),
        ("floor,room,point", ",Yard,", "Yard"),
        ("floor,room,point", "1,Kitchen,sink", "1/Kitchen/Point sink"),
        ("place,point", "Kitchen,117", "Kitchen/Point 117"),
        ("room,point", "Kitchen,point sink", "Kitchen/point sink"),
    ],
)
def test_a_visits_place_joins_its_levels(saved, headings, cells, place):
    assert read_visits(saved(f"device,{headings},start,end\nb,{cells},{TIMES}\n"), None)["place"][0] == place


@pytest.mark.parametrize(
    "content",
    [
        "Our things\n\nName\nBob's cart, red\n\nPump 7\nTotal",
        'name,eui\n"Bob\'s cart, red",\nPump 7,00AA\nTotal',
        "```\nname\nBob's cart, red\nPump\u00a07\nTotal\n```\n",
        "EUI;Name\n;Bob's cart, red\n;Pump 7\n;Total\n",
    ],
)
def test_a_list_of_names_loses_no_row(saved, content):
    cells = read_small_table(saved(content), {"name": "name", "eui": "eui"}, 10, keep_lone_cells=True)
    assert cells["name"].names().to_list() == ["Bob's cart, red", "Pump 7", "Total"]


def test_visits_take_the_reading_options(saved):
    with pytest.raises(ChirpfixError, match="line 2, column 'room': '\\?' is empty"):
        read_visits(saved(f"device,floor,room,start,end\nb,1,?,{TIMES}\n"), None)
    for content, options, place in (
        (f"tag,where,start,end\nb,Hall,{TIMES}\n", ReadOptions({"device": "tag", "place": "where"}), "Hall"),
        (f"b,{TIMES}\n", ReadOptions(header=["device", "start", "end"], place_from_name=True), "table"),
    ):
        assert read_visits(saved(content), None, options)["device", "place"].rows() == [("b", place)]
