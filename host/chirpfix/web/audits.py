"""The route that audits the register."""

import threading
import time
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query, Response
from pydantic import Field

from chirpfix.site import Site
from chirpfix.survey.audits import audit_site
from chirpfix.web.parameters import Parameters
from chirpfix.web.responses import Json

_FRESH_S = 60  # an audit takes seconds, so new messages alone do not bring one about sooner


class AuditParameters(Parameters):
    limit: int | None = Field(None, ge=1, description="Only this many devices, the likeliest wrong first.")


def audit_routes(site: Site) -> APIRouter:
    router, one_at_a_time = APIRouter(), threading.Lock()
    kept: dict[tuple[int, int], tuple[float, int, pl.DataFrame]] = {}

    @router.get("/audit")
    def audit(query: Annotated[AuditParameters, Query()]) -> Response:
        """The rows of `chirpfix audit` in `devices`, and how many have each verdict in `verdicts`."""
        with one_at_a_time:
            edits, last_message = (site.edits("labels"), site.edits("registry")), site.last_message_id()
            made, made_of, rows = kept.get(edits, (0, 0, None))
            if rows is None or (made_of != last_message and time.monotonic() > made + _FRESH_S):
                rows = audit_site(site)
                kept.clear()
                kept[edits] = time.monotonic(), last_message, rows
        verdicts = dict(rows["verdict"].value_counts(sort=True).rows())
        return Json({"verdicts": verdicts, "devices": rows[: query.limit].to_dicts()})

    return router
