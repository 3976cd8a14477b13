"""GeoJSON that a GIS opens as it is, read here by GEOS."""

import json

import shapely

from tests.service.rig import DEMO_MODEL, asynchronous, running

CLOCKWISE = {"type": "Polygon", "coordinates": [[[4, 51], [4, 52], [5, 52], [4, 51]]]}


@asynchronous
async def test_gateways_and_zones(site):
    site.gateways.place("tower", latitude=51.2, longitude=4.4)
    site.zones.add_polygon("Yard", json.dumps(CLOCKWISE))
    site.zones.add({"Wing": site.zones.area_of_place("A")})
    async with running(site) as rig:
        answers = [await rig.http.get(f"/api/{name}.geojson") for name in ("gateways", "zones")]
    assert {answer.headers["content-type"] for answer in answers} == {"application/geo+json"}
    gateways, zones = (
        {each["properties"]["name"]: each["geometry"] for each in answer.json()["features"]}
        for answer in answers
    )
    assert shapely.from_geojson(json.dumps(gateways.pop("tower"))) == shapely.Point(4.4, 51.2)
    assert set(gateways.values()) == {None} and zones["Wing"] is None
    yard = shapely.from_geojson(json.dumps(zones["Yard"]))
    assert yard.equals(shapely.from_geojson(json.dumps(CLOCKWISE))) and yard.exterior.is_ccw


def test_locate(cli, tmp_path):
    (tmp_path / "log.csv").write_text(
        "time,device,roof,far\n2027-01-01 10:00,van,-99,\n2027-01-01 11:00,van,,-99\n"
    )
    (tmp_path / "g.csv").write_text("gateway,latitude,longitude\nroof,51.2,4.4\n")
    cli("train", "log.csv", "--gateways", "g.csv", cwd=tmp_path)
    printed = cli("locate", "model.cfx", "log.csv", "--format", "geojson", cwd=tmp_path).stdout
    heard, unheard = json.loads(printed)["features"]
    assert shapely.from_geojson(json.dumps(heard)) == shapely.Point(4.4, 51.2)
    assert heard["properties"].items() >= {"device": "van", "time": "2027-01-01T10:00:00Z"}.items()
    assert (unheard["geometry"], unheard["properties"]["status"]) == (None, "unheard")
    refused = cli("locate", DEMO_MODEL, "log.csv", "--format", "geojson", cwd=tmp_path, check=False)
    assert "needs latitude and longitude" in refused.stderr and not refused.stdout
