"""Positions from the gateways' own coordinates, for ground that no survey covers."""

import math
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from chirpfix.core.geometry import METRES_PER_DEGREE, axes
from chirpfix.core.messages import Position
from chirpfix.core.signal import snr_loss_db
from chirpfix_core import kernel
from chirpfix_core.fingerprint import MAX_SNR, MIN_SNR, NO_SNR

_SNRS = np.arange(MIN_SNR, MAX_SNR + 1)
_SNR_LOSS_DB = dict(zip(_SNRS.tolist(), snr_loss_db(_SNRS).tolist(), strict=True)) | {NO_SNR: 0.0}
_NEIGHBOURS = 2
_RADIUS_PER_SPACING = 1.9  # covers a little over 90% in a city and in a hall
_MAX_RADIUS_M = 15_000
_WINDOW = 4  # messages that a track averages
_GATE = 1 / 3  # of the radius: an estimate further from the track than this starts a new one


class Estimate(NamedTuple):
    east_m: float
    north_m: float
    radius_m: float
    new_share: float = 0  # of the signal power, from gateways that the survey never saw
    messages: int = 1


class GatewayMap:
    """`points` gives each gateway's longitude and latitude, or its x and y, under any key."""

    def __init__(self, points: Mapping[Any, tuple[float, float]], geographic: bool) -> None:
        self.geographic = geographic
        coordinates = np.array(list(points.values()), float).reshape(-1, 2)
        self._origin = coordinates[0].tolist() if points else [0.0, 0.0]
        self._metres_per_unit = [1.0, 1.0]
        offsets = coordinates - self._origin
        if geographic and points:
            latitude = math.radians(np.median(coordinates[:, 1]))
            self._metres_per_unit = [METRES_PER_DEGREE * math.cos(latitude), METRES_PER_DEGREE]
            offsets[:, 0] = (offsets[:, 0] + 180) % 360 - 180
        metres = offsets * self._metres_per_unit
        spacings = [_spacing_m(np.hypot(*(metres - point).T)) for point in metres]
        self._gateways: dict[Hashable, tuple[float, float, float]] = {
            key: (east, north, spacing)
            for key, (east, north), spacing in zip(points, metres.tolist(), spacings, strict=True)
        }
        self.min_spacing_m = min(spacings, default=math.inf)

    def estimate(
        self, readings: Iterable[tuple[Hashable, int, int]], surveyed: Container[Any] = ()
    ) -> Estimate | None:
        """The centroid of the gateways, weighted by signal power. None if none of them has coordinates.

        A reading is a gateway's key, its RSSI and its SNR, as in a Fingerprint. `surveyed` holds the keys
        of the gateways that a model knows.
        """
        total = new = east = north = spacing = 0.0
        strongest = -math.inf
        for key, rssi, snr in readings:
            if gateway := self._gateways.get(key):
                level = rssi - _SNR_LOSS_DB[snr]
                power = 10 ** (level / 10)
                total += power
                new += power * (key not in surveyed)
                east += power * gateway[0]
                north += power * gateway[1]
                spacing += power * gateway[2]
                strongest = max(strongest, level)
        if not total:
            return None
        # The level bounds the radius, by the range at which it is heard through walls and in the open.
        through_walls, in_the_open = 10 ** ((-40 - strongest) / 35), 10 ** ((-10 - strongest) / 22)
        radius = min(max(_RADIUS_PER_SPACING * spacing / total, through_walls), in_the_open, _MAX_RADIUS_M)
        return Estimate(east / total, north / total, radius, new / total)

    def as_estimate(self, position: Position) -> Estimate:
        east, north = (
            getattr(position, axis) - at for axis, at in zip(axes(self.geographic), self._origin, strict=True)
        )
        if self.geographic:
            east = (east + 180) % 360 - 180
        return Estimate(
            east * self._metres_per_unit[0], north * self._metres_per_unit[1], position.radius_m or 0
        )

    def position(self, estimate: Estimate) -> Position:
        east = self._origin[0] + estimate.east_m / self._metres_per_unit[0]
        north = self._origin[1] + estimate.north_m / self._metres_per_unit[1]
        if self.geographic:
            east = (east + 180) % 360 - 180
        digits = 6 if self.geographic else 3
        point: dict[str, Any] = dict(
            zip(axes(self.geographic), (round(east, digits), round(north, digits)), strict=True)
        )
        return Position(
            "located", radius_m=math.ceil(10 * estimate.radius_m) / 10, source="gateways", **point
        )


def _spacing_m(distances: Any) -> float:
    """The mean distance to the nearest other gateways. Those on one mast count as one."""
    others = np.unique(distances[distances > 1].round())[:_NEIGHBOURS]
    return float(others.mean()) if len(others) else _MAX_RADIUS_M


def follow(track: Estimate | None, new: Estimate, seconds: float) -> Estimate:
    """The track after a new estimate: their running mean, unless the device has clearly moved."""
    if track is None or not 0 <= seconds < kernel.FIRST:
        return new
    if math.dist(track[:2], new[:2]) > _GATE * new.radius_m:
        return new
    return blend(track, new, 1 / min(track.messages + 1, _WINDOW))


def blend(old: Estimate, new: Estimate, share: float) -> Estimate:
    east, north, radius = (a + share * (b - a) for a, b in zip(old[:3], new[:3], strict=True))
    return Estimate(east, north, radius, new.new_share, old.messages + 1)
