"""Combining a position from the survey with one from the gateways."""

from collections.abc import Container
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages, Position
from chirpfix.model.gateway_map import Estimate, GatewayMap, blend, follow
from chirpfix.model.readings import Readings
from chirpfix.model.tracks import track_order
from chirpfix_core import kernel

_MAX_RADIUS_RATIO = 2


def is_doubtful(located: Any, radius_m: Any, gateways: GatewayMap) -> Any:
    """Whether the gateways might do better than the survey. It takes NumPy arrays too."""
    return (located == 0) | (radius_m > gateways.min_spacing_m)


def combine(surveyed: Position, estimate: Estimate, gateways: GatewayMap) -> Position:
    """The gateways' position where the survey has none, and a weighted mean where both are about as good."""
    if surveyed.status != "located":
        return gateways.position(estimate)
    if not surveyed.radius_m or estimate.radius_m > _MAX_RADIUS_RATIO * surveyed.radius_m:
        return surveyed
    share = 1 / (1 + (estimate.radius_m / surveyed.radius_m) ** 2)
    share += (1 - share) * estimate.new_share  # the model is blind to what those gateways heard
    mean = gateways.position(blend(gateways.as_estimate(surveyed), estimate, share))
    if share > 0.5:
        return mean
    return mean._replace(place=surveyed.place, confidence=surveyed.confidence, source=surveyed.source)


def with_gateway_positions(
    located: pl.DataFrame,
    messages: Messages,
    readings: Readings,
    gateways: GatewayMap,
    surveyed: Container[int],
    track: bool,
    smooth: bool,
) -> pl.DataFrame:
    """`located`, with the gateways' help wherever its positions are doubtful.

    The rows of `readings` are the keys of `gateways`, and `surveyed` holds those that the model knows.
    """
    is_located, radius = (
        (located["status"] == "located").to_numpy(),
        located["radius_m"].fill_null(0).to_numpy(),
    )
    heard = ~np.isnan(readings.rssi)
    doubtful = is_doubtful(is_located, radius, gateways) & (
        np.bincount(readings.owner, heard, len(located)) > 0
    )
    rows = np.flatnonzero(doubtful)
    if not len(rows):
        return located
    estimates = _estimates(readings, rows, gateways, surveyed)
    if track:
        order, seconds = track_order(messages.table[rows], np.ones(len(rows), bool))
        rows, estimates = rows[order], [estimates[i] for i in order]
        forward = _followed(estimates, seconds.tolist())
        if smooth:
            backward = _followed(estimates[::-1], [kernel.FIRST, *seconds[:0:-1].tolist()])[::-1]
            forward = [blend(one, other, 0.5) for one, other in zip(forward, backward, strict=True)]
        estimates = forward
    positions = located[rows].select(Position._fields).iter_rows()
    better = [
        (row, *combine(Position(*fields), estimate, gateways))
        for row, fields, estimate in zip(rows.tolist(), positions, estimates, strict=True)
    ]
    numbered = located.with_row_index("row")
    changes = pl.DataFrame(better, numbered.select("row", *Position._fields).schema, orient="row")
    return numbered.update(changes, on="row", include_nulls=True).sort("row").drop("row")


def _estimates(
    readings: Readings, rows: Any, gateways: GatewayMap, surveyed: Container[int]
) -> list[Estimate]:
    heard = ~np.isnan(readings.rssi)
    receptions = np.column_stack([readings.row, *readings.whole_db()])[heard]
    starts, ends = (np.searchsorted(readings.owner[heard], rows, side).tolist() for side in ("left", "right"))
    found = (
        gateways.estimate(receptions[start:end].tolist(), surveyed)
        for start, end in zip(starts, ends, strict=True)
    )
    return [estimate for estimate in found if estimate]


def _followed(estimates: list[Estimate], seconds: list[int]) -> list[Estimate]:
    tracked: list[Estimate] = []
    for estimate, elapsed in zip(estimates, seconds, strict=True):
        tracked.append(follow(tracked[-1] if tracked else None, estimate, elapsed))
    return tracked
