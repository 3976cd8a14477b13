"""GeoJSON that a GIS opens as it is, read here by GEOS."""

import json

import shapely

from tests.service.rig import asynchronous, running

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
