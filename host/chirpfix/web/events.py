"""Routes that give out the site's events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from chirpfix.service import Service
from chirpfix.site.history.events import EventKind
from chirpfix.web.parameters import Limit, Parameters
from chirpfix.web.positions import find_device
from chirpfix.web.responses import EVENT_STREAM, Json
from chirpfix.web.schemas import EventResponse

_MAX_ID = 2**62
_CHECK_FOR_SHUTDOWN_S = 1

EventId = Annotated[int | None, Field(ge=0, le=_MAX_ID, description="The id of an event.")]


class EventsAfter(Parameters):
    after: EventId = None


class EventFilter(EventsAfter):
    before: EventId = None
    kind: list[EventKind] = Field([])
    device: str | None = None
    zone: str | None = None
    type: str | None = None
    limit: Limit = 100


def event_routes(service: Service) -> APIRouter:
    router = APIRouter()
    stream = service.events

    @router.get("/events", response_model=list[EventResponse])
    async def events(query: Annotated[EventFilter, Query()]) -> Response:
        """Events, oldest first: the `limit` that follow `after`, or without it the newest."""
        registered = find_device(service, query.device)[1] if query.device else None
        if query.device and not registered:
            return Json([])
        found = await asyncio.to_thread(
            service.site.events.read,
            limit=query.limit,
            after=query.after,
            before=query.before,
            kinds=query.kind,
            device=registered.number if registered else None,
            zone=service.registry.geofences.named(query.zone).number if query.zone else None,
            device_type=service.registry.type_named(query.type),
        )
        return Json([stream.describe(event) for event in found])

    @router.get(
        "/events/stream", response_class=StreamingResponse, responses={200: {"content": {EVENT_STREAM: {}}}}
    )
    async def follow(
        query: Annotated[EventsAfter, Query()],
        last_event_id: Annotated[int | None, Header(ge=0, le=_MAX_ID)] = None,
    ) -> Response:
        """Server-sent events: each new event, after those that follow `Last-Event-ID` or `after`."""
        first_id = next(each for each in (last_event_id, query.after, stream.last_id) if each is not None)

        async def messages() -> AsyncIterator[bytes]:
            last_id = first_id
            yield b"retry: 2000\nid: %d\n\n" % last_id
            while not service.roster.closed:
                if not await stream.wait_for_new(last_id, _CHECK_FOR_SHUTDOWN_S):
                    yield b":\n\n"
                    continue
                batch, last_id = await stream.read_after(last_id)
                bodies = (orjson.dumps(stream.describe(event), option=orjson.OPT_UTC_Z) for event in batch)
                yield b"".join(
                    b"id: %d\ndata: %b\n\n" % (event.id, body)
                    for event, body in zip(batch, bodies, strict=True)
                )

        return StreamingResponse(messages(), media_type=EVENT_STREAM)

    return router
