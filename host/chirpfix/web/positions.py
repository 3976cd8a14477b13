"""Routes that say where devices are and were."""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from chirpfix.service import Service
from chirpfix.service.registry import device_id
from chirpfix.site import live
from chirpfix.site.micros import from_micros, to_micros
from chirpfix.web.responses import GeoJson, Json
from chirpfix.web.schemas import FeatureCollection, LastPosition, PastPosition

MAX_HISTORY = 10_000
_HEARTBEAT_S = 15
_EVENTS_PER_WRITE = 250
_WRITES_PER_SECOND = 1000  # of all streams together
_EVENT_STREAM = "text/event-stream"

Limit = Annotated[
    int, Query(ge=1, le=MAX_HISTORY, description="The most rows to return. The newest are kept.")
]
Moment = Annotated[
    datetime | None, Query(description="This bound is exclusive. A time without an offset is UTC.")
]


def _micros(moment: datetime | None) -> int | None:
    return None if moment is None else to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def position_routes(service: Service) -> APIRouter:
    router = APIRouter()
    roster = service.roster

    def id_of(device: str) -> str:
        if registered := service.pipeline.registry.find_device(device):
            return device_id(registered)
        for state in roster.states.values():  # heard a moment ago for the first time
            if device in (state.name, state.id):
                return state.id
        raise HTTPException(404, "the site has no such device")

    async def past(device: str, after: datetime | None, before: datetime | None, limit: int) -> list[Any]:
        registered = service.pipeline.registry.device_by_id.get(id_of(device))
        if registered is None:
            return []
        sightings = await asyncio.to_thread(
            live.history, service.site.database, registered.number, _micros(after), _micros(before), limit
        )
        return [
            {"time": from_micros(time), "f_cnt": f_cnt, **at._asdict()} for _, time, f_cnt, at in sightings
        ]

    @router.get("/devices", response_model=list[LastPosition])
    async def last_positions() -> Response:
        """The last position of every device that has been heard."""
        states = list(roster.states.values())
        return await asyncio.to_thread(lambda: Json(list(map(roster.describe, states))))

    @router.get("/devices.geojson", response_model=FeatureCollection, response_class=GeoJson)
    async def last_positions_as_geojson() -> Response:
        return await asyncio.to_thread(GeoJson, map(roster.describe, list(roster.states.values())))

    @router.get("/devices/{device:path}/history", response_model=list[PastPosition])
    async def history(
        device: str, after: Moment = None, before: Moment = None, limit: Limit = 1000
    ) -> Response:
        """A device's positions as they were found at the time, oldest first."""
        return Json(await past(device, after, before, limit))

    @router.get(
        "/devices/{device:path}/history.geojson", response_model=FeatureCollection, response_class=GeoJson
    )
    async def history_as_geojson(
        device: str, after: Moment = None, before: Moment = None, limit: Limit = 1000
    ) -> Response:
        return GeoJson(await past(device, after, before, limit))

    @router.get("/devices/{device:path}", response_model=LastPosition)
    async def last_position(device: str) -> Response:
        """The last position of one device, given by name or DevEUI."""
        if state := roster.states.get(id_of(device)):
            return Json(roster.describe(state))
        raise HTTPException(404, "the device has not been heard, or was removed")

    @router.get(
        "/stream", response_class=StreamingResponse, responses={200: {"content": {_EVENT_STREAM: {}}}}
    )
    async def stream(device: Annotated[list[str] | None, Query(max_length=1000)] = None) -> Response:
        """Server-sent events: the last position of each device, or of those named, and then every change."""
        only = frozenset(map(id_of, device)) if device else None

        async def events() -> AsyncIterator[bytes]:
            with roster.watching(only) as watcher:
                yield b"retry: 2000\n\n"
                while not roster.closed:
                    try:
                        async with asyncio.timeout(_HEARTBEAT_S):
                            changed = await watcher.changes()
                    except TimeoutError:
                        changed = []
                    for first in range(0, len(changed) or 1, _EVENTS_PER_WRITE):
                        bodies = map(roster.as_json, changed[first : first + _EVENTS_PER_WRITE])
                        yield b"".join(b"data: %b\n\n" % body for body in bodies) or b":\n\n"
                        # A write costs more than many events do, and uplinks must not wait for either.
                        await asyncio.sleep(len(roster.watchers) / _WRITES_PER_SECOND)

        return StreamingResponse(events(), media_type=_EVENT_STREAM)

    return router
