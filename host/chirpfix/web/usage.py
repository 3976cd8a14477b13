"""Routes for the reports of `chirpfix usage`."""

import asyncio
import io
from typing import Annotated, Literal

import polars as pl
from fastapi import APIRouter, Query, Response
from pydantic import Field

from chirpfix.formats.csv_out import write_csv
from chirpfix.service import Service
from chirpfix.service.history.usage import Grouping
from chirpfix.web.parameters import Moment, Parameters
from chirpfix.web.responses import Json


class Report(Parameters):
    type: str | None = Field(None, description="Only devices of this type.")
    format: Literal["json", "csv"] = "json"


class HoursReport(Report):
    after: Moment = None
    before: Moment = None
    by: Grouping = "device"


class IdleReport(Report):
    limit: int | None = Field(None, ge=1, le=2**31, description="Only this many devices.")


def usage_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/usage")
    async def hours(query: Annotated[HoursReport, Query()]) -> Response:
        """The hours that each device or type spent in each zone and room, elsewhere, and unheard."""
        usage = service.history.usage(query.type)
        return await _answer(await asyncio.to_thread(usage.hours, query.after, query.before, query.by), query)

    @router.get("/usage/idle")
    async def idle(query: Annotated[IdleReport, Query()]) -> Response:
        """How long each device has not moved, the longest first."""
        table = await asyncio.to_thread(service.history.usage(query.type).idle)
        return await _answer(table[: query.limit], query)

    @router.get("/usage/now")
    async def counts(query: Annotated[Report, Query()]) -> Response:
        """How many devices of each type are in each zone, elsewhere, and unheard."""
        return await _answer(service.history.usage(query.type).counts(), query)

    return router


async def _answer(table: pl.DataFrame, query: Report) -> Response:
    if query.format == "json":
        return await asyncio.to_thread(lambda: Json(table.to_dicts()))
    await asyncio.to_thread(write_csv, table, csv := io.BytesIO())
    return Response(csv.getvalue(), media_type="text/csv", headers={"content-disposition": "attachment"})
