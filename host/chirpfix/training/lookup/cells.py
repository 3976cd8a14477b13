"""The cells that a model chooses between, and how each label spreads over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from chirpfix.core.geometry import Points

TARGET_CELLS = 32  # over which one label may spread
NO_PLACE = -1
ANY_PLACE = -2  # no place is given, but others have named this ground
OUTSIDE = -3  # beyond the surveyed ground
_MAX_POINTS = 20_000  # that are clustered, which limits the time
_OUTSIDE_CELLS = 16  # at most, and at most a tenth of all: enough for a rough direction
_REFINEMENTS = 15  # rounds, after which the centres hardly move
# Cells minimise distance to this power. Below k-means' 2, busy ground gets finer cells.
_POWER = 0.5
_FINEST = 0.0003  # of the site's width: cells closer than this would only model the noise of its labels
_TAIL = 4  # the power of distance with which a label's share falls


@dataclass(frozen=True)
class Cells:
    """Sorted by place. `place` is an index or NO_PLACE, and `points` are metres or NaN."""

    place: NDArray[np.int64]
    points: Points

    def __len__(self) -> int:
        return len(self.place)


def spaced_by_place(place: NDArray[Any], points: Points) -> Points:
    """Points in three dimensions, where any two places lie further apart than any two positions."""
    points = np.nan_to_num(points)
    return np.column_stack([points, place * 100 * (np.abs(points).max() + 1)])


def mark_named_ground(place: NDArray[np.int64], points: Points) -> NDArray[np.int64]:
    """ANY_PLACE for messages without a place amid ones that have one: cells of their own would hide it."""
    located = ~np.isnan(points[:, 0])
    named, nameless = np.unique(points[located & (place >= 0)], axis=0), located & (place == NO_PLACE)
    if not len(named) or not nameless.any():
        return place
    tree = KDTree(named)
    # Nearer than half the usual step between named spots; a lone spot has no step, and covers a metre.
    steps = tree.query(named, [2])[0]
    near = max(np.quantile(steps, 0.9) / 2 if len(named) > 1 else 0, 1)
    place = place.copy()
    place[nameless] = np.where(tree.query(points[nameless])[0] <= near, ANY_PLACE, NO_PLACE)
    return place


def count_useful_cells(place: NDArray[np.int64], points: Points) -> tuple[int, int]:
    """The fewest cells that give each place one, and the most that the labels can fill."""
    place, points = place[place != ANY_PLACE], points[place != ANY_PLACE]
    located = ~np.isnan(points[:, 0])
    fewest = len(np.unique(place))
    distinct = len(np.unique(spaced_by_place(place, points)[located], axis=0))
    distinct += len(np.setdiff1d(place, place[located]))
    return fewest, min(distinct, max(len(place) // 4, fewest, 64))


def make_cells(
    place: NDArray[np.int64],
    points: Points,
    weight: NDArray[np.float64],
    count: int,
    rng: np.random.Generator,
) -> Cells:
    """At most `count` cells for labels of these places, positions and weights."""
    located = ~np.isnan(points[:, 0])
    inside, outside = located & (place >= NO_PLACE), place == OUTSIDE
    unlocated = np.setdiff1d(place[place >= NO_PLACE], place[inside])
    cell_place, cell_points = unlocated, np.full((len(unlocated), 2), np.nan)
    outside_cells = int(np.clip(count // 10, 1, _OUTSIDE_CELLS)) if outside.any() else 0
    for rows, max_cells in ((inside, count - len(unlocated) - outside_cells), (outside, outside_cells)):
        if rows.any():
            spaced, first, label = np.unique(spaced_by_place(place[rows], points[rows]), True, True, axis=0)
            centres = _cluster(spaced, np.bincount(label, weight[rows]), max_cells, rng)
            cell_place = np.append(cell_place, place[rows][first][KDTree(spaced).query(centres)[1]])
            cell_points = np.vstack([cell_points, centres[:, :2]])
    order = np.lexsort((*cell_points.T, np.abs(cell_place), cell_place < 0))
    return Cells(cell_place[order], cell_points[order])


def _cluster(points: Points, weights: NDArray[Any], count: int, rng: np.random.Generator) -> Points:
    if len(points) <= count:
        return points
    centres = points[np.unique(points[:, 2], return_index=True)[1]]  # every place gets one
    if len(points) > _MAX_POINTS:
        drawn = rng.multinomial(_MAX_POINTS, weights / weights.sum())
        points, weights = points[drawn > 0], drawn[drawn > 0]
    # As in k-means++, each new centre is drawn by the cost that it would save.
    finest = _FINEST * np.ptp(points[:, :2], axis=0).max() + np.finfo(np.float32).eps
    away = KDTree(centres).query(points)[0]
    while len(centres) < count and (cost := weights * (np.hypot(away / finest, 1) ** _POWER - 1)).any():
        centres = np.vstack([centres, points[rng.choice(len(points), p=cost / cost.sum())]])
        away = np.minimum(away, np.linalg.norm(points - centres[-1], axis=1))
    for _ in range(_REFINEMENTS):
        away, nearest = KDTree(centres).query(points)
        pull = weights / (away**2 + finest**2) ** (1 - _POWER / 2)
        total = np.bincount(nearest, pull, len(centres))
        for axis in (0, 1):
            moment = np.bincount(nearest, pull * points[:, axis], len(centres))
            np.divide(moment, total, out=centres[:, axis], where=total > 0)
    return centres


def spread_labels(
    cells: Cells, place: NDArray[np.int64], points: Points, width: float
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """For each message, its nearest cells (its own first) and the share of its label that each gets.

    A label spreads within its own place alone. One that has no coordinates covers that place evenly.
    """
    count = min(TARGET_CELLS, len(cells))
    spaced = spaced_by_place(np.append(cells.place, place), np.vstack([cells.points, points]))
    tree = KDTree(spaced[: len(cells)])
    away, nearest = tree.query(spaced[len(cells) :], list(range(1, count + 1)))
    own = cells.place[nearest] == place[:, None]
    if (anywhere := place == ANY_PLACE).any():
        surveyed = np.where(cells.place[:, None] == OUTSIDE, np.nan, cells.points)
        ground = KDTree(np.nan_to_num(surveyed, nan=1e12))
        away[anywhere], nearest[anywhere] = ground.query(points[anywhere], list(range(1, count + 1)))
        own[anywhere] = True
    apart, neighbours = tree.query(tree.data, [2, 3])
    apart = apart[np.append(cells.place, ANY_PLACE)[neighbours] == cells.place[:, None]]
    if width and len(apart):
        shares = (1 + (away - away[:, :1]) / (width * _TAIL * np.median(apart) + 1e-9)) ** -_TAIL
    else:
        shares = away == away[:, :1]
    shares = np.where(np.isnan(points[:, :1]), 1.0, shares) * own
    return nearest.astype(np.int32), (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
