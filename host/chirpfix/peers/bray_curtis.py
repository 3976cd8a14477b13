"""k-NN by Bray-Curtis distance, the usual best of the nearest-neighbour methods for fingerprints."""

from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from chirpfix.peers.base import Matrix, Peer, weighted_mean
from chirpfix.peers.manhattan import find_overlaps

_IDENTICAL = 1e-12
_BLOCK = 128  # fingerprints that are searched or skipped together
_MEDIAN_STEPS = 20


class BrayCurtis(Peer):
    """The mean or vote of `k` neighbours, weighted by inverse distance.

    It compares RSSI above the floor, raised to `power`: 1 is plain, and e is "powed".
    With `median`, a position is the neighbours' geometric median.
    Of equally near fingerprints, the first in the radio map wins.
    """

    def __init__(self, k: int = 11, power: float = 1, median: bool = False) -> None:
        self.k = k
        self.power = power
        self.median = median

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        levels, self._targets = self._learn(X, y)
        levels **= self.power
        # In a k-d tree's order, like fingerprints share a block. The last one is repeated to fill its block.
        order = KDTree(levels).indices
        self._rows = np.pad(order, (0, -len(order) % _BLOCK), "edge").reshape(-1, _BLOCK)
        self._blocks = np.ascontiguousarray(levels[self._rows].transpose(0, 2, 1))
        self._sums = self._blocks.sum(axis=1) + _IDENTICAL
        self._strongest = np.ascontiguousarray(self._blocks.max(axis=2).T)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        levels, k = self._levels(X) ** self.power, min(self.k, len(self._targets))
        nearest, distances = _search(levels, self._blocks, self._rows, self._sums, self._strongest, k)
        weights, targets = 1 / distances.clip(_IDENTICAL), self._targets[nearest]
        answers = self._from_neighbours(targets, weights)
        if self.median and not hasattr(self, "classes_"):
            for _ in range(_MEDIAN_STEPS):  # Weiszfeld's method
                away_m = np.linalg.norm(targets - answers[:, None], axis=2)
                answers = weighted_mean(targets, weights / away_m.clip(1e-6))
        return answers


@njit(cache=True, error_model="numpy")
def _search(
    queries: Matrix, blocks: Matrix, rows: NDArray[np.intp], sums: Matrix, strongest: Matrix, k: int
) -> tuple[NDArray[np.intp], Matrix]:
    """The rows of each query's k nearest fingerprints, and their distances. The result is exact."""
    nearest, distances = np.zeros((len(queries), k), np.intp), np.full((len(queries), k), np.inf)
    min_sums = np.array([block.min() for block in sums])
    max_overlaps, overlaps = np.empty(len(blocks)), np.empty(_BLOCK)
    for query in range(len(queries)):
        levels, found, away = queries[query], nearest[query], distances[query]
        total = levels.sum()
        find_overlaps(levels, strongest, max_overlaps)
        bounds = 1 - 2 * max_overlaps / (total + np.maximum(min_sums, max_overlaps)) - 1e-9
        for block in np.argsort(bounds):
            if bounds[block] > away[-1]:
                break
            find_overlaps(levels, blocks[block], overlaps)
            for i in range(_BLOCK):
                overlaps[i] = 1 - 2 * overlaps[i] / (total + sums[block, i])
            for i in range(_BLOCK):
                if overlaps[i] <= away[-1]:
                    _insert(found, away, rows[block, i], overlaps[i])
    return nearest, distances


@njit(cache=True)
def _insert(rows: NDArray[np.intp], distances: Matrix, row: int, distance: float) -> None:
    """Put a fingerprint into a sorted list of neighbours, unless it is there already or too far."""
    at = len(rows)
    while at and (distance, row) < (distances[at - 1], rows[at - 1]):
        at -= 1
    if at == len(rows) or (at and rows[at - 1] == row):
        return
    for i in range(len(rows) - 1, at, -1):
        rows[i], distances[i] = rows[i - 1], distances[i - 1]
    rows[at], distances[at] = row, distance
