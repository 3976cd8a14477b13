"""The page's files, what it asks for every second, and the routes behind its Train view."""

import asyncio
import mimetypes
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, FastAPI, HTTPException, Query, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from chirpfix.service import Service
from chirpfix.site.labels.register import has_sensors
from chirpfix.survey import models
from chirpfix.survey.background_training import edit_counts
from chirpfix.web.guard import STATIC_PATH
from chirpfix.web.layout import layout_routes
from chirpfix.web.parameters import Parameters, PictureParameters
from chirpfix.web.responses import Json
from chirpfix.web.surveys import describe_live_visits, survey_routes

_FILES = Path(__file__).with_name("static")

# Device names, each with a function that gives its screen as PNG. It is called on the event loop.
Screens = Mapping[str, Callable[[], bytes]]


class WantedModel(Parameters):
    to: str | None = None


class WantedScreen(PictureParameters):
    device: str


def add_page(app: FastAPI, service: Service, screens: Screens) -> None:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules insist on it
    app.mount(STATIC_PATH.rstrip("/"), StaticFiles(directory=_FILES))
    app.add_api_route("/", lambda: FileResponse(_FILES / "index.html"), include_in_schema=False)
    for router in (
        layout_routes(service, list(screens)),
        survey_routes(service),
        _routes(service, screens),
    ):
        app.include_router(router, prefix="/api")


def _routes(service: Service, screens: Screens) -> APIRouter:
    router = APIRouter(tags=["page"])
    site = service.site

    def stored() -> dict[str, object]:
        return {
            "edits": edit_counts(site),
            "model": models.summary(site, site.model_path),
            "listening": site.model_path_for(listen=True).exists(),
            "has_register": has_sensors(site),
            "retraining": schedule.model_dump() if (schedule := site.settings.retraining) else None,
            "previous_model": models.summary(site, site.previous_model_path),
        }

    @router.get("/pulse")
    async def pulse() -> Response:
        """The state that the page polls. When `edits` changes, fetch the site and its visits again."""
        training = replace(service.trainer.last)  # first, so that a finished one comes with its model
        current = {
            "now": service.clock.now(),
            "faults": service.faults(),
            "visits": describe_live_visits(service),
        }
        return Json(current | {"training": training} | await asyncio.to_thread(stored))

    @router.post("/model/train", status_code=202)
    async def train() -> None:
        """Start training. `/pulse` tells how it goes."""
        await service.settle()
        service.trainer.start()

    @router.post("/model/back", status_code=204)
    async def go_back(query: Annotated[WantedModel, Query()]) -> None:
        """Swap the model with the previous one. With that one's id as `to`, a repeat changes nothing."""
        await asyncio.to_thread(models.go_back, site, query.to)
        await service.settle()

    @router.get("/screen", include_in_schema=False)
    async def screen(query: Annotated[WantedScreen, Query()]) -> Response:
        if query.device not in screens:
            raise HTTPException(404, "no screen is shown for that device")
        return Response(screens[query.device](), media_type="image/png")

    return router
