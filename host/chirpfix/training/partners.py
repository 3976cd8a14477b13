"""The messages from which a training message may borrow readings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from chirpfix.core.geometry import Points
from chirpfix.training.lookup.cells import spaced_by_place

_NEAREST_MESSAGES = 8
_NEAREST_SPOTS = 4


class Partners:
    """Only messages of the same `kind` are partners."""

    def __init__(self, kind: NDArray[Any], points: Points, rng: np.random.Generator) -> None:
        self._rng = rng
        spaced = spaced_by_place(kind, points)
        jittered = spaced + rng.normal(0, 1e-3, spaced.shape)  # ties fall at random
        self._near_messages = _nearest(jittered, kind, _NEAREST_MESSAGES)
        spots, first, self._spot, self._sent = np.unique(spaced, True, True, True, axis=0)
        self._near_spots = _nearest(spots, kind[first], _NEAREST_SPOTS)
        self._by_spot, self._starts = np.argsort(self._spot, kind="stable"), self._sent.cumsum() - self._sent

    def draw(self, messages: NDArray[Any], next_door: float) -> NDArray[Any]:
        """One for each of `messages`. The share `next_door` comes from a neighbouring spot.

        Where a survey stood still, the nearest messages share one spot, and miss the ground around it.
        """
        rng, count = self._rng, len(messages)
        nearest = self._near_messages[messages, rng.integers(_NEAREST_MESSAGES, size=count)]
        spot = self._near_spots[self._spot[messages], rng.integers(_NEAREST_SPOTS, size=count)]
        neighbour = self._by_spot[self._starts[spot] + (rng.random(count) * self._sent[spot]).astype(int)]
        return np.where(rng.random(count) < next_door, neighbour, nearest)


def _nearest(points: Points, kind: NDArray[Any], count: int) -> NDArray[Any]:
    """Each point's nearest others. It stands in itself for those that are missing or of another kind."""
    nearest = KDTree(points).query(points, list(range(2, count + 2)))[1]
    same = np.append(kind, -1)[nearest] == kind[:, None]
    return np.where(same, nearest, np.arange(len(kind))[:, None])
