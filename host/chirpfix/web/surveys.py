"""Routes that make, judge and mend a survey."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from chirpfix.core.errors import ChirpfixError
from chirpfix.service import Service
from chirpfix.service.registry import device_id
from chirpfix.site import live
from chirpfix.site.labels import Visit
from chirpfix.site.micros import from_micros, to_micros
from chirpfix.survey.models import summary
from chirpfix.survey.progress import Progress, survey_progress
from chirpfix.web.positions import MAX_HISTORY
from chirpfix.web.responses import Json
from chirpfix.web.schemas import Mend, Micros, Start, Stop


def survey_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["page"])
    site, visiting = service.site, service.visiting
    working_out = asyncio.Lock()
    known: dict[object, Progress] = {}

    def state() -> object:
        model = summary(site, site.model_path)
        return (
            site.database.edits("labels"),
            site.database.edits("registry"),
            model and (model.id, model.trained),
        )

    async def progress() -> Progress:
        """Worked out once for each state of the site, however many phones ask."""
        async with working_out:
            edits = await asyncio.to_thread(state)
            if edits not in known:
                known.clear()
                known[edits] = await asyncio.to_thread(survey_progress, site)
            return known[edits]

    def under_way() -> set[int]:
        return {stay.visit for stay in visiting.stays.values() if stay.visit and not stay.outcome}

    async def place_named(path: str) -> str:
        if place := await asyncio.to_thread(site.places.find, path):
            return place.path
        raise HTTPException(404, "the site has no such place")

    @router.post("/survey/start", status_code=204)
    async def start(visit: Start) -> None:
        """Label the device's next `target` uplinks. The visit ends early if the device falls silent."""
        device = await asyncio.to_thread(site.devices.get, visit.device)
        visiting.start(device_id(device), device.name, await place_named(visit.place), visit.target)

    @router.post("/survey/stop", status_code=204)
    async def stop(visit: Stop) -> None:
        visiting.stop(device_id(await asyncio.to_thread(site.devices.get, visit.device)))
        await service.settle()

    @router.get("/survey/progress")
    async def places() -> Response:
        """What each place still needs, in the order in which to go."""
        return Json((await progress()).places)

    @router.get("/visits")
    async def visits(search: str = "", limit: Annotated[int, Query(ge=1, le=MAX_HISTORY)] = 50) -> Response:
        """Finished visits, newest first, with times in microseconds. `search` finds places and devices."""
        running, wanted = under_way(), search.strip().casefold()
        found = [
            (visit, count)
            for visit, count in (await progress()).visits
            if visit.id not in running and wanted in f"{visit.place}\n{visit.device}".casefold()
        ]
        return Json({"total": len(found), "visits": [_described(*entry) for entry in found[:limit]]})

    @router.get("/visits/signals")
    def signals(device: str, first: Micros, last: Micros) -> Response:
        """The time of each message, and its RSSI by gateway number: what shows where to trim."""
        return Json(live.signals(site.database, site.devices.get(device).number, first, last, MAX_HISTORY))

    @router.put("/visits", status_code=204)
    async def mend(change: Mend) -> None:
        """Undo, restore, relabel or trim one of `/visits`."""
        if change.id in under_way():
            raise ChirpfixError("that visit is still under way; stop it first")
        for visit, _ in (await progress()).visits:
            if (visit.id, visit.device, to_micros(visit.first)) == (change.id, change.device, change.first):
                break
        else:
            raise HTTPException(404, "that visit has changed meanwhile; look again")
        start, end = from_micros(change.start), from_micros(change.end)
        if not visit.first <= start <= end <= visit.last:
            raise ChirpfixError("a visit can be trimmed, but not made longer than it was")
        place = visit.place if change.place == visit.place else await place_named(change.place)
        if not visit.id:
            visit = replace(visit, id=(await asyncio.to_thread(site.labels.put_visits, [visit]))[0])
        mended = replace(visit, place=place, start=start, end=end, undone=change.undone)
        await asyncio.to_thread(site.labels.put_visits, [mended])

    return router


def _described(visit: Visit, messages: int) -> dict[str, Any]:
    times = {name: to_micros(getattr(visit, name)) for name in ("start", "end", "first", "last")}
    return (
        {name: getattr(visit, name) for name in ("id", "device", "place", "undone")}
        | times
        | {"messages": messages}
    )


def describe_stays(service: Service) -> list[dict[str, Any]]:
    """Each device's latest visit since the service started."""
    now = service.clock.now()
    return [
        {
            "device": stay.device,
            "place": stay.place,
            "target": stay.target,
            "sent": min(stay.sent, stay.target),
            "messages": len(stay.times),
            "gateways": stay.gateways.most_common(),
            "seconds_left": (stay.target - stay.sent) * stay.pace_s if stay.times else stay.deadline - now,
            "outcome": stay.outcome,
        }
        for stay in service.visiting.stays.values()
    ]
