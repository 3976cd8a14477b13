"""Joining the gateways' positions to the survey's: for one device live, and for a table of messages."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.messages import Messages, Position
from chirpfix.model.geolocation.centroid import Matrix, compiled_centroids, follow, tracked_centroids
from chirpfix.model.geolocation.estimates import (
    NO_ESTIMATE,
    SOURCES,
    Estimate,
    compiled_join_all,
    estimates_at,
    join,
    join_all,
)
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.stamps import Stamps
from chirpfix.model.geolocation.timing import WINDOW
from chirpfix.model.readings import Readings
from chirpfix.model.tracks import track_order
from chirpfix_core.tracker import FORGET_S

_WORTH_COMPILING = 5000  # messages

Arrivals = Sequence[tuple[int, int]]  # gateways' numbers, each with its `arrival_ns`


def _is_doubtful(has_no_answer: Any, radius_m: Any, gateways: GatewayMap) -> Any:
    """Whether the centroid might do better than the survey. It takes NumPy arrays too."""
    return has_no_answer | (radius_m >= gateways.min_spacing_m)


class GatewayTrack:
    """What the gateways say of one device, message by message."""

    __slots__ = ("_centroid", "_map", "_since_centroid_s", "_stamps")

    def __init__(self) -> None:
        self._centroid: Estimate | None = None
        self._map: GatewayMap | None = None  # whose metres the centroid is in
        self._since_centroid_s = 0.0
        self._stamps: NDArray[np.int64] | None = None  # rows of message, gateway and arrival_ns

    def update(
        self,
        surveyed: Position,
        gateways: GatewayMap,
        readings: Sequence[tuple[int, int, int]],
        known: Container[int],
        arrivals: Arrivals,
        seconds: float,
    ) -> Position:
        """Improve the survey's position. `known` holds the numbers of the gateways that the survey has."""
        self._since_centroid_s += seconds
        if seconds < 0:
            self._stamps = None
        if seconds < 0 or gateways is not self._map:
            self._centroid, self._map = None, gateways
        by_gateways = NO_ESTIMATE
        is_doubtful = _is_doubtful(surveyed.status != "located", surveyed.radius_m or 0, gateways)
        if is_doubtful and (new := gateways.estimate(readings, known)):
            by_gateways = follow(self._centroid, new, self._since_centroid_s) if self._centroid else new
            self._centroid, self._since_centroid_s = by_gateways, 0
        by_arrivals = self._by_arrivals(gateways, arrivals) if len(arrivals) > 1 else NO_ESTIMATE
        if by_gateways is by_arrivals:  # there is neither
            return surveyed
        return combine(surveyed, by_gateways, by_arrivals, gateways)

    def _by_arrivals(self, gateways: GatewayMap, arrivals: Arrivals) -> Estimate:
        latest = 0 if self._stamps is None else self._stamps[-1, 0] + 1
        stamps = np.array([(latest, *arrival) for arrival in arrivals])
        if self._stamps is not None:
            stamps = np.concatenate([self._stamps, stamps])
        if latest == WINDOW:
            stamps = stamps[stamps[:, 0] > 0] - (1, 0, 0)
        self._stamps, last = stamps, stamps[-1:, 0].copy()
        ranges = gateways.ranges(stamps[:, 0], stamps[:, 1], stamps[:, 2], last[0] + 1)
        return Estimate(*gateways.by_arrivals(ranges, last, 0 * last, last)[0].tolist())


def combine(
    surveyed: Position, by_gateways: Estimate, by_arrivals: Estimate, gateways: GatewayMap
) -> Position:
    """`estimates.join` for a Position."""
    is_located, by_survey = surveyed.status == "located", NO_ESTIMATE
    if is_located and surveyed.radius_m:
        east, north = gateways.metres(*(getattr(surveyed, axis) for axis in gateways.axes))
        by_survey = Estimate(east, north, surveyed.radius_m)
    east_m, north_m, radius_m, source, survey_share, keeps_place = join(by_survey, by_gateways, by_arrivals)
    if survey_share == 1:
        return surveyed
    place, confidence = surveyed[1:3] if is_located and keeps_place else (None, None)
    fields = gateways.fields(east_m, north_m, radius_m)
    return Position("located", place, confidence, source=SOURCES[int(source)], **fields)


