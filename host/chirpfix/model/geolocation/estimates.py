"""One rule for the positions of all sources, in metres. It runs as plain Python, or by Numba for a batch."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SOURCES = ("survey", "gateways", "tdoa")
SURVEY, GATEWAYS, TDOA = range(3)

_MAX_RADIUS_RATIO = 2  # a centroid that is this much wider than the best adds only its bias
# The other radii are sized for a few large errors, while the centroid is off every time. So it is weighted
# as if its radius were this many times as wide.
_CENTROID_WIDENING = 1.5


class Estimate(NamedTuple):
    east_m: float
    north_m: float
    radius_m: float
    new_share: float = 0.0  # of the signal power, from gateways that the survey never saw
    messages: int = 1


NO_ESTIMATE = Estimate(0.0, 0.0, math.inf)
_RADIUS, _NEW_SHARE = 2, 3

Values = Sequence[float]  # an Estimate, or a row that begins like one


def join(surveyed: Values, by_gateways: Values, by_arrivals: Values) -> tuple[float, ...]:
    """The mean of the estimates, each weighted by the inverse square of its radius.

    It gives east, north, radius, the source with the most weight, the survey's share, and 1 if the survey's
    place still holds. Without any estimate, all the weight is the survey's.
    """
    survey, tdoa = 1 / surveyed[_RADIUS] ** 2, 1 / by_arrivals[_RADIUS] ** 2
    gateways = 1 / (_CENTROID_WIDENING * by_gateways[_RADIUS]) ** 2
    if by_gateways[_RADIUS] > _MAX_RADIUS_RATIO * min(surveyed[_RADIUS], by_arrivals[_RADIUS]):
        gateways = 0.0
    else:  # the survey is blind to what new gateways heard
        gateways, survey = gateways + survey * by_gateways[_NEW_SHARE], survey * (1 - by_gateways[_NEW_SHARE])
    if not gateways + tdoa:
        return surveyed[0], surveyed[1], surveyed[_RADIUS], 1.0 * SURVEY, 1.0, 1.0
    total = survey + gateways + tdoa
    east_m = north_m = radius_m = 0.0
    for weight, estimate in ((survey, surveyed), (gateways, by_gateways), (tdoa, by_arrivals)):
        if weight:
            east_m += weight / total * estimate[0]
            north_m += weight / total * estimate[1]
            radius_m += weight / total * estimate[_RADIUS]
    # The survey and the centroid share their errors, but no signal strength makes arrival times less sure.
    radius_m = min(radius_m, by_arrivals[_RADIUS])
    source = SURVEY if survey >= max(gateways, tdoa) else GATEWAYS if gateways >= tdoa else TDOA
    # A survey that the centroid outweighs has no place to offer. Arrival times only sharpen its position.
    keeps_place = source == SURVEY or (
        source == TDOA and math.hypot(east_m - surveyed[0], north_m - surveyed[1]) <= surveyed[_RADIUS]
    )
    return east_m, north_m, radius_m, 1.0 * source, survey / total, 1.0 * keeps_place


def join_all(surveyed: Any, by_gateways: Any, by_arrivals: Any) -> NDArray[np.float64]:
    """`join` for each row. The result has a column for each."""
    joined = np.empty((6, len(surveyed)))
    for i in range(len(surveyed)):
        for k, value in enumerate(join(_row(surveyed, i), _row(by_gateways, i), _row(by_arrivals, i))):
            joined[k, i] = value
    return joined


def _row(table: Any, i: int) -> Values:
    """Numba passes a tuple on several times as fast as part of an array."""
    return table[i][0], table[i][1], table[i][_RADIUS], table[i][_NEW_SHARE]


def estimates_at(count: int, rows: Any = slice(0), values: Any = ()) -> NDArray[np.float64]:
    """`count` estimates for `join_all`, of which only `rows` have `values`."""
    table = np.zeros((count, _NEW_SHARE + 1))
    table[:, _RADIUS] = math.inf
    if len(values):
        table[rows, : values.shape[1]] = values
    return table


@cache
def compiled_join_all() -> Callable[..., NDArray[np.float64]]:
    return compiled(join_all, join, _row)


def compiled(function: Callable[..., Any], *called: Callable[..., Any]) -> Callable[..., Any]:
    """Numba is imported only when it is worth its second."""
    from numba import njit
    from numba.extending import register_jitable

    for each in called:
        register_jitable(each)
    return njit(cache=True, nogil=True)(function)
