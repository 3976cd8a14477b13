"""Combining a position from the survey with one from the gateways."""

import math
from collections.abc import Container
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.messages import Position
from chirpfix.model.centroid import Estimate, compiled_merge_all, merge, merge_all
from chirpfix.model.gateway_map import GatewayMap
from chirpfix.model.readings import Readings
from chirpfix.model.tracks import track_order
from chirpfix_core import kernel

_WORTH_COMPILING = 5000  # messages


def is_doubtful(radius_m: Any, gateways: GatewayMap) -> Any:
    """Whether the gateways might do better than a radius as `merge` takes it. It takes NumPy arrays too."""
    return radius_m >= gateways.min_spacing_m


def surveyed_radius_m(position: Position) -> float:
    return (position.radius_m or 0) if position.status == "located" else math.inf


def combine(surveyed: Position, estimate: Estimate, gateways: GatewayMap) -> Position:
    """The gateways' position where the survey has none, and a weighted mean where both are about as good."""
    east, north = gateways.metres(*(getattr(surveyed, axis) or 0 for axis in gateways.axes))
    mean, share = merge(Estimate(east, north, surveyed_radius_m(surveyed)), estimate)
    if not share:
        return surveyed
    fields = gateways.fields(mean.east_m, mean.north_m, mean.radius_m)
    return Position("located", source="gateways", **fields) if share > 0.5 else surveyed._replace(**fields)


def with_gateway_positions(
    located: pl.DataFrame,
    readings: Readings,
    gateways: GatewayMap,
    surveyed: Container[int],
    track: bool,
    smooth: bool,
) -> pl.DataFrame:
    """`located`, with `combine` applied wherever its positions are doubtful.

    The rows of `readings` are the keys of `gateways`, and `surveyed` holds those that the model knows.
    """
    radius_m = np.where(located["status"] == "located", located["radius_m"].fill_null(0), np.inf)
    heard = ~np.isnan(readings.rssi)
    counts = np.bincount(readings.owner[heard], minlength=len(located))
    rows = np.flatnonzero(is_doubtful(radius_m, gateways) & (counts > 0))
    if not len(rows):
        return located
    seconds = np.full(len(rows), kernel.FIRST)
    if track:
        order, seconds = track_order(located[rows], np.ones(len(rows), bool))
        rows = rows[order]
    rssi, snr = readings.whole_db()
    receptions = gateways.receptions(readings.row[heard], rssi[heard], snr[heard], surveyed)
    ends = counts.cumsum()
    spans = np.column_stack([ends - counts, ends])[rows]
    before = np.column_stack([*gateways.metres(*located[gateways.axes].to_numpy().T), radius_m])[rows]
    run = compiled_merge_all() if len(rows) >= _WORTH_COMPILING else merge_all
    after = np.zeros((len(located), 4))
    after[rows] = run(before, receptions, spans, seconds.astype(np.intp), smooth)

    east_m, north_m, radius_m, share = after.T
    moved, by_gateways = pl.lit(pl.Series(share > 0)), pl.lit(pl.Series(share > 0.5))
    fields = gateways.fields(east_m, north_m, radius_m)
    return located.with_columns(
        pl.when(~by_gateways).then(pl.col("place", "confidence")),
        status=pl.when(by_gateways).then(pl.lit("located")).otherwise("status"),
        source=pl.when(by_gateways).then(pl.lit("gateways")).otherwise("source"),
        **{name: pl.when(moved).then(pl.Series(values)).otherwise(name) for name, values in fields.items()},
    )