def with_gateway_positions(
    located: pl.DataFrame,
    messages: Messages,
    names: Sequence[str],
    gateways: GatewayMap,
    known: Container[int],
    *,
    down: Sequence[str] = (),
    track: bool = False,
    smooth: bool = False,
) -> pl.DataFrame:
    """`located`, as a GatewayTrack would improve it. A gateway's number is its place in `names`."""
    is_located, radius_m = (
        (located["status"] == "located").to_numpy(),
        located["radius_m"].fill_null(0).to_numpy(),
    )
    is_doubtful = _is_doubtful(~is_located, radius_m, gateways)
    count = len(located)
    if not is_doubtful.any() and messages.arrival_ns is None:
        return located
    readings = Readings.of(messages, names, down)
    by_gateways = estimates_at(
        count, *_centroids(located, is_doubtful, readings, gateways, known, track, smooth)
    )
    by_arrivals = estimates_at(count)
    if messages.arrival_ns is not None:
        stamps = Stamps.of(messages, names, down, by_device=track)
        each = np.arange(len(stamps.rows))
        found = gateways.by_arrivals(
            stamps.ranges(gateways), each, stamps.earliest, stamps.latest if smooth else each
        )
        by_arrivals[stamps.rows, :3] = found
    rows = np.flatnonzero(is_located & (radius_m > 0))
    east_m, north_m = gateways.metres(*located[rows][gateways.axes].to_numpy().T)
    estimates = (
        estimates_at(count, rows, np.column_stack([east_m, north_m, radius_m[rows]])),
        by_gateways,
        by_arrivals,
    )
    if count >= _WORTH_COMPILING:
        joined = compiled_join_all()(*estimates)
    else:
        joined = join_all(*(table.tolist() for table in estimates))

    east_m, north_m, radius_m, source, survey_share, keeps_place = joined
    changed = pl.lit(pl.Series(survey_share < 1))
    fields = gateways.fields(east_m, north_m, np.where(survey_share < 1, radius_m, 0))
    fields |= {"source": pl.Series(SOURCES).gather(source.astype(np.uint32))}
    return located.with_columns(
        pl.when(~changed | pl.Series(is_located & (keeps_place > 0))).then(pl.col("place", "confidence")),
        status=pl.when(changed).then(pl.lit("located")).otherwise("status"),
        **{name: pl.when(changed).then(pl.Series(values)).otherwise(name) for name, values in fields.items()},
    )


def _centroids(
    located: pl.DataFrame,
    is_doubtful: NDArray[np.bool_],
    readings: Readings,
    gateways: GatewayMap,
    known: Container[int],
    track: bool,
    smooth: bool,
) -> tuple[NDArray[Any], Matrix]:
    """The doubtful rows that have a centroid, and their estimates."""
    rssi, snr = readings.whole_db()
    heard = ~np.isnan(readings.rssi)
    if gateways.spans_far:
        heard &= gateways.rows(readings.row) >= 0
        heard[heard] = ~gateways.are_strays(readings.owner[heard], readings.row[heard], rssi[heard])
    counts = np.bincount(readings.owner[heard], minlength=len(located))
    rows = np.flatnonzero(is_doubtful & (counts > 0))
    if not len(rows):
        return rows, np.empty((0, 4))
    seconds = np.full(len(rows), FORGET_S)
    if track:
        order, seconds = track_order(located[rows], np.ones(len(rows), bool))
        rows = rows[order]
    receptions = gateways.receptions(readings.row[heard], rssi[heard], snr[heard], known)
    ends = counts.cumsum()
    spans = np.column_stack([ends - counts, ends])[rows]
    run = compiled_centroids() if len(rows) >= _WORTH_COMPILING else tracked_centroids
    return rows, run(receptions, spans, seconds.astype(np.intp), smooth)
