"""The centroid of the gateways that heard, in metres. It runs as plain Python, or by Numba for a batch."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.model.geolocation.estimates import Estimate, compiled
from chirpfix_core.tracker import FORGET_S

MAX_RADIUS_M = 15_000.0
_RADIUS_PER_SPACING = 1.9  # covers a little over 90% in a city and in a hall
_WINDOW = 4  # messages that a track averages
_GATE = 1 / 3  # of the radius: an estimate further from the track than this starts a new one

Matrix = NDArray[np.float64]


def centroid(receptions: Iterable[Any]) -> Estimate:
    """The centroid of the gateways, weighted by signal power.

    A reception is its gateway's east, north and spacing, whether the survey never saw it, and the level.
    """
    total = new = east = north = spacing = 0.0
    strongest = -math.inf
    for east_m, north_m, spacing_m, is_new, level in receptions:
        power = 10 ** (level / 10)
        total += power
        new += power * is_new
        east += power * east_m
        north += power * north_m
        spacing += power * spacing_m
        strongest = max(strongest, level)
    # The level bounds the radius, by the range at which it is heard through walls and in the open.
    through_walls, in_the_open = 10 ** ((-40 - strongest) / 35), 10 ** ((-10 - strongest) / 22)
    radius = min(max(_RADIUS_PER_SPACING * spacing / total, through_walls), in_the_open, MAX_RADIUS_M)
    return Estimate(east / total, north / total, radius, new / total, 1)


def follow(track: Estimate, new: Estimate, seconds: float) -> Estimate:
    """The track after a new estimate: their running mean, unless the device has clearly moved."""
    moved_m = math.hypot(new.east_m - track.east_m, new.north_m - track.north_m)
    if not 0 <= seconds < FORGET_S or moved_m > _GATE * new.radius_m:
        return new
    return blend(track, new, 1 / min(track.messages + 1, _WINDOW))


def blend(old: Estimate, new: Estimate, share: float) -> Estimate:
    return Estimate(
        old.east_m + share * (new.east_m - old.east_m),
        old.north_m + share * (new.north_m - old.north_m),
        old.radius_m + share * (new.radius_m - old.radius_m),
        new.new_share,
        old.messages + 1,
    )


def tracked_centroids(
    receptions: Matrix, spans: NDArray[np.intp], seconds: NDArray[np.intp], smooth: bool
) -> Matrix:
    """East, north, radius and new share, for messages in the order of their tracks.

    For each, `spans` has its start and end in `receptions`, and `seconds` the time since the one before.
    """
    estimates = [centroid(receptions[start:end]) for start, end in spans]
    tracked, backward = estimates.copy(), estimates[-1]
    for i in range(1, len(tracked)):
        tracked[i] = follow(tracked[i - 1], estimates[i], seconds[i])
    if smooth:
        tracked[-1] = blend(tracked[-1], backward, 0.5)
        for i in range(len(tracked) - 2, -1, -1):
            backward = follow(backward, estimates[i], seconds[i + 1])
            tracked[i] = blend(tracked[i], backward, 0.5)
    found = np.empty((len(tracked), 4))
    for i, estimate in enumerate(tracked):
        found[i] = estimate.east_m, estimate.north_m, estimate.radius_m, estimate.new_share
    return found


@cache
def compiled_centroids() -> Callable[..., Matrix]:
    return compiled(tracked_centroids, centroid, follow, blend)
