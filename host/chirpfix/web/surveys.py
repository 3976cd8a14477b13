"""Routes that make, list and edit a survey's visits."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import searchable
from chirpfix.service import Service
from chirpfix.service.visits import MAX_TARGET
from chirpfix.survey.progress import ProgressCache
from chirpfix.survey.visits.listing import ListedVisit, edit_visit
from chirpfix.web.parameters import MAX_ROWS, Limit, Parameters
from chirpfix.web.responses import Json
from chirpfix.web.schemas import Micros, Number, StrictInput


class VisitSearch(Parameters):
    search: str = ""
    limit: Limit = 50


class VisitSpan(Parameters):
    device: str
    first: Micros
    last: Micros
    id: Number = 0


class StopRequest(StrictInput):
    device: str


class StartRequest(StopRequest):
    place: Number | str = Field(description="The place's number or path.")
    target: int | None = Field(
        None, ge=1, le=MAX_TARGET, description="By default it suits the device's pace."
    )


class VisitEdit(StrictInput):
    """`id`, `device`, `first` and `first_place` identify the visit. Of the rest, give what is to change."""

    id: Number
    device: str | None
    first: Micros | None
    first_place: str | None = None
    version: str | None = Field(None, description="The edit is refused if the visit's version has changed.")
    place: Number | str | None = Field(None, description="The place's number or path.")
    start: Micros | None = None
    end: Micros | None = None
    undone: bool | None = None

    def identifies(self, listed: ListedVisit) -> bool:
        visit = listed.visit
        same = visit.first == self.first if visit.has_times else listed.first_place == self.first_place
        return same and (visit.id, listed.device) == (self.id, self.device)


def survey_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["page"])
    site = service.site
    progress = ProgressCache(site)
    editing = asyncio.Lock()

    def running_ids() -> set[int]:
        return {visit.stored_id for visit in service.visits.running() if visit.stored_id}

    async def place_number(number_or_path: int | str) -> int:
        if place := await asyncio.to_thread(site.places.find, number_or_path):
            return place.number
        raise HTTPException(404, "the site has no such place")

    @router.post("/survey/start", status_code=204)
    async def start(visit: StartRequest) -> None:
        """Label the device's next `target` uplinks. The visit ends early if the device falls silent."""
        device = await asyncio.to_thread(site.devices.get, visit.device)
        await service.visits.start(device, await place_number(visit.place), visit.target)

    @router.post("/survey/stop", status_code=204)
    async def stop(visit: StopRequest) -> None:
        """End the device's visit now, and keep the uplinks that it has."""
        await service.visits.stop(await asyncio.to_thread(site.devices.get, visit.device))

    @router.get("/survey/progress")
    async def places() -> Response:
        """What each place still needs, most urgent first."""
        return Json((await progress.get()).places)

    @router.get("/visits")
    async def visits(query: Annotated[VisitSearch, Query()]) -> Response:
        """Finished visits, newest first, with times in microseconds. `search` finds places and devices."""
        listed = (await progress.get()).visits
        running, wanted = running_ids(), searchable(query.search.strip())
        found = [
            entry
            for entry in listed
            if entry.visit.id not in running
            and wanted in searchable(f"{entry.place}\n{entry.first_place}\n{entry.device or ''}")
        ]
        return Json({"total": len(found), "visits": [_describe(entry) for entry in found[: query.limit]]})

    @router.get("/visits/signals")
    def signals(query: Annotated[VisitSpan, Query()]) -> Response:
        """The time of each message of a visit, and its RSSI by gateway number. They show where to trim."""
        number = site.devices.get(query.device).number
        return Json(
            site.timeline.signals_sent(number, query.first, query.last, visit=query.id, limit=MAX_ROWS)
        )

    @router.put("/visits", status_code=204)
    async def edit(change: VisitEdit) -> None:
        """Undo, restore, relabel or trim one of `/visits`."""
        if change.id in running_ids():
            raise ChirpfixError("that visit is still under way; stop it first")
        async with editing:
            listed = next(filter(change.identifies, (await progress.get()).visits), None)
            if listed is None or change.version not in (None, listed.version):
                status = 404 if listed is None else 409
                raise HTTPException(status, "that visit has changed meanwhile. Cancel, and open it again.")
            place = None if change.place in (None, listed.place) else await place_number(change.place or 0)
            others = change.model_dump(include={"start", "end", "undone"})
            await asyncio.to_thread(edit_visit, site, listed.visit, place=place, **others)

    return router


def _describe(listed: ListedVisit) -> dict[str, Any]:
    visit = listed.visit
    times = {"start": visit.start, "end": visit.end, "first": visit.first, "last": visit.last}
    return {
        "id": visit.id,
        "device": listed.device,
        "place": listed.place,
        "first_place": listed.first_place,
        "undone": visit.undone,
        **(times if visit.has_times else dict.fromkeys(times)),
        "messages": listed.messages,
        "version": listed.version,
    }


def describe_live_visits(service: Service) -> list[dict[str, Any]]:
    """Each device's latest visit from the page. `device` and `place` are numbers."""
    now = service.clock.monotonic()
    return [
        {
            "device": visit.device,
            "place": visit.place,
            "target": visit.target,
            "sent": min(visit.sent, visit.target),
            "messages": visit.messages,
            "gateways": visit.gateways.most_common(),
            "seconds_left": 0 if visit.outcome else visit.seconds_left(now),
            "paced": visit.pace_s is not None,
            "outcome": visit.outcome,
        }
        for visit in service.visits.latest.values()
    ]
