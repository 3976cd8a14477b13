"""A survey grouped into spots: small squares of ground, each on one floor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from chirpfix.core.geometry import Points

MAX_SPOTS = 900  # the radio map's work grows with the cube of this
_FINEST_SQUARE = 1 / 400  # of the survey's width
_NEIGHBOURS = 3


@dataclass(frozen=True)
class Spots:
    points: Points
    floor: NDArray[np.int64]
    of_message: NDArray[np.int64]
    messages: NDArray[np.int64]  # how many were sent from each spot
    spacing_m: NDArray[np.float64]  # from each spot to its neighbours
    width_m: float

    @classmethod
    def of(cls, points: Points, floor: NDArray[np.int64]) -> "Spots":
        """Group positions by the finest grid that gives at most MAX_SPOTS."""
        width = max(float(np.ptp(points, axis=0).max()), 1e-3)
        square = width * _FINEST_SQUARE
        while True:
            column, row = ((points - points.min(axis=0)) // square).astype(np.int64).T
            keys = (floor * 1024 + column) * 1024 + row
            _, first, spot, counts = np.unique(keys, True, True, True)
            if len(counts) <= MAX_SPOTS:
                break
            square *= 1.1
        centres = np.column_stack([np.bincount(spot, axis) / counts for axis in points.T])
        stacked = stack(centres, floor[first], width)
        away = KDTree(stacked).query(stacked, range(2, _NEIGHBOURS + 2))[0]
        return cls(centres, floor[first], spot, counts, away.clip(square, width / 2).mean(axis=1), width)

    def __len__(self) -> int:
        return len(self.points)

    def nearest(self, points: Points, floor: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The distance to the nearest spot on the same floor, and that spot."""
        tree = KDTree(stack(self.points, self.floor, self.width_m))
        return tree.query(stack(points, floor, self.width_m))


def stack(points: Points, floor: NDArray[np.int64], width_m: float) -> Points:
    """Points in three dimensions, with the floors too far apart for any search to cross between them."""
    return np.column_stack([points, floor * 100.0 * width_m])
