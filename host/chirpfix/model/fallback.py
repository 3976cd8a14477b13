"""Choosing between a position from the survey and one from the gateways."""

from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages, Position
from chirpfix.model.gateway_map import Estimate, GatewayMap, blend, follow
from chirpfix.model.readings import Readings
from chirpfix.model.tracks import track_order
from chirpfix_core import kernel


def is_doubtful(located: Any, radius_m: Any, gateways: GatewayMap) -> Any:
    """Whether the gateways might do better than the survey. It takes NumPy arrays too."""
    return (located == 0) | (radius_m > gateways.min_spacing_m)


def gateways_win(located: bool, radius_m: float, estimate: Estimate) -> bool:
    return not located or estimate.radius_m < radius_m


def with_gateway_positions(
    located: pl.DataFrame,
    messages: Messages,
    readings: Readings,
    gateways: GatewayMap,
    track: bool,
    smooth: bool,
) -> pl.DataFrame:
    """`located`, with the gateways' position wherever that is the better one.

    The rows of `readings` are the keys of `gateways`.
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
    estimates = _estimates(readings, rows, gateways)
    if track:
        order, seconds = track_order(messages.table[rows], np.ones(len(rows), bool))
        rows, estimates = rows[order], [estimates[i] for i in order]
        forward = _followed(estimates, seconds.tolist())
        if smooth:
            backward = _followed(estimates[::-1], [kernel.FIRST, *seconds[:0:-1].tolist()])[::-1]
            forward = [blend(one, other, 0.5) for one, other in zip(forward, backward, strict=True)]
        estimates = forward
    better = [
        (row, *gateways.position(estimate))
        for row, estimate in zip(rows.tolist(), estimates, strict=True)
        if gateways_win(is_located[row], radius[row], estimate)
    ]
    numbered = located.with_row_index("row")
    changes = pl.DataFrame(better, numbered.select("row", *Position._fields).schema, orient="row")
    return numbered.update(changes, on="row", include_nulls=True).sort("row").drop("row")


def _estimates(readings: Readings, rows: Any, gateways: GatewayMap) -> list[Estimate]:
    heard = ~np.isnan(readings.rssi)
    receptions = np.column_stack([readings.row, *readings.whole_db()])[heard]
    starts, ends = (np.searchsorted(readings.owner[heard], rows, side).tolist() for side in ("left", "right"))
    found = (
        gateways.estimate(receptions[start:end].tolist()) for start, end in zip(starts, ends, strict=True)
    )
    return [estimate for estimate in found if estimate]


def _followed(estimates: list[Estimate], seconds: list[int]) -> list[Estimate]:
    tracked: list[Estimate] = []
    for estimate, elapsed in zip(estimates, seconds, strict=True):
        tracked.append(follow(tracked[-1] if tracked else None, estimate, elapsed))
    return tracked
