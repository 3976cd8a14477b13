"""A simulated city with rooftop gateways, for signal strengths and arrival times outdoors.

Loss grows with distance as in the COST 231 Hata model for 868 MHz. Shadows and reflections are random fields
that stay put, so a device at rest keeps its errors. Reflections lengthen the path by more the longer it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.geometry import Points, metres_per_degree
from chirpfix.core.messages import Messages
from chirpfix.core.uplink import SECOND_NS
from chirpfix.model.geolocation.space import in_space

START = datetime(2026, 6, 1, tzinfo=UTC)

_CORNER = np.array([4.35, 50.85])
_LEVEL_AT_1_KM_DBM, _LOSS_PER_DECADE_DB = -107, 35
_SENSITIVITY_DBM, _NOISE_DBM = -132, -117
_SHADOW_DB, _SHADOW_M = 6, 300  # standard deviation, and the distance over which it changes
_CLUTTER_DB, _CLUTTER_M = 4, 20
_FADING_DB = 3
_DETOUR_AT_1_KM_M, _DETOUR_M = 80, 100  # the mean, and the distance over which it changes
_JITTER_M, _JITTER_AT_SENSITIVITY_M = 20, 120
_DELAY_M = 100  # the standard deviation of the gateways' own
_METRES_PER_NS = 0.2997
_WAVES = 48  # that make up a random field


@dataclass(frozen=True)
class City:
    """Points are metres east and north of its south-west corner."""

    side_m: float = 10_000
    gateways_per_side: int = 4
    seed: int = 0

    @property
    def gateway_points(self) -> Points:
        steps = np.indices((self.gateways_per_side,) * 2).reshape(2, -1).T
        offsets = np.random.default_rng([self.seed, 0]).uniform(0.15, 0.85, steps.shape)
        points: Points = (steps + offsets) * self.side_m / self.gateways_per_side
        return points

    def gateways(self) -> pl.DataFrame:
        """The table that `train` takes."""
        longitude, latitude = self.degrees(self.gateway_points).T
        names = [f"roof-{number}" for number in range(1, len(latitude) + 1)]
        return pl.DataFrame({"gateway": names, "latitude": latitude, "longitude": longitude})

    def degrees(self, points: Points) -> Points:
        """Longitude and latitude."""
        degrees: Points = (_CORNER + points / metres_per_degree(_CORNER[1])).round(6)
        return degrees

    def scatter(self, count: int, seed: int) -> Points:
        return np.random.default_rng([self.seed, 1, seed]).uniform(0, self.side_m, (count, 2))

    def meters(self, points: Points, messages: int, seed: int, *, stamps: bool = True) -> Messages:
        """The labelled messages of a device at each point, which sends every six hours."""
        names = [f"meter-{seed}-{number}" for number in range(len(points))]
        seconds = np.repeat(np.arange(messages), len(points)) * 21_600 + np.tile(range(len(points)), messages)
        return self.record(np.tile(points, (messages, 1)), names * messages, seconds, seed, stamps=stamps)

    def record(
        self,
        points: Points,
        devices: Sequence[str],
        seconds: NDArray[np.int_],
        seed: int,
        *,
        stamps: bool = True,
    ) -> Messages:
        """A labelled message from each point, `seconds` after START."""
        rng, degrees = np.random.default_rng([self.seed, 2, seed]), self.degrees(points)
        roofs = in_space(self.degrees(self.gateway_points), True)
        metres = np.linalg.norm(in_space(degrees, True)[:, None] - roofs, axis=-1)
        level = _LEVEL_AT_1_KM_DBM - _LOSS_PER_DECADE_DB * np.log10(np.hypot(metres, 30) / 1000)
        level += _SHADOW_DB * self._field(points, _SHADOW_M, 0) + _CLUTTER_DB * self._field(
            points, _CLUTTER_M, 1
        )
        level += rng.normal(0, _FADING_DB, level.shape)
        exponential = (self._field(points, _DETOUR_M, 2) ** 2 + self._field(points, _DETOUR_M, 3) ** 2) / 2
        metres += _DETOUR_AT_1_KM_M * np.sqrt(metres / 1000) * exponential
        metres += np.random.default_rng([self.seed, 3]).normal(0, _DELAY_M, len(roofs))
        jitter_m = np.hypot(_JITTER_M, _JITTER_AT_SENSITIVITY_M * 10 ** ((_SENSITIVITY_DBM - level) / 20))
        arrival_ns = rng.normal(metres, jitter_m) / _METRES_PER_NS + rng.integers(
            SECOND_NS, size=(len(points), 1)
        )

        owner, gateway = np.nonzero(level > _SENSITIVITY_DBM)
        rssi = 10 * np.log10(10 ** (level[owner, gateway] / 10) + 10 ** (_NOISE_DBM / 10))
        snr = np.minimum(level[owner, gateway] - _NOISE_DBM, 10)
        table = pl.DataFrame({"device": devices, "longitude": degrees[:, 0], "latitude": degrees[:, 1]})
        table = table.with_columns(
            message=pl.int_range(1, pl.len() + 1),
            time=START + pl.duration(seconds=pl.lit(pl.Series(seconds))),
        )
        stamped = arrival_ns[owner, gateway].round() % SECOND_NS if stamps else None
        names = self.gateways()["gateway"].to_list()
        return Messages.assemble(table, names, owner, gateway, rssi.round(), snr.round(), stamped)

    def _field(self, points: Points, scale_m: float, kind: int) -> NDArray[np.float64]:
        """A standard normal value for each point and gateway, alike for points within about `scale_m`."""
        rng = np.random.default_rng([self.seed, 4, kind])
        distinct, each = np.unique(points, axis=0, return_inverse=True)
        values = [
            np.cos(
                distinct @ rng.normal(0, 1 / scale_m, (2, _WAVES)) + rng.uniform(0, 2 * np.pi, _WAVES)
            ).sum(1)
            for _ in self.gateway_points
        ]
        field: NDArray[np.float64] = np.column_stack(values)[each] * np.sqrt(2 / _WAVES)
        return field


def misregistered(messages: Messages, devices: Sequence[str], metres: float, seed: int = 0) -> Messages:
    """With the labels of these devices `metres` off, each in a direction of its own."""
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(devices))
    shifts = metres * np.array([np.cos(angles), np.sin(angles)]).T
    shifts /= metres_per_degree(float(np.nanmedian(messages.table["latitude"])))
    moved = {
        axis: pl.col(axis) + pl.col("device").replace_strict(devices, shifts[:, i], default=0.0)
        for i, axis in enumerate(("longitude", "latitude"))
    }
    return messages.with_columns(**moved)
