"""The position that fits a message's ranges, and its radius, from the whole posterior on the ground.

Least squares would pick one of two mirror solutions and say nothing of the other. So the ground is cut into
squares, and each that holds much of the probability is cut again. Errors follow Student's t, which lets one
gateway be wrong.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from chirpfix.model.geolocation.timing import LINK_NOISE, MAX_APART_M, MAX_LINKS, MIN_SPREAD_M

_MIN_GATEWAYS = 3
_DEGREES_OF_FREEDOM = 5
_T_SCALE = 0.85  # of the noise, which already includes some of the tails that Student's t adds
_COVERAGE = 0.9
_FIRST_SQUARES = 16  # along each side
_SEARCHED = 6.0  # from the gateways' middle to the edge of the search, in widths of the prior
_BLUR = 0.3  # of a square's side: the standard deviation of a range within it
_SPLIT_SHARE = 0.003  # of the probability: a square that holds more is cut into four
_MAX_SQUARES = 4096
_NEGLIGIBLE = 1e-4  # of the probability
_OFFSET_ROUNDS = 3
_MEDIAN_ROUNDS = 12
_BISECTIONS = 14

Floats = NDArray[np.float64]
_EAST, _NORTH, _SIDE, _MASS = range(4)  # the rows of the squares
_RANGE, _VARIANCE = 2, 3  # after east and north, the rows of the gateways

# Plain loops throughout, since array expressions take Numba twice as long to compile.
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
_inner = register_jitable(error_model="numpy", fastmath=True)


@_compiled
def solve(
    starts: NDArray[Any],
    gateway: NDArray[Any],
    metres: Floats,
    counts: Floats,
    table: Floats,
    message_noise_m: float,
    reach: float,
    on_globe: bool,
) -> Floats:
    """For each message of some `Ranges`, a point in space and its radius, which is 0 where it has none."""
    found = np.zeros((len(starts) - 1, 4))
    squares, scratch = np.zeros((4, _MAX_SQUARES)), np.zeros((4 + MAX_LINKS, _MAX_SQUARES))
    for message in range(len(found)):
        own = range(starts[message], min(starts[message + 1], starts[message] + MAX_LINKS))
        if len(own) < _MIN_GATEWAYS:
            continue
        middle = np.zeros(3)
        for i in own:
            for axis in range(3):
                middle[axis] += table[gateway[i], axis] / len(own)
        east, north = _level_axes(middle, on_globe)
        heard = np.zeros((4, len(own)))
        for k, i in enumerate(own):
            for axis in range(3):
                heard[_EAST, k] += (table[gateway[i], axis] - middle[axis]) * east[axis]
                heard[_NORTH, k] += (table[gateway[i], axis] - middle[axis]) * north[axis]
            heard[_RANGE, k] = metres[i]
            variance = table[gateway[i], LINK_NOISE] ** 2 + message_noise_m**2 / counts[i]
            heard[_VARIANCE, k] = _T_SCALE**2 * variance
        count = _search(heard, reach, squares, scratch)
        east_m, north_m, found[message, 3] = _summary(squares, count, scratch[0])
        for axis in range(3):
            found[message, axis] = middle[axis] + east_m * east[axis] + north_m * north[axis]
    return found


@_inner
def _level_axes(
    point: Floats, on_globe: bool
) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """East and north at a point."""
    if not on_globe:
        return (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)
    longitude, latitude = np.arctan2(point[1], point[0]), np.arctan2(point[2], np.hypot(point[0], point[1]))
    north = -np.sin(latitude) * np.cos(longitude), -np.sin(latitude) * np.sin(longitude), np.cos(latitude)
    return (-np.sin(longitude), np.cos(longitude), 0.0), north


@_inner
def _search(heard: Floats, reach: float, squares: Floats, scratch: Floats) -> int:
    """Fill `squares` with the posterior, and return how many there are."""
    spread, finest = MIN_SPREAD_M**2, heard[_VARIANCE, 0]
    for k in range(heard.shape[1]):
        spread += (heard[_EAST, k] ** 2 + heard[_NORTH, k] ** 2) / heard.shape[1]
        finest = min(finest, heard[_VARIANCE, k])
    spread, finest = reach * np.sqrt(spread), np.sqrt(finest) / 2
    east, north, sides, mass = squares[_EAST], squares[_NORTH], squares[_SIDE], squares[_MASS]
    side = 2 * _SEARCHED * spread / _FIRST_SQUARES
    first, count = np.int64(0), np.int64(_FIRST_SQUARES**2)
    for i in range(count):
        east[i] = (i % _FIRST_SQUARES + 0.5) * side - _SEARCHED * spread
        north[i] = (i // _FIRST_SQUARES + 0.5) * side - _SEARCHED * spread
    while first < count:
        _weigh(heard, squares, first, count, side, spread, scratch)
        # The largest go first. One that was passed over gets its turn if its rivals fade when they are cut.
        worth_cutting, largest, first = _SPLIT_SHARE * _sum(mass[:count]), finest, count
        for i in range(first):
            largest = max(largest, sides[i] * (mass[i] > worth_cutting))
        side = largest / 2
        for i in range(first):
            if sides[i] == largest and mass[i] > worth_cutting and count + 4 <= _MAX_SQUARES:
                mass[i] = 0
                for quarter in range(4):
                    east[count] = east[i] + (quarter % 2 - 0.5) * side
                    north[count] = north[i] + (quarter // 2 - 0.5) * side
                    count += 1
    return int(count)


@_inner
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@_inner
def _weigh(
    heard: Floats, squares: Floats, first: Any, end: Any, side: float, spread: float, scratch: Floats
) -> None:
    """The probability of some squares of one size. The inner loops go over squares, so they vectorise."""
    east, north = squares[_EAST, first:end], squares[_NORTH, first:end]
    sides, mass = squares[_SIDE, first:end], squares[_MASS, first:end]
    count, gateways, blur = end - first, heard.shape[1], (_BLUR * side) ** 2
    offset, pull, total, misfit = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(count):
        sides[i], offset[i], pull[i], total[i], misfit[i] = side, 0, 0, 0, 1
    for k in range(gateways):
        errors, gateway_east, gateway_north = scratch[4 + k], heard[_EAST, k], heard[_NORTH, k]
        metres = heard[_RANGE, k]
        for i in range(count):
            errors[i] = metres - np.sqrt((east[i] - gateway_east) ** 2 + (north[i] - gateway_north) ** 2)
            offset[i] += errors[i] / gateways
    # When the message left is the errors' common part, found by reweighting.
    for _ in range(_OFFSET_ROUNDS):
        for k in range(gateways):
            errors, width = scratch[4 + k], _DEGREES_OF_FREEDOM * (heard[_VARIANCE, k] + blur)
            for i in range(count):
                weight = 1 / (width + (errors[i] - offset[i]) ** 2)
                pull[i] += weight * errors[i]
                total[i] += weight
        for i in range(count):
            offset[i], pull[i], total[i] = pull[i] / total[i], 0, 0
    scale, precision = side**2, 0.0
    for k in range(gateways):
        errors, variance = scratch[4 + k], heard[_VARIANCE, k] + blur
        scale, precision = scale / np.sqrt(variance), precision + 1 / variance
        for i in range(count):
            misfit[i] *= 1 + (errors[i] - offset[i]) ** 2 / (_DEGREES_OF_FREEDOM * variance)
    scale /= np.sqrt(precision)
    for i in range(count):
        # A device is likelier among the gateways that heard it. Three quarters of this prior are in `spread`.
        remoteness = 1 + (east[i] ** 2 + north[i] ** 2) / spread**2
        mass[i] = scale / (misfit[i] ** ((_DEGREES_OF_FREEDOM + 1) // 2) * remoteness**3)


@_inner
def _summary(squares: Floats, count: int, distances: Floats) -> tuple[float, float, float]:
    """The geometric median, by Weiszfeld's method, and the distance from it that holds _COVERAGE."""
    east, north, side, mass = squares[_EAST], squares[_NORTH], squares[_SIDE], squares[_MASS]
    whole, kept = _sum(mass[:count]), 0
    for i in range(count):
        if mass[i] > _NEGLIGIBLE * whole:
            east[kept], north[kept], side[kept], mass[kept] = east[i], north[i], side[i], mass[i] / whole
            distances[kept] = 1
            kept += 1
    for _ in range(_MEDIAN_ROUNDS):
        east_m = north_m = total = 0.0
        for i in range(kept):
            weight = mass[i] / distances[i]
            east_m += weight * east[i]
            north_m += weight * north[i]
            total += weight
        east_m, north_m = east_m / total, north_m / total
        for i in range(kept):
            distances[i] = np.sqrt((east[i] - east_m) ** 2 + (north[i] - north_m) ** 2 + side[i] ** 2 / 6)
    low, high = 1.0, MAX_APART_M
    for _ in range(_BISECTIONS):
        radius, within = np.sqrt(low * high), 0.0
        for i in range(kept):
            within += mass[i] * (distances[i] <= radius)
        low, high = (radius, high) if within < _COVERAGE else (low, radius)
    return east_m, north_m, high
