"""Training messages as they might have been on another day, from another beacon, a few steps away."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.signal import SATURATED_SNR, snr_loss_db
from chirpfix.model.readings import Readings
from chirpfix.training.examples import Examples
from chirpfix.training.lookup.cells import NO_PLACE
from chirpfix.training.lookup.inputs import Inputs
from chirpfix.training.partners import Partners
from chirpfix.training.recipe import Augmentation

_EDGE_OF_RANGE = 0.05  # the quantile of the survey's levels
_LOST_WHEN_FAINT = 0.7
_MAX_SHIELDING_DB = 20  # a cabinet or a van
_COINS = 1 << 16


class Augmenter:
    def __init__(
        self,
        examples: Examples,
        inputs: Inputs,
        amounts: Augmentation,
        rng: np.random.Generator,
    ) -> None:
        readings, self._real = examples.readings, examples.real
        real = slice(self._real)
        place, points = examples.place[real], examples.points[real]
        self._readings, self._inputs, self._amounts, self._rng = readings, inputs, amounts, rng
        self._counts = np.bincount(readings.owner, minlength=len(readings))
        self._starts = self._counts.cumsum() - self._counts
        self._snr = np.where(inputs.snr_loss.any(), readings.snr, np.nan).astype(np.float32)
        self._level = inputs.power_dbm(readings).astype(np.float32)
        surveyed = self._level[readings.owner < self._real]
        self._edge, self._middle = np.nanquantile(surveyed, (_EDGE_OF_RANGE, 0.5)).tolist()
        self._blur_db = np.zeros(len(readings), np.float32)
        self._blur_db[real] = _blur_db(
            readings, self._level, np.where(np.isnan(points[:, 0]), place, NO_PLACE)
        )
        self._coins = rng.random(_COINS, np.float32)

        # Fading differs by channel and range by spreading factor, so only like messages are crossed.
        alike = [place, np.isnan(points[:, 0])]
        alike += [readings.channel[real] * bool(inputs.channels), readings.sf[real] * bool(inputs.sfs)]
        kind = np.unique(np.column_stack(alike), axis=0, return_inverse=True)[1]
        self._partners = Partners(kind, points, rng)

    def vary(self, messages: NDArray[Any]) -> tuple[Readings, NDArray[Any]]:
        """A variation of each of `messages`, and the message whose label it should get."""
        amounts, inputs, rng, count = self._amounts, self._inputs, self._rng, len(messages)
        if amounts == Augmentation():
            source, owner = self._receptions(messages)
            readings = self._readings
            heard = readings.row[source], readings.rssi[source], readings.snr[source]
            return Readings(owner, *heard, readings.channel[messages], readings.sf[messages]), messages
        partners, real = messages.copy(), messages < self._real
        partners[real] = self._partners.draw(messages[real], amounts.next_door)
        borrowed = rng.random(count, np.float32) * 0.5 * (rng.random(count) < amounts.crossover)
        source, owner = self._cross(messages, partners, borrowed)
        row = self._readings.row[source]

        down = np.full(count, -1)
        if inputs.down_rows:
            down = np.where(rng.random(count) < amounts.down, rng.choice(inputs.down_rows, count), -1)
        shielding = _MAX_SHIELDING_DB * rng.random(count, np.float32) * (rng.random(count) < amounts.shielded)
        kept = self._received(source, owner, real, shielding) & (row != down[owner])
        source, owner, row = source[kept], owner[kept], row[kept]

        level, snr = self._level[source], self._snr[source]
        offset, stretch = rng.standard_normal((2, count), np.float32)
        noise_db = np.hypot(amounts.noise * inputs.deviation_db, self._blur_db[messages])
        change = noise_db[owner] * rng.standard_normal(len(source), np.float32)
        change += amounts.offset * inputs.deviation_db * offset[owner] - shielding[owner]
        change += amounts.stretch * stretch[owner] * (level - self._middle)
        rssi = level + change
        known_snr, known_channel, known_sf = rng.random((3, count)) >= amounts.forgotten
        if inputs.snr_loss.any():
            snr = np.where(snr > SATURATED_SNR, snr, np.minimum(snr + change, SATURATED_SNR + 2))
            rssi += np.nan_to_num(snr_loss_db(snr))
            snr[~known_snr[owner]] = np.nan

        with_down = np.flatnonzero(down >= 0)
        at = np.searchsorted(owner, with_down)
        varied = Readings(
            np.insert(owner, at, with_down),
            np.insert(row, at, down[with_down]),
            np.insert(rssi, at, np.nan),
            np.insert(snr, at, np.nan),
            self._readings.channel[messages] * known_channel,
            self._readings.sf[messages] * known_sf,
        )
        return varied, np.where(rng.random(count) < borrowed, partners, messages)

    def _received(
        self, source: NDArray[Any], owner: NDArray[Any], real: NDArray[Any], shielding: NDArray[Any]
    ) -> NDArray[np.bool_]:
        """A real message may lose any reading. Half of all messages lose most of their faint ones."""
        amounts, count = self._amounts, len(shielding)
        deafer = amounts.deafness * self._inputs.deviation_db * self._rng.standard_normal(count, np.float32)
        faint = self._level[source] < np.where(deafer > 0, self._edge + deafer, -np.inf)[owner]
        luck = self._rng.random(len(source), np.float32)
        in_range = (self._level[source] - shielding[owner] > self._edge - 3) | (shielding[owner] == 0)
        return in_range & (luck >= amounts.lost * real[owner]) & ~(faint & (luck < _LOST_WHEN_FAINT))

    def _cross(
        self, messages: NDArray[Any], partners: NDArray[Any], borrowed: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Readings and their new owners. Each gateway, heard or not, is as in the message or its partner."""
        source, member = self._receptions(np.column_stack([messages, partners]).ravel())
        owner = member >> 1
        first_coin = self._rng.integers(_COINS, size=len(messages), dtype=np.int32)
        coin = self._coins[(first_coin[owner] + self._readings.row[source]) & (_COINS - 1)]
        kept = (coin < borrowed[owner]) == (member & 1)
        return source[kept], owner[kept]

    def _receptions(self, messages: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The index of each reading of `messages`, and which of them it belongs to."""
        counts = self._counts[messages]
        owner = np.repeat(np.arange(len(messages), dtype=np.int32), counts)
        return (self._starts[messages] - counts.cumsum() + counts)[owner] + np.arange(len(owner)), owner


def _blur_db(readings: Readings, level: NDArray[Any], place: NDArray[np.int64]) -> NDArray[Any]:
    """Extra noise for each real message, at places that have fewer messages than others and no coordinates.

    Such messages are drawn often and no radio map adds to them, so they would be learnt by heart.
    The most that they get is the bandwidth of a kernel density estimate, by Scott's rule in two dimensions.
    """
    named = place >= 0
    if not named.any():
        return np.zeros(len(place))
    real = readings.owner < len(place)
    links = pl.DataFrame(
        {"place": place[readings.owner[real]], "row": readings.row[real], "level": level[real]},
        nan_to_null=True,
    )
    residual = pl.col("level") - pl.col("level").mean().over("place", "row")
    scatter_db = links.filter(pl.col("place") >= 0).select(residual.std(ddof=0)).item() or 0
    counts = np.bincount(place[named])
    own = counts[place.clip(0)].clip(1)
    return named * scatter_db * own ** (-1 / 6) * np.sqrt((1 - own / counts[counts > 0].mean()).clip(0))
