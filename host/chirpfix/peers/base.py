"""What the peers share: RSSI as dB above a floor."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.training.estimator import RssiEstimator

Matrix = NDArray[np.float64]

_MAX_DISTANCES = 1_000_000  # at once, so that they stay in the processor's cache


class Peer(RssiEstimator):
    _heard_below: ClassVar[float] = 0

    def _learn(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, NDArray[Any]]:
        """X as `_levels` gives it, and y as metres or as indices into `classes_`."""
        rssi, labels = self._survey(X, y)
        if np.isnan(labels).any():
            raise ChirpfixError("y lacks the position of some messages. Leave those out.")
        self.floor_ = rssi[rssi > -200].min() - 1
        return self._levels(rssi), labels

    def _levels(self, X: ArrayLike) -> Matrix:
        """dB above the floor, which lies 1 dB below the survey's weakest reading. Not heard is 0."""
        rssi = self._queries(X)
        levels: Matrix = np.fmax(rssi - self.floor_, 0)
        levels[rssi >= self._heard_below] = 0
        return levels

    def _answers(self, targets: NDArray[Any]) -> NDArray[Any]:
        return self.classes_[targets] if hasattr(self, "classes_") else targets

    def _from_neighbours(self, targets: NDArray[Any], weights: Matrix) -> NDArray[Any]:
        """The weighted vote or mean of each query's neighbours."""
        if hasattr(self, "classes_"):
            votes = np.einsum("mij,mj->mi", targets[:, :, None] == targets[:, None, :], weights)
            return self._answers(targets[np.arange(len(targets)), votes.argmax(axis=1)])
        return weighted_mean(targets, weights)


def weighted_mean(points: Matrix, weights: Matrix) -> Matrix:
    """Of (queries, neighbours, 2) points."""
    mean: Matrix = np.einsum("mk,mka->ma", weights / weights.sum(axis=1, keepdims=True), points)
    return mean


def batches(queries: int, candidates: int) -> list[slice]:
    size = max(_MAX_DISTANCES // candidates, 16)
    return [slice(start, start + size) for start in range(0, queries, size)]


def distinct(levels: Matrix) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows that repeat no earlier one, and for every row the index of its like among those."""
    whole_rows = np.ascontiguousarray(levels).view(f"V{levels.itemsize * levels.shape[1]}").ravel()
    _, first, like = np.unique(whole_rows, return_index=True, return_inverse=True)
    return np.sort(first), first.argsort().argsort()[like]
