"""One rule for the positions of all sources, in metres. It runs as plain Python, or by Numba for a batch."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SOURCES = ("survey", "gateways", "tdoa")
SURVEY, GATEWAYS, TDOA = range(3)

_MAX_RADIUS_RATIO = 2  # a centroid that is this much wider than the best adds only its bias


class Estimate(NamedTuple):
    east_m: float
    north_m: float
    radius_m: float
    new_share: float = 0.0  # of the signal power, from gateways that the survey never saw
    messages: int = 1


NO_ESTIMATE = Estimate(0.0, 0.0, math.inf)


class Joined(NamedTuple):
    east_m: float
    north_m: float
    radius_m: float
    source: int  # the one with the most weight
    survey_share: float
    keeps_place: bool


def join(surveyed: Estimate, by_gateways: Estimate, by_arrivals: Estimate) -> Joined:
    """The mean of the estimates, each weighted by the inverse square of its radius. One must be finite."""
    estimates = surveyed, by_gateways, by_arrivals
    best_m = min(surveyed.radius_m, by_gateways.radius_m, by_arrivals.radius_m)
    weights = [(best_m / estimate.radius_m) ** 2 for estimate in estimates]
    if by_gateways.radius_m > _MAX_RADIUS_RATIO * best_m:
        weights[GATEWAYS] = 0.0
    else:  # the survey is blind to what new gateways heard
        weights[GATEWAYS] += weights[SURVEY] * by_gateways.new_share
        weights[SURVEY] *= 1 - by_gateways.new_share
    total, source = sum(weights), weights.index(max(weights))
    east_m = north_m = radius_m = 0.0
    for i, estimate in enumerate(estimates):
        if weights[i]:
            east_m += weights[i] / total * estimate.east_m
            north_m += weights[i] / total * estimate.north_m
            radius_m += weights[i] / total * estimate.radius_m
    # The survey and the centroid share their errors, but no signal strength makes arrival times less sure.
    radius_m = min(radius_m, by_arrivals.radius_m)
    # A survey that is vaguer than the gateways' centroid has no place to offer. Arrival times only sharpen.
    agrees = math.hypot(east_m - surveyed.east_m, north_m - surveyed.north_m) <= surveyed.radius_m
    keeps_place = source == SURVEY or (source == TDOA and agrees)
    return Joined(east_m, north_m, radius_m, source, weights[SURVEY] / total, keeps_place)


def join_all(estimates: NDArray[np.float64]) -> NDArray[np.float64]:
    """A row of `Joined` for each message. `estimates` is (messages, sources, the first four of Estimate)."""
    joined = np.empty((len(estimates), 6))
    for i, rows in enumerate(estimates):
        each = [Estimate(east, north, radius, new_share, 1) for east, north, radius, new_share in rows]
        east, north, radius, source, share, keeps_place = join(each[SURVEY], each[GATEWAYS], each[TDOA])
        joined[i] = east, north, radius, 1.0 * source, share, 1.0 * keeps_place
    return joined


@cache
def compiled_join_all() -> Callable[..., NDArray[np.float64]]:
    return compiled(join_all, join)


def compiled(function: Callable[..., Any], *called: Callable[..., Any]) -> Callable[..., Any]:
    """Numba is imported only when it is worth its second."""
    from numba import njit
    from numba.extending import register_jitable

    for each in called:
        register_jitable(each)
    return njit(cache=True, nogil=True)(function)
