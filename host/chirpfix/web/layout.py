"""Routes that set a site up: floor plans, and where places and gateways are."""

from dataclasses import asdict

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from chirpfix.core.errors import ChirpfixError
from chirpfix.service.visits import DEFAULT_TARGET, MAX_TARGET
from chirpfix.site import Site
from chirpfix.site.plans import MAX_IMAGE_BYTES
from chirpfix.site.roles import roles_of
from chirpfix.web.responses import Json
from chirpfix.web.schemas import GatewaySpot, Number, PlaceChange, PlaceSpot, Scale

_SPOT = ("latitude", "longitude", "x", "y", "plan")


def layout_routes(site: Site, screens: list[str]) -> APIRouter:
    """They wait for the database, so FastAPI runs them in threads."""
    router = APIRouter(tags=["page"])

    @router.get("/site")
    def layout() -> Response:
        """The registers, without any key."""
        # These are surveyed and given their model over USB, not here.
        silent = {number for number, its in roles_of(site).items() if its.role != "echo"}
        return Json(
            {
                "name": site.folder.resolve().name,
                "network": site.settings.network,
                "plans": site.plans.all(),
                "places": site.places.all(),
                "gateways": [
                    {field: getattr(gateway, field) for field in ("name", *_SPOT)}
                    for gateway in site.gateways.all()
                ],
                "devices": [
                    {"name": device.name, "flashed": device.chip_id is not None, "model": device.model}
                    for device in site.devices.all()
                    if device.number not in silent
                ],
                "screens": screens,
                "limits": {"image_bytes": MAX_IMAGE_BYTES, "target": MAX_TARGET},
                "default_target": DEFAULT_TARGET,
            }
        )

    @router.post("/plans", status_code=201)
    async def add_plan(name: str, request: Request) -> Response:
        """The body is the picture."""
        return Json(asdict(await run_in_threadpool(site.plans.add, name, await request.body())), 201)

    @router.get("/plans/{number}/image")
    def plan_image(number: Number) -> Response:
        image, media_type = site.plans.image(number)
        # The page asks under the picture's digest.
        return Response(image, media_type=media_type, headers={"cache-control": "private, max-age=86400"})

    @router.put("/plans/{number}", status_code=204)
    def scale_plan(number: Number, scale: Scale) -> None:
        site.plans.scale(number, scale.width_m)

    @router.delete("/plans/{number}", status_code=204)
    def remove_plan(number: Number) -> None:
        site.plans.remove(number)

    @router.post("/places", status_code=204)
    def put_place(place: PlaceSpot) -> None:
        """Add a place. One that stands somewhere already is moved only if `move` says so."""
        known = site.places.find(place.path)
        if known and not place.move and (known.plan or known.latitude is not None):
            raise ChirpfixError(f"there is a place {known.path} already; give this one another name")
        site.places.add(place.path, **place.model_dump(include=set(_SPOT)))

    @router.put("/places/{number}", status_code=204)
    def rename_place(number: Number, change: PlaceChange) -> None:
        site.places.rename(number, change.path)

    @router.delete("/places/{number}", status_code=204)
    def remove_place(number: Number) -> None:
        paths = [place.path for place in site.places.all() if place.number == number]
        if site.places.is_named(number) and site.messages_at_places().table["place"].is_in(paths).any():
            raise ChirpfixError("this place has messages: undo or relabel its visits first")
        site.places.remove(number)

    @router.post("/gateways", status_code=204)
    def put_gateway(gateway: GatewaySpot) -> None:
        """Say where a gateway is drawn. Without coordinates, it no longer is."""
        site.gateways.place(gateway.name, **gateway.model_dump(include=set(_SPOT)))

    return router
