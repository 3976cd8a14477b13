"""Routes that set a site up: floor plans, and where places and gateways are."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from chirpfix.core.errors import ChirpfixError
from chirpfix.service import Service
from chirpfix.service.visits import DEFAULT_TARGET, MAX_TARGET
from chirpfix.site.registers.place_index import room_path
from chirpfix.site.registers.places import tidy_path
from chirpfix.site.registers.plans import MAX_IMAGE_BYTES
from chirpfix.site.registers.roles import roles_of
from chirpfix.survey import layout
from chirpfix.web.parameters import Parameters, PictureParameters
from chirpfix.web.responses import Json
from chirpfix.web.schemas import Number, StrictInput


class SiteParameters(Parameters):
    max_devices: int | None = Field(None, ge=0, description="If the site has more, `devices` is null.")


class Coordinates(StrictInput):
    latitude: float | None = None
    longitude: float | None = None
    x: float | None = None
    y: float | None = None
    plan: Number | None = None

    def coordinates(self) -> dict[str, Any]:
        return self.model_dump(include=set(Coordinates.model_fields))


class NewPlace(Coordinates):
    path: str
    move: bool = Field(False, description="Move the place if it exists, in place of refusing.")


class PlaceEdit(Coordinates):
    path: str | None = None


class PlaceName(Parameters):
    path: str


class PlaceJoin(StrictInput):
    to: Number = Field(description="The number of the place that stays.")


class GatewayEdit(Coordinates):
    name: str


class NewPlan(Parameters):
    name: str


class PlanEdit(StrictInput):
    name: str | None = None
    width_m: float | None = None


def layout_routes(service: Service, screens: list[str]) -> APIRouter:
    """Most of these are plain functions that wait for the database, so FastAPI runs them in threads."""
    router = APIRouter(tags=["page"])
    site = service.site

    def devices_to_survey_with() -> list[dict[str, Any]]:
        # Listening beacons and anchors are surveyed and given their model over USB, not on the page.
        listen_mode = {number for number, role in roles_of(site).items() if role.role != "echo"}
        return [
            {"number": number, "name": name, "flashed": chip_id is not None, "model": model}
            for number, name, chip_id, model in site.devices.in_brief()
            if number not in listen_mode
        ]

    @router.get("/site")
    def registers(query: Annotated[SiteParameters, Query()]) -> Response:
        """The site's plans, places, gateways and devices, without any key."""
        counts = site.devices.count_by_type()
        is_too_large = query.max_devices is not None and sum(counts.values()) > query.max_devices
        return Json(
            {
                "name": site.folder.resolve().name,
                "network": site.settings.network,
                "plans": site.plans.all(),
                "removed_plans": site.plans.removed_names(),
                "floors_without_plan": layout.floors_without_plan(site),
                "places": site.places.all(),
                "rooms": {place.path: room_path(place.path) for place in site.places.all(removed=True)},
                "gateways": [
                    {field: getattr(gateway, field) for field in ("name", *Coordinates.model_fields)}
                    for gateway in site.gateways.all()
                ],
                "devices": None if is_too_large else devices_to_survey_with(),
                "types": sorted(filter(None, counts)),
                "screens": screens,
                "limits": {"image_bytes": MAX_IMAGE_BYTES, "target": MAX_TARGET},
                "default_target": DEFAULT_TARGET,
            }
        )

    @router.get("/room")
    async def room_of(query: Annotated[PlaceName, Query()]) -> dict[str, str]:
        """How a name would be read: as the place `path`, which is the `room` or a point in it."""
        path = tidy_path(query.path)
        return {"path": path, "room": room_path(path)}

    @router.post("/plans", status_code=201)
    async def add_plan(query: Annotated[NewPlan, Query()], request: Request) -> Response:
        """Add a floor plan. The body is the picture."""
        return Json(asdict(await run_in_threadpool(site.plans.add, query.name, await request.body())), 201)

    @router.get("/plans/{number}/image")
    def plan_image(number: Number, _query: Annotated[PictureParameters, Query()]) -> Response:
        image, media_type = site.plans.image(number)
        # The page adds the picture's digest to the address, so a replaced picture is fetched again.
        return Response(image, media_type=media_type, headers={"cache-control": "private, max-age=86400"})

    @router.put("/plans/{number}/image", status_code=204)
    async def replace_plan_image(number: Number, request: Request) -> None:
        """Replace the picture by the body. The plan keeps its width and its bottom left corner."""
        await run_in_threadpool(site.plans.replace_image, number, await request.body())

    @router.put("/plans/{number}", status_code=204)
    def edit_plan(number: Number, change: PlanEdit) -> None:
        """Rename a plan, or set its width on the ground."""
        if change.name is not None:
            site.plans.rename(number, change.name)
        if change.width_m is not None:
            site.plans.scale(number, change.width_m)

    @router.delete("/plans/{number}", status_code=204)
    def remove_plan(number: Number) -> None:
        site.plans.remove(number)

    @router.post("/places", status_code=204)
    def add_place(place: NewPlace) -> None:
        if place.move:
            site.places.add(place.path, **place.coordinates())
        else:
            layout.add_place(site, place.path, **place.coordinates())

    @router.put("/places/{number}", status_code=204)
    def edit_place(number: Number, change: PlaceEdit) -> None:
        """Rename a place, move it, or both."""
        site.places.edit(number, change.path, **change.coordinates())

    def check_not_being_surveyed(number: int) -> None:
        if any(visit.place == number for visit in service.visits.running()):
            raise ChirpfixError("this place is being surveyed: stop that visit first")

    @router.post("/places/{number}/join", status_code=204)
    async def join_place(number: Number, join: PlaceJoin) -> None:
        """Make a place a part of another, with its labels and history. Adding it again parts the two."""
        check_not_being_surveyed(number)
        await run_in_threadpool(site.places.join, number, join.to)

    @router.delete("/places/{number}", status_code=204)
    async def remove_place(number: Number) -> None:
        check_not_being_surveyed(number)
        await run_in_threadpool(layout.remove_place, site, number)

    @router.post("/gateways", status_code=204)
    def place_gateway(gateway: GatewayEdit) -> None:
        """Set a known gateway's coordinates. Without any, it is taken off the map."""
        layout.place_gateway(site, gateway.name, **gateway.coordinates())

    return router
