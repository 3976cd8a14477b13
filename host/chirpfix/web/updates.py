"""Routes that send models and settings to beacons over the air, and show how far they have come."""

import asyncio
from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter
from pydantic import Field, StrictBool, StrictInt

from chirpfix.provision.beacon.push import BeaconState, beacon_states, cancel_push, change_settings, push
from chirpfix.service import Service
from chirpfix.web.schemas import StrictInput

MAX_NAMES = 10_000


class BeaconNames(StrictInput):
    beacons: list[str] = Field([], max_length=MAX_NAMES, description="Names or DevEUIs. By default, all.")


class BeaconSettings(StrictInput):
    """A setting that is left out stays as it is."""

    beacons: list[str] = Field(min_length=1, max_length=MAX_NAMES, description="Names or DevEUIs.")
    interval_s: StrictInt | None = None
    mode: Literal["handheld", "tracker"] | None = None
    report: StrictBool | None = None
    burst: StrictInt | None = None


def update_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/updates", tags=["updates"])
    site = service.site

    async def edit(job: Callable[[], list[BeaconState]]) -> list[BeaconState]:
        states = await asyncio.to_thread(job)
        await service.settle()
        return states

    @router.get("")
    async def states() -> list[BeaconState]:
        """The model that each beacon runs, its settings, and how far an update has come."""
        return await asyncio.to_thread(beacon_states, site)

    @router.post("/push", status_code=202)
    async def start_push(chosen: BeaconNames) -> list[BeaconState]:
        """Send the site's model and places to those beacons that lack them."""
        return await edit(lambda: push(site, chosen.beacons))

    @router.post("/cancel")
    async def stop_push(chosen: BeaconNames) -> list[BeaconState]:
        """Stop sending the model and places. A beacon that has every fragment still installs them."""
        return await edit(lambda: cancel_push(site, chosen.beacons))

    @router.post("/settings", status_code=202)
    async def send_settings(chosen: BeaconSettings) -> list[BeaconState]:
        """Change beacons' settings."""
        changes = chosen.model_dump(exclude={"beacons"}, exclude_none=True)
        return await edit(lambda: change_settings(site, chosen.beacons, changes))

    return router
