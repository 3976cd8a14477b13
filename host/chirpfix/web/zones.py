"""Routes that list, add and remove zones."""

import asyncio
import json

from fastapi import APIRouter, Response

from chirpfix.core.errors import ChirpfixError
from chirpfix.service import Service
from chirpfix.web.responses import Json
from chirpfix.web.schemas import Number, ZoneRequest


def zone_routes(service: Service) -> APIRouter:
    router = APIRouter()
    zones = service.site.zones

    @router.get("/zones")
    def all_zones() -> Response:
        """Each zone has a `place`, or a `geojson` geometry in degrees or in metres on its `plan`."""
        return Json([zone.describe() for zone in zones.all()])

    @router.post("/zones", status_code=201)
    async def add_zone(request: ZoneRequest) -> Response:
        if (request.place is None) == (request.geojson is None):
            raise ChirpfixError("a zone needs either a place or a polygon")
        if request.place is not None:
            zone = await asyncio.to_thread(zones.add_place, request.name, request.place)
        else:
            geojson = json.dumps(request.geojson)
            zone = await asyncio.to_thread(
                zones.add_polygon, request.name, geojson, geographic=request.geographic, plan=request.plan
            )
        await service.settle()
        return Json(zone.describe(), 201)

    @router.delete("/zones/{number}", status_code=204)
    async def remove_zone(number: Number) -> None:
        await asyncio.to_thread(zones.remove, number)
        await service.settle()

    return router
