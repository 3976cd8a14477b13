"""Finding the floors of a survey that has places and coordinates, but no plans."""

from itertools import takewhile

import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray

from chirpfix.core.geometry import Points
from chirpfix.training.scoring.scores import at_level

_MAX_FLOORS = 200
_ON_THE_OUTLINE_M = 0.001


def find_floors(places: pl.Series, points: Points) -> NDArray[np.int64]:
    """A number for each message's floor, or 0 for all where the survey is flat.

    Floors are the coarsest level of the place paths whose parts lie on top of each other.
    """
    depth = int(places.str.count_matches("/").fill_null(-1).to_numpy().max(initial=-1)) + 1
    for level in range(1, depth + 1):
        part = at_level(places, level).rank("dense").fill_null(0).to_numpy().astype(np.int64)
        if part.max() > _MAX_FLOORS:
            break
        named = (part > 0) & ~np.isnan(points[:, 0])
        if _overlap(np.unique(np.column_stack([points, part])[named], axis=0)):
            return part
    return np.zeros(len(places), np.int64)


def _overlap(spots: Points) -> bool:
    """Whether many of the rows (x, y, part) lie within the outline of another part."""
    covered = np.zeros(len(spots), bool)
    for part in np.unique(spots[:, 2]):
        own = spots[:, 2] == part
        if own.sum() >= 4:
            outline = shapely.MultiPoint(spots[own, :2]).convex_hull.buffer(_ON_THE_OUTLINE_M)
            covered |= ~own & shapely.contains_xy(outline, spots[:, 0], spots[:, 1])
    return bool(3 * covered.sum() > len(spots))


def floor_name(places: pl.Series) -> str:
    """The part of the place tree that all of one floor's places are in."""
    paths = [path.split("/") for path in places.drop_nulls().unique().sort()]
    levels = takewhile(lambda names: len(set(map(str.lower, names))) == 1, zip(*paths, strict=False))
    return "/".join(names[0] for names in levels)
