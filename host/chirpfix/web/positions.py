"""Routes that say where devices are and were."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from chirpfix.service import Service
from chirpfix.service.history.relocation import Progress
from chirpfix.service.positions.device_filter import State, device_filter
from chirpfix.site.registers.devices import Device, checked_type
from chirpfix.web.parameters import Limit, Moment, Parameters
from chirpfix.web.responses import EVENT_STREAM, HEARTBEAT_S, GeoJson, Json
from chirpfix.web.schemas import DeviceEdit, FeatureCollection, LastPosition, PastPosition, StayResponse

_EVENTS_PER_WRITE = 250
_WRITES_PER_SECOND = 1000  # of all streams together

T = TypeVar("T")
Rows = list[dict[str, Any]]


class DeviceFilter(Parameters):
    search: str = Field("", description="A part of the name, DevEUI or place.")
    place: str | None = Field(None, description="A place, or any part of the place tree.")
    zone: str | None = None
    state: State | None = None
    type: str | None = None
    limit: int | None = Field(None, ge=1, description="At most this many, in order of name.")
    offset: int | None = Field(None, ge=0, description="Leave out this many, in order of name.")


class Period(Parameters):
    after: Moment = None
    before: Moment = None
    limit: Limit = 1000


class PositionsPeriod(Period):
    smooth: bool = Field(False, description="Locate again, using later messages too.")


class PlaceAndTime(Parameters):
    place: str
    at: Moment = None
    until: Moment = None
    type: str | None = None


class ChosenDevices(Parameters):
    device: list[str] = Field([], max_length=1000)


def find_device(service: Service, name_or_id: str) -> tuple[str, Device | None]:
    """A device's id and its entry in the register, which it lacks for a moment after its first uplink."""
    if device := service.registry.find_device(name_or_id):
        return device.id, device
    for state in service.roster.states.values():
        if name_or_id in (state.name, state.id):
            return state.id, None
    raise HTTPException(404, "the site has no such device")


async def in_turns(many: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """Slices of a long list, which uplinks must not wait for."""
    for first in range(0, len(many), _EVENTS_PER_WRITE):
        yield many[first : first + _EVENTS_PER_WRITE]
        await asyncio.sleep(0)


def position_routes(service: Service) -> APIRouter:
    router = APIRouter()
    site, roster, registry = service.site, service.roster, service.registry

    async def matching(query: DeviceFilter, answer: type[Json]) -> Response:
        fits = device_filter(registry, query.search, query.place, query.zone, query.state, query.type)
        found = [
            state async for some in in_turns(list(roster.states.values())) for state in some if fits(state)
        ]
        total = len(found)
        if query.limit or query.offset is not None:
            found = sorted(found, key=lambda state: state.name.casefold())[query.offset :][: query.limit]
        rows = [roster.describe(state) async for some in in_turns(found) for state in some]
        return await asyncio.to_thread(answer, rows, headers={"x-total-count": str(total)})

    async def past(device: str, query: PositionsPeriod) -> Rows:
        _, registered = find_device(service, device)
        if registered is None:
            return []
        return await service.history.positions(
            registered, query.after, query.before, query.limit, smooth=query.smooth
        )

    @router.get("/devices", response_model=list[LastPosition])
    async def last_positions(query: Annotated[DeviceFilter, Query()]) -> Response:
        """The last position of every device that has been heard and fits the filters.

        The header `X-Total-Count` says how many fit, whatever `limit` and `offset` are.
        """
        return await matching(query, Json)

    @router.get("/devices.geojson", response_model=FeatureCollection, response_class=GeoJson)
    async def last_positions_as_geojson(query: Annotated[DeviceFilter, Query()]) -> Response:
        return await matching(query, GeoJson)

    @router.get("/devices/{device:path}/history", response_model=list[PastPosition])
    async def positions(device: str, query: Annotated[PositionsPeriod, Query()]) -> Response:
        """A device's positions strictly between `after` and `before`, oldest first."""
        return Json(await past(device, query))

    @router.get(
        "/devices/{device:path}/history.geojson", response_model=FeatureCollection, response_class=GeoJson
    )
    async def positions_as_geojson(device: str, query: Annotated[PositionsPeriod, Query()]) -> Response:
        return GeoJson(await past(device, query))

    @router.get("/devices/{device:path}/stays", response_model=list[StayResponse])
    async def stays(device: str, query: Annotated[Period, Query()]) -> Response:
        """A device's stays that overlap the time between `after` and `before`, oldest first."""
        _, registered = find_device(service, device)
        if registered is None:
            return Json([])
        return Json(await service.history.stays(registered, query.after, query.before, query.limit))

    @router.get("/devices/{device:path}", response_model=LastPosition)
    async def last_position(device: str) -> Response:
        """The last position of one device, given by name or DevEUI."""
        if state := roster.states.get(find_device(service, device)[0]):
            return Json(roster.describe(state))
        raise HTTPException(404, "the device has not been heard, or was removed")

    @router.patch("/devices/{device:path}", status_code=204)
    async def edit_device(device: str, edit: DeviceEdit) -> None:
        """Rename a device, give it a type, or choose whether Home Assistant is told of it."""
        await service.settle()
        _, registered = find_device(service, device)
        name = registered.name if registered else device
        new_type = checked_type(edit.type)
        if edit.name is not None:
            now = datetime.fromtimestamp(service.clock.now(), UTC)
            name = (await asyncio.to_thread(site.devices.rename, name, edit.name, now)).name
        if "type" in edit.model_fields_set:
            await asyncio.to_thread(lambda: site.devices.set_types({site.devices.get(name).number: new_type}))
        if edit.home_assistant is not None:
            await asyncio.to_thread(site.devices.choose_for_home_assistant, [name], edit.home_assistant)
        await service.settle()

    @router.get("/stays", response_model=list[StayResponse])
    async def occupants(query: Annotated[PlaceAndTime, Query()]) -> Response:
        """Who was at or below a place at the time `at` (by default now), or from then to `until`."""
        first = query.at or datetime.fromtimestamp(service.clock.now(), UTC)
        return Json(await service.history.occupants(query.place, first, query.until or first, query.type))

    @router.post("/relocation", status_code=202)
    async def relocate() -> None:
        """Start locating all stored uplinks again with the current model, and finding their stays anew."""
        await service.settle()
        service.relocation.start()

    @router.get("/relocation")
    async def relocation_progress() -> Progress:
        return service.relocation.progress

    @router.get("/stream", response_class=StreamingResponse, responses={200: {"content": {EVENT_STREAM: {}}}})
    async def stream(query: Annotated[ChosenDevices, Query()]) -> Response:
        """Server-sent events: the last position of each device, or of those named, and then every change."""
        only = frozenset(find_device(service, name)[0] for name in query.device) or None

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
