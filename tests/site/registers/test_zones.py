import json

import pytest
import shapely

from chirpfix.cli import zone as command
from chirpfix.core.errors import ChirpfixError
from chirpfix.site.registers.notification_rules import Rule


@pytest.fixture
def site(create_site, tmp_path):
    with create_site(tmp_path / "site") as site:
        yield site


def test_a_zone_may_reach_across_the_date_line_or_around_the_world(site, real_data):
    command.add("Fiji", geojson=real_data / "cases" / "zone-across-180.geojson", site=site.folder)
    inside = shapely.intersects_xy(site.zones.get("Fiji").polygon, [179.998, -179.998, 15], -16.8)
    assert inside.tolist() == [True, True, False]
    tropics = shapely.box(-180, -23, 180, 23)
    assert site.zones.add_polygon("Tropics", shapely.to_geojson(tropics)).polygon.equals(tropics)


def test_named_polygons_become_zones_unless_one_name_is_given(site, real_data, caplog):
    caplog.set_level("INFO")
    path = real_data / "cases" / "three-named-zones.geojson"
    command.add(geojson=path, site=site.folder)
    assert "Merged" not in caplog.text
    command.add("All", geojson=path, site=site.folder)
    assert "Merged 3 polygons" in caplog.text
    assert [zone.name for zone in site.zones.all()] == ["Dock", "Shed", "Gate", "All"]


@pytest.mark.parametrize(
    ("second", "cause"), [(None, "feature 2 has no name"), ({"Name": "yard"}, "already")]
)
def test_a_file_of_zones_is_added_whole_or_not_at_all(site, tmp_path, second, cause):
    geometry = shapely.box(4, 51, 5, 52).__geo_interface__
    features = [
        {"type": "Feature", "properties": each, "geometry": geometry} for each in ({"name": "Yard"}, second)
    ]
    (path := tmp_path / "zones.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    with pytest.raises(ChirpfixError, match=cause):
        command.add(geojson=path, site=site.folder)
    assert site.zones.all() == []


def test_a_zone_is_edited_and_its_removal_names_its_rules(site, cli, caplog):
    for path in ("A/1", "B/1"):
        site.places.add(path)
    ward, _ = (site.zones.add_place(name, "A") for name in ("Ward", "Lab"))
    site.rules.add(Rule("Porters", "json://localhost", ["zone_left"], zone=ward.number))
    cli("zone", "edit", "ward", "--name", "Wing", "--place", "B", "--site", site.folder)
    assert (site.zones.get("Wing").number, site.zones.get("Wing").place) == (ward.number, "B")
    with pytest.raises(ChirpfixError, match="there is a zone lab already"):
        command.edit("Wing", "lab", site=site.folder)
    command.remove("Wing", site.folder)
    assert "Porters" in caplog.text


def polygon(*corners):
    return {"type": "Polygon", "coordinates": [[*corners, corners[0]]]}


def test_zones_are_added_listed_and_removed(site, tmp_path, cli):
    features = [
        {"type": "Feature", "properties": {}, "geometry": polygon([x, 0], [x + 1, 0], [x, 1])} for x in (0, 5)
    ]
    (path := tmp_path / "yard.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    zones = site.zones
    for place in ("A/A501/1", "B/1"):
        site.places.add(place)
    zones.add_place("Old", "B")
    for arguments in (
        ("add", "Yard", "--geojson", path),
        ("add", "Lab", "--place", "a/a501/"),
        ("remove", "old"),
    ):
        cli("zone", *arguments, "--site", site.folder)
    yard, lab = json.loads(cli("zone", "list", "--json", "--site", site.folder).stdout)
    assert (yard["geojson"]["type"], lab["place"]) == ("MultiPolygon", "A/A501")
    added = site.places.add("A/A501/window")
    assert added.number in zones.get("Lab").places


@pytest.mark.parametrize(
    ("geojson", "cause"),
    [
        (json.dumps(polygon([0, 0], [1, 1], [1, 0], [0, 1])), "without crossing itself"),
        (json.dumps(polygon([5e5, 6e6], [6e5, 6e6], [5e5, 7e6])), "not in degrees"),
        ('{"type": "Point", "coordinates": [4, 51]}', "no polygon"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1]]]}', "not valid GeoJSON"),
        ("<kml/>", "not valid GeoJSON"),
        ("[" * 100_000, "not valid GeoJSON"),
    ],
    ids=range(6),
)
def test_a_bad_polygon_is_refused_with_its_cause(site, geojson, cause):
    with pytest.raises(ChirpfixError, match=cause):
        site.zones.add_polygon("Yard", geojson)
