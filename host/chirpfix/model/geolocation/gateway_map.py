"""The gateways' own coordinates, which give positions on ground that no survey covers."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.geometry import axes, metres_per_degree, wrapped
from chirpfix.core.signal import snr_loss_db
from chirpfix.model.geolocation.centroid import MAX_RADIUS_M, Matrix, centroid
from chirpfix.model.geolocation.estimates import Estimate
from chirpfix.model.geolocation.space import from_space, in_space
from chirpfix.model.geolocation.timing import MAX_APART_M, Timing
from chirpfix_core.fingerprint import MAX_SNR, NO_SNR

# By SNR less NO_SNR.
_SNR_LOSS_DB: list[float] = [0.0, *snr_loss_db(np.arange(NO_SNR + 1, MAX_SNR + 1)).tolist()]
_NEIGHBOURS = 2
_MOVED_M = 100  # a gateway's own GPS receiver wanders less

Integers = NDArray[Any]


class GatewayMap:
    """`points` gives each gateway's longitude and latitude, or its x and y, under any small number.

    `timing` is under the same numbers. Gateways that it finds far from where they must be are left out.
    """

    def __init__(
        self, points: Mapping[int, tuple[float, float]], geographic: bool, timing: Timing | None = None
    ) -> None:
        self.points, self.timing = points, timing or Timing()
        self.geographic, self.axes = geographic, axes(geographic)
        numbers = [number for number in points if self.timing.faults.get(number) != "far"]
        coordinates = np.array([points[number] for number in numbers], float).reshape(-1, 2)
        self._origin, self._metres_per_unit = [0.0, 0.0], (1.0, 1.0)
        if geographic and numbers:
            # The median of distinct ones, so that many gateways at a placeholder do not set the scale.
            by_latitude = np.unique(coordinates[:, ::-1], axis=0)
            self._origin = by_latitude[len(by_latitude) // 2, ::-1].tolist()
            self._metres_per_unit = metres_per_degree(self._origin[1])
        metres = np.column_stack(self.metres(*coordinates.T))
        around = [_distances_m(metres, point) for point in metres]
        spacings = [float(near[:_NEIGHBOURS].mean()) if len(near) else MAX_RADIUS_M for near in around]
        self._neighbours = dict(zip(numbers, map(len, around), strict=True))
        self._table = np.column_stack([metres, spacings])
        self._gateways: dict[int, list[float]] = dict(zip(numbers, self._table.tolist(), strict=True))
        self._is_wide = bool(numbers) and math.hypot(*np.ptp(metres, axis=0)) > MAX_APART_M
        self.spans_far = self._is_wide or len(numbers) < len(points)
        self.min_spacing_m = min(spacings, default=math.inf)

        self._rows = np.full(max(numbers, default=0) + 2, -1)  # the last is for all higher numbers
        self._rows[numbers] = np.arange(len(numbers))
        self._noise_m = float(self.timing.message_noise_m)  # Numba would compile again for an int
        unknown = 0.0, self.timing.link_noise_m
        timings = np.array([self.timing.gateways.get(number, unknown) for number in numbers]).reshape(-1, 2)
        self.numbers = np.array(numbers, int)
        self.timing_table = np.column_stack([in_space(coordinates, geographic), timings])
        self._has_good_stamps = np.array([number not in self.timing.faults for number in numbers] + [False])

    def timing_for(self, points: Mapping[int, tuple[float, float]]) -> Timing:
        """What still holds of `timing` if the gateways are at these points."""
        unmoved = {
            number: number
            for number in self.points.keys() & points.keys()
            if math.dist(self.metres(*self.points[number]), self.metres(*points[number])) < _MOVED_M
        }
        return self.timing.by(unmoved)

    def rows(self, numbers: Integers) -> Integers:
        """Where gateways stand in `numbers` and `timing_table`, or -1."""
        return self._rows.take(numbers, mode="clip")

    def estimate(
        self, readings: Iterable[tuple[int, int, int]], surveyed: Container[int] = ()
    ) -> Estimate | None:
        """The centroid of the gateways, or None if none of them has coordinates.

        A reading is a gateway's number, its RSSI and its SNR, as in a Fingerprint. `surveyed` holds the
        numbers of the gateways that a model knows.
        """
        if self._is_wide:
            readings = [reading for reading in readings if reading[0] in self._gateways]
            strays = self._strays([number for number, _, _ in readings])
            readings = [reading for reading in readings if reading[0] not in strays]
        receptions = [
            (*gateway, number not in surveyed, rssi - _SNR_LOSS_DB[snr - NO_SNR])
            for number, rssi, snr in readings
            if (gateway := self._gateways.get(number))
        ]
        return centroid(receptions) if receptions else None

    def receptions(
        self, numbers: Integers, rssi: Integers, snr: Integers, surveyed: Container[int]
    ) -> Matrix:
        """Many readings as `centroid` takes them."""
        table = np.zeros((len(self._rows), 5))
        table[self.numbers, :4] = np.column_stack(
            [self._table, [each not in surveyed for each in self._gateways]]
        )
        receptions = table.take(numbers, axis=0)
        receptions[:, 4] = rssi - np.take(_SNR_LOSS_DB, snr - NO_SNR)
        return receptions

    def are_strays(self, owner: Integers, numbers: Integers, rssi: NDArray[Any]) -> NDArray[np.bool_]:
        """Which receptions are by a gateway too far from their message's others. All must be on the map."""
        strays = np.zeros(len(owner), bool)
        if self._is_wide:
            metres = self._table[self.rows(numbers), :2]
            first = np.searchsorted(owner, owner)
            for start in np.unique(first[np.hypot(*(metres - metres[first]).T) > MAX_APART_M / 2]):
                own = np.arange(start, int(np.searchsorted(owner, owner[start], "right")))
                found = self._strays(numbers[own[np.lexsort((numbers[own], -rssi[own]))]].tolist())
                strays[own] = [number in found for number in numbers[own]]
        return strays

    def _strays(self, heard: Sequence[int]) -> set[int]:
        """Those far from the largest group. Ties go to the denser part of the map, and then to the first."""
        points = [tuple(self._gateways[number][:2]) for number in heard]
        if all(math.dist(point, points[0]) <= MAX_APART_M / 2 for point in points):
            return set()

        def company(i: int) -> tuple[int, int]:
            near = {point for point in points if math.dist(point, points[i]) <= MAX_APART_M}
            return len(near), self._neighbours[heard[i]]

        trusted = points[max(range(len(heard)), key=company)]
        return {n for n, point in zip(heard, points, strict=True) if math.dist(point, trusted) > MAX_APART_M}

    def ranges(self, owner: Integers, numbers: Integers, arrival_ns: NDArray[Any], messages: int) -> Any:
        """The usable stamps as `links.Ranges`. `owner` is each stamp's message, in rising order."""
        from chirpfix.model.geolocation.links import possible_ranges

        rows = self.rows(numbers)
        usable = self._has_good_stamps[rows]
        starts = np.searchsorted(owner[usable], np.arange(messages + 1))
        stamps = arrival_ns[usable].astype(float)
        return possible_ranges(starts, rows[usable], stamps, self.timing_table, self._noise_m)

    def at_rest(
        self, ranges: Any, wanted: Integers, earliest: Integers, latest: Integers, may_move: bool = True
    ) -> Any:
        """As `links.averaged_ranges`."""
        from chirpfix.model.geolocation.links import averaged_ranges

        return averaged_ranges(ranges, wanted, earliest, latest, len(self.numbers), self._noise_m, may_move)

    def solve(self, ranges: Any) -> Matrix:
        """As `multilateration.solve`."""
        from chirpfix.model.geolocation.multilateration import solve

        return solve(*ranges, self.timing_table, self._noise_m, float(self.timing.reach), self.geographic)

    def by_arrivals(self, ranges: Any, wanted: Integers, earliest: Integers, latest: Integers) -> Matrix:
        """East, north and radius of the `wanted` messages. With too few stamps, the radius is infinite."""
        found = self.solve(self.at_rest(ranges, wanted, earliest, latest)[0])
        found[:, 0], found[:, 1] = self.metres(*from_space(found[:, :3], self.geographic))
        found[:, 2] = np.where(found[:, 3] > 0, found[:, 3], np.inf)
        return found[:, :3]

    def metres(self, east: Any, north: Any) -> tuple[Any, Any]:
        """Coordinates as metres on the map. It takes NumPy arrays too."""
        east, north = self._wrapped(east - self._origin[0]), north - self._origin[1]
        return east * self._metres_per_unit[0], north * self._metres_per_unit[1]

    def fields(self, east_m: Any, north_m: Any, radius_m: Any) -> dict[str, Any]:
        """A position's coordinates and radius, rounded. It takes NumPy arrays too."""
        east = self._wrapped(self._origin[0] + east_m / self._metres_per_unit[0])
        north = self._origin[1] + north_m / self._metres_per_unit[1]
        steps = 1e6 if self.geographic else 1e3
        return {
            self.axes[0]: (east * steps + 0.5) // 1 / steps,
            self.axes[1]: (north * steps + 0.5) // 1 / steps,
            "radius_m": (radius_m * 10 + 0.999) // 1 / 10,
        }

    def _wrapped(self, east: Any) -> Any:
        return wrapped(east) if self.geographic else east


def _distances_m(metres: Matrix, point: Matrix) -> Matrix:
    """To the other gateways within reach, nearest first. Those on one mast count as one."""
    distances = np.hypot(*(metres - point).T)
    return np.unique(distances[(distances > 1) & (distances <= MAX_APART_M)].round())
