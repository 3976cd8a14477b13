"""k-NN by Bray-Curtis distance, the usual best of the nearest-neighbour methods for fingerprints."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chirpfix.peers.base import Peer, batches, weighted_mean
from chirpfix.peers.manhattan import Fingerprints

_IDENTICAL = 1e-12
_MEDIAN_STEPS = 20


class BrayCurtis(Peer):
    """The mean or vote of `k` neighbours, weighted by inverse distance.

    It compares RSSI above the floor, raised to `power`: 1 is plain, and e is "powed".
    With `median`, a position is the neighbours' geometric median.
    """

    def __init__(self, k: int = 11, power: float = 1, median: bool = False) -> None:
        self.k = k
        self.power = power
        self.median = median

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        levels, self._targets = self._learn(X, y)
        self._columns = np.ascontiguousarray(levels.T**self.power)
        self._sums = self._columns.sum(axis=0) + _IDENTICAL
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        levels = self._levels(X) ** self.power
        k = min(self.k, len(self._sums))
        nearest, distances = np.empty((len(levels), k), np.intp), np.empty((len(levels), k))
        for some in batches(len(levels), len(self._sums)):
            queries = Fingerprints(levels[some])
            away = 1 - 2 * queries.overlaps(self._columns) / (queries.sums[:, None] + self._sums)
            nearest[some] = away.argpartition(k - 1, axis=1)[:, :k]
            distances[some] = np.take_along_axis(away, nearest[some], axis=1)
        weights, targets = 1 / distances.clip(_IDENTICAL), self._targets[nearest]
        answers = self._from_neighbours(targets, weights)
        if self.median and not hasattr(self, "classes_"):
            for _ in range(_MEDIAN_STEPS):  # Weiszfeld's method
                away_m = np.linalg.norm(targets - answers[:, None], axis=2)
                answers = weighted_mean(targets, weights / away_m.clip(1e-6))
        return answers
