"""Runs of a device's messages, and where each was sent from, by evidence that owes nothing to its label."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from chirpfix.core.geometry import Plane, Points, coordinates
from chirpfix.core.messages import Messages
from chirpfix.drift.register.level_map import (
    MIN_KNOWN,
    Integers,
    LevelMap,
    Levels,
    as_radii,
    levels_above_floor,
)
from chirpfix.drift.timing import learn_timing
from chirpfix.model.geolocation.centroid import MAX_RADIUS_M
from chirpfix.model.geolocation.estimates import (
    NO_ESTIMATE,
    SURVEY,
    TDOA,
    estimates_at,
    join_all,
)
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.space import from_space, in_space
from chirpfix.model.geolocation.stamps import Stamps
from chirpfix.model.geolocation.timing import LINK_NOISE
from chirpfix_core.fingerprint import NO_SNR

MIN_STAY = 2  # messages on either side of a move

_FOLDS = 8  # of devices: each is located by what the others show
_MAX_REFERENCES = 10_000
_REWEIGHTINGS = 3
_CLEAR_CHANGE = 3.0  # an F ratio. It is about 1 at rest.
_REGISTER_ERROR_M = 50  # an address stands for a whole plot

Estimates = NDArray[np.float64]  # rows of east, north and radius


class Found(NamedTuple):
    """For each stay. The numbers are NaN where nothing locates it."""

    points: Points
    radius_m: NDArray[np.float64]
    source: Integers
    radii: NDArray[np.float64]  # how far its label is off


class StayLocator:
    """`messages` are in order of device and time, and `device` numbers them from 0.

    A stay is a row of its first message and the one after its last. Positions are metres on `plane`.
    """

    def __init__(
        self, messages: Messages, device: Integers, plane: Plane, gateways: Mapping[str, Sequence[float]]
    ) -> None:
        self._messages, self._device, self._plane = messages, device, plane
        shape = len(messages), len(messages.gateways)
        self._levels = csr_array((levels_above_floor(messages), messages.gateway, messages.starts), shape)
        points = {number: (east, north) for number, (east, north) in enumerate(gateways.values())}
        self._numbers = messages.gateway_indices(list(gateways))
        self._stamps = Stamps.of(messages, list(gateways))
        self._maps = []
        for fold in range(_FOLDS if len(self._stamps.rows) else 1) if points else ():
            others = pl.when(pl.Series(device % _FOLDS != fold)).then(
                pl.col("latitude", "longitude", "x", "y")
            )
            timing = learn_timing(
                replace(messages, table=messages.table.with_columns(others)), gateways, plane.geographic
            )
            numbers = {name: number for number, name in enumerate(gateways)}
            self._maps.append(GatewayMap(points, plane.geographic, timing.by(numbers)))

    def changes(self, stays: Integers) -> Integers:
        """In each stay, the message from which on it sounds different, or 0 if none does."""
        fixes = np.full((len(self._messages), 2), np.nan)
        if self._maps and len(rows := self._stamps.rows):
            fixes[rows] = self._by_arrivals(np.column_stack([rows, rows + 1]))[:, :2]
        changes, starts = [], self._messages.starts
        for first, end in stays.tolist():
            heard = slice(starts[first], starts[end])
            gateways, column = np.unique(self._messages.gateway[heard], return_inverse=True)
            levels = np.zeros((end - first, len(gateways)))
            owner = np.repeat(range(end - first), np.diff(starts[first : end + 1]))
            levels[owner, column] = self._levels.data[heard]
            clearness, before = max(_clearest_change(levels), _clearest_change(_ranks(fixes[first:end])))
            changes.append(first + before if clearness > _CLEAR_CHANGE else 0)
        return np.array(changes, int)

    def locate(self, stays: Integers, known: Integers) -> Found:
        """Locate stays with the help of the labelled stays `known`, and judge their own labels."""
        claimed = self._plane.metres(self._messages.table[stays[:, 0]])
        by_levels = self._by_levels(stays, claimed, known[:: len(known) // _MAX_REFERENCES + 1])
        by_arrivals = self._by_arrivals(stays)
        by_gateways = self._by_gateways(stays) if self._maps else np.full((len(stays), 3), np.nan)
        estimates = []
        for found in (by_levels, by_gateways, by_arrivals):
            rows = np.flatnonzero(np.isfinite(found[:, 2]))
            estimates.append(estimates_at(len(stays), rows, found[rows, :3]).tolist())
        joined = join_all(*estimates)
        joined[:3, np.isinf(joined[2])] = np.nan
        points, radius_m, sources = joined[:2].T, joined[2], joined[3].astype(int)
        off_m = np.linalg.norm(points - claimed, axis=1)
        # The evidence often fits a long strip or several places. Its fit at the label then says more.
        radii = np.select([sources == SURVEY, sources == TDOA], [by_levels[:, 3], by_arrivals[:, 3]], np.nan)
        by_distance = np.isnan(radii) | (off_m > MAX_RADIUS_M + radius_m)
        return Found(points, radius_m, sources, np.where(by_distance, off_m / radius_m, radii))

    def _means(self, stays: Integers, values: csr_array) -> Levels:
        counts = stays[:, 1] - stays[:, 0]
        starts = np.append(0, counts.cumsum())
        members = np.repeat(stays[:, 0] - starts[:-1], counts) + np.arange(starts[-1])
        mean = csr_array((np.repeat(1 / counts, counts), members, starts), (len(stays), len(self._messages)))
        means: Levels = (mean @ values).astype(np.float32).toarray()
        return means

    def _by_levels(self, stays: Integers, claimed: Points, known: Integers) -> NDArray[np.float64]:
        points = self._plane.metres(self._messages.table[known[:, 0]])
        levels, known_levels = self._means(stays, self._levels), self._means(known, self._levels)
        found = np.full((len(stays), 4), np.nan)
        for fold in range(_FOLDS):
            own = self._device[stays[:, 0]] % _FOLDS == fold
            others = (self._device[known[:, 0]] % _FOLDS != fold) & known_levels.any(axis=1)
            if others.sum() >= MIN_KNOWN:
                found[own] = LevelMap(known_levels[others], points[others]).locate(levels[own], claimed[own])
        return found

    def _by_arrivals(self, stays: Integers) -> NDArray[np.float64]:
        """East, north, radius, and how badly the ranges fit the stay's label, as `LevelMap.locate` gives."""
        found = np.full((len(stays), 4), np.nan)
        first, end = np.searchsorted(self._stamps.rows, stays).T
        geographic = self._plane.geographic
        for fold, gateways in enumerate(self._maps):
            own = np.flatnonzero((self._device[stays[:, 0]] % _FOLDS == fold) & (end > first))
            if not len(own):
                continue
            ranges = self._stamps.ranges(gateways)
            usable = np.where(np.diff(ranges.starts) > 1, np.arange(len(self._stamps.rows)), 0)
            last = np.maximum(np.maximum.accumulate(usable)[end[own] - 1], first[own])
            means = gateways.at_rest(ranges, last, first[own], last, may_move=False)[0]
            solved = gateways.solve(means)
            claimed = in_space(coordinates(self._messages.table[stays[own, 0]], geographic), geographic)
            points = pl.DataFrame(from_space(solved[:, :3], geographic), gateways.axes, orient="col")
            worse = _worse_fit(means, gateways, solved[:, :3], claimed)
            values = np.column_stack([self._plane.metres(points), solved[:, 3], as_radii(worse)])
            found[own] = np.where(solved[:, 3:] > 0, values, np.nan)
        return found

    def _by_gateways(self, stays: Integers) -> Estimates:
        """The centroid of the mean signal powers."""
        messages = self._messages
        power = csr_array(
            (np.nan_to_num(10 ** (messages.rssi / 10)), messages.gateway, messages.starts), self._levels.shape
        )
        found = []
        for means in self._means(stays, power):
            heard = np.flatnonzero((means > 0) & (self._numbers >= 0))
            readings = [(self._numbers[i], round(10 * math.log10(means[i])), NO_SNR) for i in heard]
            found.append((self._maps[0].estimate(readings) or NO_ESTIMATE)[:3])
        east_m, north_m, radius_m = np.array(found).reshape(-1, 3).T
        points = self._plane.metres(pl.DataFrame(self._maps[0].fields(east_m, north_m, 0 * east_m)))
        return np.column_stack([points, radius_m])


