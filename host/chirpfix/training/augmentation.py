"""Training messages as they might have been on another day, from another beacon, a few steps away."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.spatial import KDTree

from chirpfix.core.geometry import Points
from chirpfix.core.signal import SATURATED_SNR, snr_loss_db
from chirpfix.model.readings import Readings
from chirpfix.training.examples import Examples
from chirpfix.training.groups import Groups
from chirpfix.training.lookup.cells import NO_PLACE, spaced_by_place
from chirpfix.training.lookup.inputs import Inputs
from chirpfix.training.recipe import Augmentation

_EDGE_OF_RANGE = 0.02  # the quantile of the survey's levels below which a weakened reading is lost
_MAX_SHIELDING_DB = 20  # a cabinet or a van
_PARTNER_SPOTS = 5  # a message's own spot and the four around it
_HEARD_IF_UP = 0.8  # times a gateway's usual share, since it may be out of range where it was down
_COINS = 1 << 16  # random numbers that are drawn once, which is quicker


class Augmenter:
    def __init__(
        self, examples: Examples, inputs: Inputs, amounts: Augmentation, rng: np.random.Generator
    ) -> None:
        readings, self._real = examples.readings, examples.real
        real = slice(self._real)
        place, points = examples.place[real], examples.points[real]
        self._readings, self._inputs, self._amounts, self._rng = readings, inputs, amounts, rng
        self._receptions = Groups(readings.owner, len(readings))
        self._snr = np.where(inputs.snr_loss.any(), readings.snr, np.nan).astype(np.float32)
        self._level = inputs.power_dbm(readings).astype(np.float32)
        surveyed, down = readings.owner < self._real, np.isnan(self._level)
        self._edge = float(np.nanquantile(self._level[surveyed], _EDGE_OF_RANGE))
        self._heard_by = Groups(np.where(surveyed & ~down, readings.row, inputs.gateways), inputs.gateways)
        up = self._real - np.bincount(readings.row[surveyed & down], minlength=inputs.gateways)
        self._hearing = self._heard_by.sizes / up
        # Where every gateway hears nearly every message, few readings go missing later either.
        self._lost = amounts.lost * np.sqrt(1 - self._hearing.mean())
        self._blur_db = np.zeros(len(readings), np.float32)
        unmapped = np.where(np.isnan(points[:, 0]), place, NO_PLACE)
        self._blur_db[real] = _blur_db(readings, self._level, unmapped)
        self._coins = rng.random(_COINS, np.float32)

        # Fading differs by channel and range by spreading factor, so only like messages are crossed.
        alike = [place, np.isnan(points[:, 0])]
        alike += [readings.channel[real] * bool(inputs.channels), readings.sf[real] * bool(inputs.sfs)]
        self._partners = Partners(np.unique(np.column_stack(alike), axis=0, return_inverse=True)[1], points)

    def vary(self, messages: NDArray[Any]) -> tuple[Readings, NDArray[Any]]:
        """A variation of each of `messages`, and the message whose label it should get."""
        amounts, inputs, rng, count = self._amounts, self._inputs, self._rng, len(messages)
        readings = self._readings
        if amounts == Augmentation():
            source, owner = self._receptions.members(messages)
            heard = readings.row[source], readings.rssi[source], readings.snr[source]
            return Readings(owner, *heard, readings.channel[messages], readings.sf[messages]), messages
        partners, real = messages.copy(), messages < self._real
        partners[real] = self._partners.draw(messages[real], rng)
        borrowed = rng.random(count, np.float32) * amounts.crossover / 2
        source, owner = self._cross(messages, partners, borrowed)

        down = np.full(count, -1)
        if inputs.down_rows:
            down = np.where(rng.random(count) < amounts.down, rng.choice(inputs.down_rows, count), -1)
        shielding = _MAX_SHIELDING_DB * rng.random(count, np.float32) * (rng.random(count) < amounts.shielded)
        source, change, kept = self._weakened(source, shielding[owner])
        kept &= rng.random(len(source), np.float32) >= self._lost * real[owner]
        kept &= readings.row[source] != down[owner]
        source, owner, change = source[kept], owner[kept], change[kept]

        change += self._blur_db[messages][owner] * rng.standard_normal(len(source), np.float32)
        change += amounts.offset * inputs.deviation_db * rng.standard_normal(count, np.float32)[owner]
        rssi, snr = self._level[source] + change, self._snr[source]
        known_snr, known_channel, known_sf = rng.random((3, count)) >= amounts.forgotten
        if inputs.snr_loss.any():
            snr = np.where(snr > SATURATED_SNR, snr, np.minimum(snr + change, SATURATED_SNR + 2))
            rssi += np.nan_to_num(snr_loss_db(snr))
            snr[~known_snr[owner]] = np.nan

        with_down = np.flatnonzero(down >= 0)
        at = np.searchsorted(owner, with_down)
        varied = Readings(
            np.insert(owner, at, with_down),
            np.insert(readings.row[source], at, down[with_down]),
            np.insert(rssi, at, np.nan),
            np.insert(snr, at, np.nan),
            readings.channel[messages] * known_channel,
            readings.sf[messages] * known_sf,
        )
        return varied, np.where(rng.random(count) < borrowed, partners, messages)

    def with_all_up(self) -> Readings:
        """The examples' readings, with a guess for each gateway that was down."""
        readings = self._readings
        source, change, kept = self._weakened(np.arange(len(readings.row)), np.zeros(len(readings.row)))
        rssi, snr = (readings.rssi[source] + change)[kept], readings.snr[source][kept]
        return replace(readings, owner=readings.owner[kept], row=readings.row[kept], rssi=rssi, snr=snr)

    def _weakened(
        self, source: NDArray[Any], loss_db: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
        """The readings to use for `source`, the dB to add to them, and whether they are then still heard.

        A gateway that was down might have heard anything, so it gets one of its other readings, much changed.
        Left as down, it would teach that a device is elsewhere whenever it is up.
        """
        rng, change = self._rng, -loss_db
        down = np.flatnonzero(np.isnan(self._level[source]))
        row = self._readings.row[source[down]]
        source[down] = self._heard_by.draw(row, rng)
        is_heard = rng.random(len(down)) < _HEARD_IF_UP * self._hearing[row]
        change[down] += np.where(is_heard, rng.normal(0, self._inputs.deviation_db, len(down)), -np.inf)
        return source, change, (change >= 0) | (self._level[source] + change > self._edge)

    def _cross(
        self, messages: NDArray[Any], partners: NDArray[Any], borrowed: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Readings and their new owners. Each gateway, heard or not, is as in the message or its partner."""
        source, member = self._receptions.members(np.column_stack([messages, partners]).ravel())
        owner = member >> 1
        first_coin = self._rng.integers(_COINS, size=len(messages), dtype=np.int32)
        coin = self._coins[(first_coin[owner] + self._readings.row[source]) & (_COINS - 1)]
        kept = (coin < borrowed[owner]) == (member & 1)
        return source[kept], owner[kept]


class Partners:
    """The messages from which one may borrow readings: those of its `kind`, at its spot or the next."""

    def __init__(self, kind: NDArray[Any], points: Points) -> None:
        spots, first, self._spot = np.unique(spaced_by_place(kind, points), True, True, axis=0)
        near = KDTree(spots).query(spots, range(1, _PARTNER_SPOTS + 1))[1]
        same = np.append(kind[first], -1)[near] == kind[first, None]
        self._near = np.where(same, near, near[:, :1])
        self._sent_from = Groups(self._spot, len(spots))

    def draw(self, messages: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        spot = self._near[self._spot[messages], rng.integers(_PARTNER_SPOTS, size=len(messages))]
        return self._sent_from.draw(spot, rng)


def _blur_db(readings: Readings, level: NDArray[Any], place: NDArray[np.int64]) -> NDArray[Any]:
    """Noise for each real message, at places that have fewer messages than others and no coordinates.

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
