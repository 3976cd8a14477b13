"""What a network learns from: the survey, and synthetic messages from the ground around it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.geometry import Points
from chirpfix.core.messages import Messages
from chirpfix.model.readings import Readings
from chirpfix.training.ground.floors import find_floors
from chirpfix.training.ground.radio_map import RadioMap
from chirpfix.training.ground.spots import Spots
from chirpfix.training.ground.synthesis import Synthesiser, choose_targets
from chirpfix.training.lookup.cells import OUTSIDE
from chirpfix.training.lookup.inputs import Inputs
from chirpfix.training.recipe import Ground
from chirpfix.training.scoring.splits import VISIT_GAP_MINUTES


@dataclass(frozen=True)
class Examples:
    """The real messages come first, and have a label each. Synthetic ones share the labels after those."""

    readings: Readings
    label: NDArray[np.int64]  # for each message
    place: NDArray[np.int64]  # this and the next two for each label
    points: Points
    weight: NDArray[np.float64]
    real: int
    novelty: float = 0  # from 0 to 1: how much new messages will come from ground that was not surveyed

    @classmethod
    def of_survey(cls, readings: Readings, place: NDArray[np.int64], points: Points) -> "Examples":
        return cls(readings, np.arange(len(place)), place, points, np.ones(len(place)), len(place))

    def with_ground(
        self,
        survey: Messages,
        gateway_points: Points,
        inputs: Inputs,
        ground: Ground,
        rng: np.random.Generator,
    ) -> "Examples":
        """With synthetic messages added. `survey` holds the real ones."""
        table = survey.table
        located = np.flatnonzero(~np.isnan(self.points[:, 0]))
        spots = Spots.of(self.points[located], find_floors(table["place"], self.points)[located])
        readings = self.readings.take(located)
        level = inputs.power_dbm(readings)
        radio_map = RadioMap(spots, readings.owner, readings.row, level, gateway_points)
        novelty = _novelty(table[located], spots)
        targets = choose_targets(spots, ground.outside, rng)
        synthetic, target = Synthesiser(radio_map, readings, level, inputs.gateways).make(targets, rng)
        used, target, counts = np.unique(target, return_inverse=True, return_counts=True)
        spot_place = np.empty(len(spots), np.int64)
        spot_place[spots.of_message] = self.place[located]
        place = np.where(targets.outside, OUTSIDE, spot_place[targets.spot])[used]
        # Close to a spot, its real messages say it better.
        weight = counts * (targets.away_m[used] / np.median(spots.spacing_m)).clip(max=1)
        share = float(np.interp(novelty, (0, 1), ground.shares))
        weight *= len(located) * share / (1 - share) / weight.sum()
        return Examples(
            self.readings.followed_by(synthetic),
            np.append(self.label, self.real + target),
            np.append(self.place, place),
            np.vstack([self.points, targets.points[used]]),
            np.append(self.weight, weight),
            self.real,
            novelty,
        )

    def chances(self, own_cell: NDArray[Any], evenness: float) -> NDArray[np.float64]:
        """How often to draw each message. Where a survey lingered is only a hint of where things will be."""
        weight = self.weight.copy()
        real = slice(self.real)
        weight[real] = np.bincount(own_cell[real])[own_cell[real]] ** -evenness
        weight[real] *= self.real / weight[real].sum()
        # Every place is as likely as any other, however long it was surveyed.
        if (named := self.place >= 0).any():
            totals = np.bincount(self.place[named], weight[named])
            weight[named] *= totals.sum() / np.count_nonzero(totals) / totals[self.place[named]]
        chances = (weight / np.bincount(self.label))[self.label]
        return chances / chances.sum()


def _novelty(table: pl.DataFrame, spots: Spots) -> float:
    """The chance that the next visit is to new ground.

    By Good and Turing, that is the share of visits that are the only one to their spot. A device's return to
    the very same coordinates does not count: it is fixed or at a mark, and other things go elsewhere.
    """
    rows = table.with_columns(spot=spots.of_message).sort("spot", "device", "time")
    paused = (pl.col("time").diff().dt.total_minutes() >= VISIT_GAP_MINUTES).fill_null(True)
    stays = pl.struct("device", paused.cum_sum()).n_unique()
    positions = pl.struct("device", "latitude", "longitude", "x", "y").n_unique()
    visits = rows.group_by("spot").agg(visits=pl.min_horizontal(stays, positions))["visits"].to_numpy()
    return float((visits == 1).sum() / visits.sum())
