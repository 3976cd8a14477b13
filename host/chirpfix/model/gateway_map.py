"""The gateways' own coordinates, which give positions on ground that no survey covers."""

import math
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.geometry import axes, metres_per_degree, wrapped
from chirpfix.core.signal import snr_loss_db
from chirpfix.model.centroid import MAX_RADIUS_M, Estimate, Matrix, centroid
from chirpfix_core.fingerprint import MAX_SNR, NO_SNR

# By SNR less NO_SNR.
_SNR_LOSS_DB: list[float] = [0.0, *snr_loss_db(np.arange(NO_SNR + 1, MAX_SNR + 1)).tolist()]
_NEIGHBOURS = 2


class GatewayMap:
    """`points` gives each gateway's longitude and latitude, or its x and y, under any key."""

    def __init__(self, points: Mapping[Any, tuple[float, float]], geographic: bool) -> None:
        self.geographic, self.axes = geographic, axes(geographic)
        coordinates = np.array(list(points.values()), float).reshape(-1, 2)
        self._origin = coordinates[0].tolist() if points else [0.0, 0.0]
        self._metres_per_unit = (1.0, 1.0)
        if geographic and points:
            self._metres_per_unit = metres_per_degree(float(np.median(coordinates[:, 1])))
        metres = np.column_stack(self.metres(*coordinates.T))
        spacings = [_spacing_m(np.hypot(*(metres - point).T)) for point in metres]
        self._table = np.column_stack([metres, spacings])
        self._gateways: dict[Hashable, list[float]] = dict(zip(points, self._table.tolist(), strict=True))
        self.min_spacing_m = min(spacings, default=math.inf)

    def estimate(
        self, readings: Iterable[tuple[Hashable, int, int]], surveyed: Container[Any] = ()
    ) -> Estimate | None:
        """The centroid of the gateways, or None if none of them has coordinates.

        A reading is a gateway's key, its RSSI and its SNR, as in a Fingerprint. `surveyed` holds the keys
        of the gateways that a model knows.
        """
        receptions = [
            (*gateway, key not in surveyed, rssi - _SNR_LOSS_DB[snr - NO_SNR])
            for key, rssi, snr in readings
            if (gateway := self._gateways.get(key))
        ]
        return centroid(receptions) if receptions else None

    def receptions(
        self, row: NDArray[Any], rssi: NDArray[Any], snr: NDArray[Any], surveyed: Container[Any]
    ) -> Matrix:
        """Many readings as `centroid` takes them. `row` counts the gateways in the order of `points`."""
        table = np.column_stack([self._table, [key not in surveyed for key in self._gateways]])
        return np.column_stack([table[row], rssi - np.take(_SNR_LOSS_DB, snr - NO_SNR)])

    def metres(self, east: Any, north: Any) -> tuple[Any, Any]:
        """Coordinates as metres from the first gateway. It takes NumPy arrays too."""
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


def _spacing_m(distances: Any) -> float:
    """The mean distance to the nearest other gateways. Those on one mast count as one."""
    others = np.unique(distances[distances > 1].round())[:_NEIGHBOURS]
    return float(others.mean()) if len(others) else MAX_RADIUS_M
