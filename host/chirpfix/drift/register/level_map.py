"""A map of mean signal levels, from spots at known positions, and where on it other levels fit best.

The lookup would need a training for each part of a register that is left out. This takes milliseconds.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import softmax

from chirpfix.core.geometry import Points
from chirpfix.core.messages import Messages
from chirpfix.core.signal import snr_loss_db

MIN_KNOWN = 20  # spots
_SMOOTHED_OVER = 4  # neighbours on the ground, which takes out each one's own walls and cellar
_MIN_VARIANCE_DB2 = 4.0
_DEGREES_OF_FREEDOM = 20  # of Student's t: some devices are shielded or mounted well
_CANDIDATES = 200  # spots; the rest hold next to no probability
_COVERAGE = 0.9
_BELOW_FAINTEST_DB = 5  # the level that stands for "not heard"
_MEDIAN_ROUNDS = 10
_MIN_DISTANCE_M = 0.1
_CELLS_AT_ONCE = 500_000  # rows times spots, which then stay within the processor's cache

Integers = NDArray[Any]
Levels = NDArray[np.float32]


def levels_above_floor(messages: Messages) -> NDArray[np.float64]:
    """Each reception's signal power, counted from the level of "not heard". It is 0 without an RSSI."""
    level = messages.rssi - np.nan_to_num(snr_loss_db(messages.snr))
    if np.isnan(level).all():
        return np.zeros(len(level))
    above: NDArray[np.float64] = np.nan_to_num(level - np.nanquantile(level, 0.01) + _BELOW_FAINTEST_DB)
    return above.clip(0)


def as_radii(worse: NDArray[Any]) -> NDArray[np.float64]:
    """How many radii off a normal error is whose log-likelihood is this much `worse` than the best."""
    radii: NDArray[np.float64] = np.sqrt(worse.clip(0) / -np.log(1 - _COVERAGE))
    return radii


class LevelMap:
    """It needs MIN_KNOWN spots."""

    def __init__(self, levels: Levels, points: Points) -> None:
        self._levels, self._points, self._tree = levels, points, KDTree(points)
        self._expected = np.ascontiguousarray(self._expected_at(points).T)  # as (gateways, spots)
        self._squares = (self._expected**2).sum(axis=0)
        self._spacing_m = self._tree.query(points, [2])[0][:, 0]
        misses = ((levels - self._expected_at(points, skipped=1)) ** 2).sum(axis=1) / (levels > 0).sum(axis=1)
        self._variance = max(float(np.median(misses)), _MIN_VARIANCE_DB2)

    def locate(self, levels: Levels, claimed: Points) -> NDArray[np.float64]:
        """For each row of `levels`: east, north, radius, and how much worse they fit its `claimed` point.

        The last is as from `as_radii`. All are NaN where no spot of the map shares a gateway with the row.
        """
        found = np.full((len(levels), 4), np.nan)
        locatable = np.flatnonzero(levels[:, self._expected.any(axis=1)].any(axis=1))
        step = max(_CELLS_AT_ONCE // len(self._points), 1)
        for first in range(0, len(locatable), step):
            rows = locatable[first : first + step]
            found[rows] = self._located(levels[rows], claimed[rows])
        return found

    def _located(self, levels: Levels, claimed: Points) -> NDArray[np.float64]:
        # A row's own squares are the same at every spot, so they are added only for the candidates.
        misses = csr_array(-2 * levels) @ self._expected
        misses += self._squares
        count = min(_CANDIDATES, len(self._points))
        best = np.argpartition(misses, count - 1)[:, :count]
        costs = self._costs(
            levels, np.take_along_axis(misses, best, 1) + (levels**2).sum(axis=1, keepdims=True)
        )
        chances, points = softmax(-costs, axis=1), self._points.T.take(best, axis=1)
        middle = _geometric_median(points, chances)
        radius_m = _covering(np.hypot(_distances_m(points, middle), self._spacing_m[best]), chances)
        missed = ((levels - self._expected_at(claimed)) ** 2).sum(axis=1, keepdims=True)
        worse = self._costs(levels, missed)[:, 0] - costs.min(axis=1)
        return np.column_stack([*middle, radius_m.clip(_MIN_DISTANCE_M), as_radii(worse)])

    def _costs(self, levels: Levels, misses: NDArray[Any]) -> NDArray[Any]:
        """Negative log-likelihoods, for sums of squared differences in dB."""
        power = (_DEGREES_OF_FREEDOM + (levels > 0).sum(axis=1, keepdims=True)) / 2
        costs: NDArray[Any] = power * np.log1p(misses.clip(0) / (self._variance * _DEGREES_OF_FREEDOM))
        return costs

    def _expected_at(self, points: Points, skipped: int = 0) -> Levels:
        """A kernel mean of the nearest spots' levels, without the `skipped` nearest of all."""
        apart_m, around = self._tree.query(points, range(1 + skipped, 2 * _SMOOTHED_OVER + 2))
        weights = np.exp(-((apart_m / apart_m[:, [_SMOOTHED_OVER]].clip(_MIN_DISTANCE_M)) ** 2))
        shares = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        means: Levels = np.einsum("sk,skg->sg", shares, self._levels[around])
        return means


def _geometric_median(points: Points, weights: NDArray[Any]) -> Points:
    """As (2, rows), of `points` as (2, rows, candidates). NumPy sums slowly over a short last axis."""
    pulls = weights
    for _ in range(_MEDIAN_ROUNDS + 1):
        middle: Points = np.einsum("rc,arc->ar", pulls, points) / pulls.sum(axis=1)
        pulls = weights / _distances_m(points, middle).clip(_MIN_DISTANCE_M)
    return middle


def _distances_m(points: Points, middle: Points) -> NDArray[np.float64]:
    east, north = points - middle[..., None]
    distances: NDArray[np.float64] = np.sqrt(east**2 + north**2)
    return distances


def _covering(away_m: NDArray[np.float64], chances: NDArray[Any]) -> NDArray[np.float64]:
    """Each row's distance within which _COVERAGE of its chances lie. NumPy's quantile goes row by row."""
    order = np.argsort(away_m, axis=1)
    is_enough = np.take_along_axis(chances, order, 1).cumsum(axis=1) >= _COVERAGE
    rows = np.arange(len(order))
    covering: NDArray[np.float64] = away_m[rows, order[rows, is_enough.argmax(axis=1)]]
    return covering
