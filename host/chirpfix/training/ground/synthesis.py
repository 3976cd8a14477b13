"""Messages from ground that was not surveyed, made by moving real ones across the radio map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from chirpfix.core.geometry import Points
from chirpfix.core.signal import SATURATED_SNR, snr_loss_db
from chirpfix.model.readings import Readings
from chirpfix.training.ground.radio_map import Prediction, RadioMap
from chirpfix.training.ground.spots import Spots, stack
from chirpfix.training.groups import Groups

# Limits on the time and memory that synthesis takes.
_MAX_TARGETS = 8000
_MAX_TARGETS_PER_SPOT = 100
_MAX_MESSAGES_PER_TARGET = 20
_MAX_MESSAGES = 50_000
_MAX_LINKS = 20_000_000  # messages times gateways
_LINKS_AT_ONCE = 1_000_000

_DONOR_SPOTS = 24  # the nearest ones; fewer would copy their own shadowing to the target
_STEP_SPACINGS = 2  # the scatter of the targets around a spot; less would leave a survey's gaps empty
# A survey narrower than this is taken to have walls, and a step that leaves its outline is shortened.
_MAX_BUILDING_M, _THROUGH_THE_WALL = 500, 0.3
# Outside is this many spacings and this share of the width from every spot, up to so many widths.
_REACH_SPACINGS, _REACH_WIDTHS, _FAR_WIDTHS = 2.5, 0.1, 3
_FRESH_SHADOWING = 0.5  # of the map's own error; a moved message brings the rest along
_DB_PER_NAT = 13  # of path loss, at an exponent of 3


@dataclass(frozen=True)
class Targets:
    """Positions for which messages are made."""

    points: Points
    floor: NDArray[np.int64]
    spot: NDArray[np.int64]  # the nearest one
    away_m: NDArray[np.float64]  # from that spot
    outside: NDArray[np.bool_]


def choose_targets(spots: Spots, outside: float, rng: np.random.Generator) -> Targets:
    """Most lie between and beside the spots. The share `outside` lies well beyond them."""
    count = min(_MAX_TARGETS, _MAX_TARGETS_PER_SPOT * len(spots))
    reach = max(_REACH_SPACINGS * float(np.median(spots.spacing_m)), _REACH_WIDTHS * spots.width_m)
    origin = np.arange(count) % len(spots)
    step = rng.normal(0, (_STEP_SPACINGS * spots.spacing_m[origin, None]).clip(max=reach), (count, 2))
    if spots.width_m < _MAX_BUILDING_M:
        outline = shapely.MultiPoint(spots.points).convex_hull
        step[~shapely.contains_xy(outline, *(spots.points[origin] + step).T)] *= _THROUGH_THE_WALL
    far = rng.random(count) < outside
    direction = rng.standard_normal((far.sum(), 2))
    metres = reach * (_FAR_WIDTHS * spots.width_m / reach) ** rng.random((far.sum(), 1))
    step[far] = metres * direction / np.linalg.norm(direction, axis=1, keepdims=True)
    points, floor = spots.points[origin] + step, spots.floor[origin]
    away, nearest = spots.nearest(points, floor)
    return Targets(points, floor, nearest, away, away > reach)


class Synthesiser:
    """`readings` are those that `radio_map` was fitted to, and `level` is their signal power."""

    def __init__(self, radio_map: RadioMap, readings: Readings, level: NDArray[Any], gateways: int) -> None:
        self._map, self._readings, self._level, self._gateways = radio_map, readings, level, gateways
        spots = radio_map.spots
        self._at_spots = radio_map.predict(spots.points, spots.floor)
        self._receptions = Groups(readings.owner, len(readings))
        noise = (level - readings.snr)[readings.snr <= SATURATED_SNR]
        self._noise_dbm = float(np.median(noise)) if len(noise) else -np.inf
        self._has_snr = np.bincount(readings.owner[~np.isnan(readings.snr)], minlength=len(readings)) > 0

    def make(self, targets: Targets, rng: np.random.Generator) -> tuple[Readings, NDArray[Any]]:
        """Messages that at least one gateway heard, and the target of each."""
        messages = min(_MAX_MESSAGES, _MAX_LINKS // self._gateways)
        each = int(np.clip(messages // len(targets.points), 1, _MAX_MESSAGES_PER_TARGET))
        target = np.repeat(np.arange(len(targets.points)), each)
        donor = self._donors(targets, target, rng)
        there = self._map.predict(targets.points, targets.floor)
        # Path loss is fitted on the surveyed ground, and says ever less further from it.
        beyond = _DB_PER_NAT * np.log1p(targets.away_m / self._map.spots.width_m)
        there = Prediction(there.level, there.chance, np.hypot(_FRESH_SHADOWING * there.deviation_db, beyond))
        parts = []
        for rows in np.array_split(
            np.arange(len(target)), len(target) * self._gateways // _LINKS_AT_ONCE + 1
        ):
            owner, row, level = self._move(donor[rows], there, target[rows], rng)
            parts.append((rows[owner], row, level))
        owner, row, level = map(np.concatenate, zip(*parts, strict=True))
        kept = np.isin(owner, owner[~np.isnan(level)])
        heard, owner = np.unique(owner[kept], return_inverse=True)
        donor, row, level = donor[heard], row[kept], level[kept]
        snr = np.where(
            self._has_snr[donor][owner], (level - self._noise_dbm).clip(max=SATURATED_SNR + 2), np.nan
        )
        rssi = level + np.nan_to_num(snr_loss_db(snr))
        real = self._readings
        return Readings(owner, row, rssi, snr, real.channel[donor], real.sf[donor]), target[heard]

    def _donors(self, targets: Targets, target: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        """A real message from one of the spots around each target."""
        spots = self._map.spots
        choices = min(_DONOR_SPOTS, len(spots))
        tree = KDTree(stack(spots.points, spots.floor, spots.width_m))
        around = tree.query(stack(targets.points, targets.floor, spots.width_m), range(1, choices + 1))[1]
        spot = around[target, rng.integers(choices, size=len(target))]
        return Groups(spots.of_message, len(spots)).draw(spot, rng)

    def _move(
        self, donor: NDArray[Any], there: Prediction, target: NDArray[Any], rng: np.random.Generator
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The owner, gateway and level of each reception, had the donors been sent from the targets.

        A gateway that was down stays so.
        """
        source, owner = self._receptions.members(donor)
        level = np.full((len(donor), self._gateways), np.nan, np.float32)
        level[owner, self._readings.row[source]] = self._level[source]
        down = np.zeros(level.shape, bool)
        down[owner, self._readings.row[source]] = np.isnan(self._level[source])
        heard, spot = ~np.isnan(level), self._map.spots.of_message[donor]

        # A gateway flips between heard and unheard only as often as the change in its chance demands.
        before, after = self._at_spots.chance[spot], there.chance[target]
        chance = np.where(heard, after / before, (after - before) / (1 - before))
        residual = level - self._at_spots.level[spot]
        owner, row = np.nonzero((rng.random(level.shape, np.float32) < chance) | down)
        fresh = self._map.scatter_db * rng.standard_normal(len(row))
        moved = there.level[target[owner], row] + np.where(heard[owner, row], residual[owner, row], fresh)
        moved += there.deviation_db[target[owner]] * rng.standard_normal(len(row))
        moved[down[owner, row]] = np.nan
        return owner, row, moved.clip(self._map.faintest)