def _worse_fit(means: Any, gateways: GatewayMap, solved: Points, claimed: Points) -> NDArray[np.float64]:
    """How much less likely each stay's mean ranges are at its claimed point, as a logarithm."""
    owner, table = (
        np.repeat(np.arange(len(solved)), np.diff(means.starts)),
        gateways.timing_table[means.gateway],
    )
    variances = (
        table[:, LINK_NOISE] ** 2 + gateways.timing.message_noise_m**2 / means.counts + _REGISTER_ERROR_M**2
    )

    def errors_m(points: Points, weights: NDArray[np.float64]) -> Any:
        errors = means.metres - np.linalg.norm(points[owner] - table[:, :3], axis=1)
        return errors - np.bincount(owner, weights * errors)[owner] / np.bincount(owner, weights)[owner]

    weights = 1 / variances
    for _ in range(_REWEIGHTINGS):  # a range that fits not even the solution says nothing of the label
        weights = 1 / np.maximum(variances, (errors_m(solved, weights) / 2) ** 2)
    squares = weights * (errors_m(claimed, weights) ** 2 - errors_m(solved, weights) ** 2)
    return np.bincount(owner, squares, len(solved)) / 2


def _ranks(fixes: Points) -> Points:
    """Centred on 0, which also stands for no fix. By its rank, a wild fix counts no more than any other."""
    ranks, located = np.zeros_like(fixes), ~np.isnan(fixes[:, 0])
    ranks[located] = fixes[located].argsort(axis=0).argsort(axis=0) - (located.sum() - 1) / 2
    return ranks


def _clearest_change(values: NDArray[np.float64]) -> tuple[float, int]:
    """The largest F ratio of the means before and after a row, and the number of rows before it."""
    count, noise = len(values), np.mean(np.diff(values, axis=0) ** 2) / 2
    if not noise:
        return 0, 0
    before = np.arange(MIN_STAY, count - MIN_STAY + 1)
    sums = (values - values.mean(axis=0)).cumsum(axis=0)[before - 1]
    ratios = (sums**2).mean(axis=1) * count / (before * (count - before)) / noise
    return float(ratios.max()), int(before[ratios.argmax()])
