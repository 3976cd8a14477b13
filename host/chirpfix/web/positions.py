"""Routes that say where devices are and were."""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from chirpfix.service import Service
from chirpfix.service.history.relocation import Progress
from chirpfix.service.positions.device_filter import State, device_filter
from chirpfix.site.registers.devices import Device
from chirpfix.web.responses import EVENT_STREAM, HEARTBEAT_S, GeoJson, Json
from chirpfix.web.schemas import DeviceEdit, FeatureCollection, LastPosition, PastPosition, StayResponse

MAX_HISTORY = 10_000
_EVENTS_PER_WRITE = 250
_WRITES_PER_SECOND = 1000  # of all streams together

Limit = Annotated[int, Query(ge=1, le=MAX_HISTORY, description="At most this many rows, the newest.")]
Moment = Annotated[datetime | None, Query(description="A time without an offset is UTC.")]
PlacePath = Annotated[str | None, Query(description="A place, or any part of the place tree.")]
Rows = list[dict[str, Any]]


def find_device(service: Service, name_or_id: str) -> tuple[str, Device | None]:
    """A device's id and its entry in the register, which it lacks for a moment after its first uplink."""
    if device := service.registry.find_device(name_or_id):
        return device.id, device
    for state in service.roster.states.values():
        if name_or_id in (state.name, state.id):
            return state.id, None
    raise HTTPException(404, "the site has no such device")


def position_routes(service: Service) -> APIRouter:
    router = APIRouter()
    site, roster, registry = service.site, service.roster, service.registry

    async def matching(
        search: Annotated[str, Query(description="A part of the name, DevEUI or place.")] = "",
        place: PlacePath = None,
        zone: str | None = None,
        state: State | None = None,
    ) -> Rows:
        fits = device_filter(registry, search, place, zone, state)
        states = list(roster.states.values())
        rows: Rows = []
        for first in range(0, len(states), _EVENTS_PER_WRITE):
            rows += map(roster.describe, filter(fits, states[first : first + _EVENTS_PER_WRITE]))
            await asyncio.sleep(0)  # uplinks must not wait for a long list
        return rows

    async def past(
        device: str,
        after: Moment = None,
        before: Moment = None,
        limit: Limit = 1000,
        smooth: Annotated[bool, Query(description="Locate again, using later messages too.")] = False,
    ) -> Rows:
        _, registered = find_device(service, device)
        if registered is None:
            return []
        return await service.history.positions(registered, after, before, limit, smooth=smooth)

    @router.get("/devices", response_model=list[LastPosition])
    def last_positions(rows: Annotated[Rows, Depends(matching)]) -> Response:
        """The last position of every device that has been heard and fits the filters."""
        return Json(rows)

    @router.get("/devices.geojson", response_model=FeatureCollection, response_class=GeoJson)
    def last_positions_as_geojson(rows: Annotated[Rows, Depends(matching)]) -> Response:
        return GeoJson(rows)

    @router.get("/devices/{device:path}/history", response_model=list[PastPosition])
    async def positions(rows: Annotated[Rows, Depends(past)]) -> Response:
        """A device's positions strictly between `after` and `before`, oldest first."""
        return Json(rows)

    @router.get(
        "/devices/{device:path}/history.geojson", response_model=FeatureCollection, response_class=GeoJson
    )
    async def positions_as_geojson(rows: Annotated[Rows, Depends(past)]) -> Response:
        return GeoJson(rows)

    @router.get("/devices/{device:path}/stays", response_model=list[StayResponse])
    async def stays(
        device: str, after: Moment = None, before: Moment = None, limit: Limit = 1000
    ) -> Response:
        """A device's stays that overlap the time between `after` and `before`, oldest first."""
        _, registered = find_device(service, device)
        if registered is None:
            return Json([])
        return Json(await service.history.stays(registered, after, before, limit))

    @router.get("/devices/{device:path}", response_model=LastPosition)
    async def last_position(device: str) -> Response:
        """The last position of one device, given by name or DevEUI."""
        if state := roster.states.get(find_device(service, device)[0]):
            return Json(roster.describe(state))
        raise HTTPException(404, "the device has not been heard, or was removed")

    @router.patch("/devices/{device:path}", status_code=204)
    async def edit_device(device: str, edit: DeviceEdit) -> None:
        """Rename a device, or choose whether Home Assistant is told of it."""
        await service.settle()
        _, registered = find_device(service, device)
        name = registered.name if registered else device
        if edit.name is not None:
            now = datetime.fromtimestamp(service.clock.now(), UTC)
            name = (await asyncio.to_thread(site.devices.rename, name, edit.name, now)).name
        if edit.home_assistant is not None:
            await asyncio.to_thread(site.devices.choose_for_home_assistant, [name], edit.home_assistant)
        await service.settle()

    @router.get("/stays", response_model=list[StayResponse])
    async def occupants(place: str, at: Moment = None, until: Moment = None) -> Response:
        """Who was at or below a place at the time `at` (by default now), or from then to `until`."""
        first = at or datetime.fromtimestamp(service.clock.now(), UTC)
        return Json(await service.history.occupants(place, first, until or first))

    @router.post("/relocation", status_code=202)
    async def relocate() -> None:
        """Start locating all stored uplinks again with the current model, and finding their stays anew."""
        await service.settle()
        service.relocation.start()

    @router.get("/relocation")
    async def relocation_progress() -> Progress:
        return service.relocation.progress

    @router.get("/stream", response_class=StreamingResponse, responses={200: {"content": {EVENT_STREAM: {}}}})
    async def stream(device: Annotated[list[str] | None, Query(max_length=1000)] = None) -> Response:
        """Server-sent events: the last position of each device, or of those named, and then every change."""
        only = frozenset(find_device(service, name)[0] for name in device) if device else None

        async def events() -> AsyncIterator[bytes]:
            with roster.watching(only) as watcher:
                yield b"retry: 2000\n\n"
                while not roster.closed:
                    try:
                        async with asyncio.timeout(HEARTBEAT_S):
                            changed = await watcher.changes()
                    except TimeoutError:
                        changed = []
                    for first in range(0, len(changed) or 1, _EVENTS_PER_WRITE):
                        bodies = map(roster.as_json, changed[first : first + _EVENTS_PER_WRITE])
                        yield b"".join(b"data: %b\n\n" % body for body in bodies) or b":\n\n"
                        # A write costs more than many events do, and uplinks must not wait for either.
                        await asyncio.sleep(len(roster.watchers) / _WRITES_PER_SECOND)

        return StreamingResponse(events(), media_type=EVENT_STREAM)

    return router
