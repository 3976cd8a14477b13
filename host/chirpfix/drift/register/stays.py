"""Runs of a device's messages, and where each was sent from, by evidence that owes nothing to its label."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from chirpfix.core.geometry import Plane, Points, axes, coordinates
from chirpfix.core.messages import Messages
from chirpfix.drift.register.changes import messages_before_change
from chirpfix.drift.register.level_map import (
    MIN_KNOWN,
    Integers,
    LevelMap,
    Levels,
    as_radii,
    levels_above_floor,
)
from chirpfix.drift.timing import learn_timing
from chirpfix.model.card import Card
from chirpfix.model.geolocation.centroid import MAX_RADIUS_M
from chirpfix.model.geolocation.estimates import SURVEY, TDOA, estimates_at, join_all
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.space import from_space, in_space
from chirpfix.model.geolocation.stamps import Stamps
from chirpfix.model.geolocation.timing import LINK_NOISE, Timing
from chirpfix.model.model import Model

_FOLDS = 8  # of devices: each is located by what the others show
_MAX_REFERENCES = 10_000  # spots on a map of levels; each stay is compared with all of them
_MAX_AT_ONE_POSITION = 1 / 3  # of the devices; the medians that we learn by withstand less than half
_REWEIGHTINGS = 3
_REGISTER_ERROR_M = 50  # an address stands for a whole plot

# Rows of east, north, radius, and how many radii off the label is. NaN stands for none.
Estimates = NDArray[np.float64]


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
        self._stamps = Stamps.of(messages, list(gateways))
        self._gateways, self._teaches = gateways, ~_at_a_placeholder(messages.table, plane.geographic)
        folds = _FOLDS if len(self._stamps.rows) else 1  # without stamps, labels teach no timing
        self._timings = [self._timing_without(fold) for fold in range(folds)] if gateways else []

    def changes(self, stays: Integers) -> Integers:
        """In each stay, the message from which on it sounds different, or 0 if none does."""
        rows = _members(stays)
        fixes = self._by_arrivals(np.column_stack([rows, rows + 1]))[:, :2]
        before = messages_before_change(stays[:, 1] - stays[:, 0], self._levels[rows], fixes)
        return np.where(before > 0, stays[:, 0] + before, 0)

    def locating(self, stays: Integers) -> Callable[[Integers], Found]:
        """A function that locates `stays` and judges their labels, given labelled stays to go by."""
        claimed = self._plane.metres(self._messages.table[stays[:, 0]])
        levels = self._means(stays, self._levels)
        by_arrivals, by_gateways = self._by_arrivals(stays), self._by_gateways(stays)

        def locate(known: Integers) -> Found:
            known = known[self._teaches[known[:, 0]]]
            by_levels = self._by_levels(stays, levels, claimed, known[:: len(known) // _MAX_REFERENCES + 1])
            return _judged(claimed, by_levels, by_gateways, by_arrivals)

        return locate

    def _timing_without(self, fold: int) -> Timing:
        """As it is learnt without the labels of one fold of the devices."""
        labels = pl.when(pl.Series(self._teaches & (self._device % _FOLDS != fold))).then(
            pl.col("latitude", "longitude", "x", "y")
        )
        others = replace(self._messages, table=self._messages.table.with_columns(labels))
        return learn_timing(others, self._gateways, self._plane.geographic)

    def _means(self, stays: Integers, values: csr_array) -> Levels:
        counts = stays[:, 1] - stays[:, 0]
        shares = np.repeat(1 / counts, counts), _members(stays), np.append(0, counts.cumsum())
        mean = csr_array(shares, (len(stays), len(self._messages)))
        means: Levels = (mean @ values).astype(np.float32).toarray()
        return means

    def _by_levels(self, stays: Integers, levels: Levels, claimed: Points, known: Integers) -> Estimates:
        points = self._plane.metres(self._messages.table[known[:, 0]])
        known_levels = self._means(known, self._levels)
        found = np.full((len(stays), 4), np.nan)
        for fold in range(_FOLDS):
            own = self._device[stays[:, 0]] % _FOLDS == fold
            others = (self._device[known[:, 0]] % _FOLDS != fold) & known_levels.any(axis=1)
            if others.sum() >= MIN_KNOWN:
                found[own] = LevelMap(known_levels[others], points[others]).locate(levels[own], claimed[own])
        return found

    def _by_arrivals(self, stays: Integers) -> Estimates:
        found = np.full((len(stays), 4), np.nan)
        first, end = np.searchsorted(self._stamps.rows, stays).T
        geographic = self._plane.geographic
        points = {number: (east, north) for number, (east, north) in enumerate(self._gateways.values())}
        numbers = {name: number for number, name in enumerate(self._gateways)}
        for fold, timing in enumerate(self._timings):
            own = np.flatnonzero((self._device[stays[:, 0]] % _FOLDS == fold) & (end > first))
            if not len(own):
                continue
            gateways = GatewayMap(points, geographic, timing.by(numbers))
            ranges = self._stamps.ranges(gateways)
            usable = np.where(np.diff(ranges.starts) > 1, np.arange(len(self._stamps.rows)), 0)
            last = np.maximum(np.maximum.accumulate(usable)[end[own] - 1], first[own])
            means = gateways.at_rest(ranges, last, first[own], last, may_move=False)[0]
            solved = gateways.solve(means)
            claimed = in_space(coordinates(self._messages.table[stays[own, 0]], geographic), geographic)
            spots = pl.DataFrame(from_space(solved[:, :3], geographic), gateways.axes, orient="col")
            worse = _worse_fit(means, gateways, solved[:, :3], claimed)
            values = np.column_stack([self._plane.metres(spots), solved[:, 3], as_radii(worse)])
            found[own] = np.where(solved[:, 3:] > 0, values, np.nan)
        return found

    def _by_gateways(self, stays: Integers) -> Estimates:
        """The centroid of the mean signal powers. It says nothing of a label but its distance."""
        found, messages = np.full((len(stays), 4), np.nan), self._messages
        if not self._timings:
            return found
        powers = np.nan_to_num(10 ** (messages.rssi / 10)), messages.gateway, messages.starts
        means = self._means(stays, csr_array(powers, self._levels.shape))
        stay, gateway = np.nonzero(means)
        rssi, snr = 10 * np.log10(means[stay, gateway].astype(float)), np.full(len(stay), np.nan)
        heard = Messages.assemble(messages.table[stays[:, 0]], messages.gateways, stay, gateway, rssi, snr)
        positions = {name: list(point) for name, point in self._gateways.items()}
        card = Card(
            {},
            {},
            gateway_positions=positions,
            gateways_in_degrees=self._plane.geographic,
            timing=self._timings[0],
        )
        located = Model(b"", card).locate(heard)
        found[:, :2], found[:, 2] = self._plane.metres(located), located["radius_m"].to_numpy()
        return found


def _at_a_placeholder(table: pl.DataFrame, geographic: bool) -> NDArray[np.bool_]:
    """The messages whose label much of the register shares. Those devices would vouch for each other."""
    devices = pl.col("device").n_unique()
    is_crowded = devices.over(axes(geographic)) > (_MAX_AT_ONE_POSITION * devices).clip(1)
    return table.select(is_crowded).to_series().to_numpy()


def _members(stays: Integers) -> Integers:
    """The messages of one stay after another."""
    counts = stays[:, 1] - stays[:, 0]
    members: Integers = np.repeat(stays[:, 1] - counts.cumsum(), counts) + np.arange(counts.sum())
    return members


def _judged(claimed: Points, by_levels: Estimates, by_gateways: Estimates, by_arrivals: Estimates) -> Found:
    estimates = []
    for found in (by_levels, by_gateways, by_arrivals):
        rows = np.flatnonzero(np.isfinite(found[:, 2]))
        estimates.append(estimates_at(len(claimed), rows, found[rows, :3]).tolist())
    joined = join_all(*estimates)
    joined[:3, np.isinf(joined[2])] = np.nan
    points, radius_m, sources = joined[:2].T, joined[2], joined[3].astype(int)
    off_m = np.linalg.norm(points - claimed, axis=1)
    # The evidence often fits a long strip or several places. Its fit at the label then says more.
    radii = np.select([sources == SURVEY, sources == TDOA], [by_levels[:, 3], by_arrivals[:, 3]], np.nan)
    by_distance = np.isnan(radii) | (off_m > MAX_RADIUS_M + radius_m)
    return Found(points, radius_m, sources, np.where(by_distance, off_m / radius_m, radii))


def _worse_fit(means: Any, gateways: GatewayMap, solved: Points, claimed: Points) -> NDArray[np.float64]:
    """How much less likely each stay's mean ranges are at its claimed point, as a logarithm."""
    owner, table = means.owners(), gateways.timing_table[means.gateway]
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
