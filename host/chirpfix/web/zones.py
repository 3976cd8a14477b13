"""Routes that list, add, edit and remove zones."""

import asyncio
import json

from fastapi import APIRouter, Response
from shapely import orient_polygons
from shapely.geometry import mapping

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.geojson_out import feature
from chirpfix.service import Service
from chirpfix.site.registers.zones import Area
from chirpfix.web.responses import GeoJson, Json
from chirpfix.web.schemas import FeatureCollection, Number, ZoneRequest


def zone_routes(service: Service) -> APIRouter:
    router = APIRouter()
    zones = service.site.zones

    @router.get("/zones")
    def all_zones() -> Response:
        """Each zone has a `place`, or a `geojson` geometry in degrees or in metres on its `plan`."""
        return Json([zone.describe() for zone in zones.all()])

    @router.get("/zones.geojson", response_model=FeatureCollection, response_class=GeoJson)
    def zones_as_geojson() -> Response:
        """A zone has a geometry only if it is a polygon in degrees."""
        features = []
        for zone in zones.all():
            geometry = mapping(orient_polygons(zone.polygon)) if zone.polygon and zone.geographic else None
            features.append(
                feature(geometry, {"number": zone.number, "name": zone.name, "place": zone.place})
            )
        return GeoJson(features)

    def area_of(request: ZoneRequest) -> Area:
        if (request.place is None) == (request.geojson is None):
            raise ChirpfixError("a zone needs either a place or a polygon")
        if request.place is not None:
            return zones.area_of_place(request.place)
        geojson = json.dumps(request.geojson)
        return zones.area_of_polygon(geojson, geographic=request.geographic, plan=request.plan)

    @router.post("/zones", status_code=201)
    async def add_zone(request: ZoneRequest) -> Response:
        """A removed zone of the same name comes back, with its number and its rules."""
        (zone,) = await asyncio.to_thread(lambda: zones.add({request.name: area_of(request)}))
        await service.settle()
        return Json(zone.describe(), 201)

    @router.put("/zones/{number}")
    async def edit_zone(number: Number, request: ZoneRequest) -> Response:
        """Without `place` and `geojson`, the zone is only renamed."""
        keeps_area = request.place is None and request.geojson is None
        area = None if keeps_area else await asyncio.to_thread(area_of, request)
        zone = await asyncio.to_thread(zones.edit, number, request.name, area)
        await service.settle()
        return Json(zone.describe())

    @router.delete("/zones/{number}", status_code=204)
    async def remove_zone(number: Number) -> Response:
        """If rules are limited to the zone, the status is 200, and `rules` has their names."""
        rules = await asyncio.to_thread(zones.remove, number)
        await service.settle()
        return Json({"rules": rules}) if rules else Response(status_code=204)

    return router
