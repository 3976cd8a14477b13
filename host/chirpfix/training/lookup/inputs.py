"""What the network sees of a message, chosen from the survey."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.signal import snr_loss_db
from chirpfix.model.readings import Readings
from chirpfix.training.recipe import Recipe, Term
from chirpfix_core import kernel
from chirpfix_core.fingerprint import NO_SNR

_MEASURES = {
    "presence": kernel.PRESENCE,
    "level": kernel.LEVEL,
    "lag": kernel.LAG,
    "rssi": kernel.RSSI,
    "snr": kernel.SNR,
}
_MIN_PER_CONTEXT = 20  # messages; with fewer, a channel or spreading factor would be learnt by heart
_MAX_SCANNED = 64  # more than a phone hears in a busy building
_MAX_CHANNELS = 16  # as many as the largest gateways have
# A gateway that hears less of the survey than this says little by its silence, so being down changes little.
_MISSED_WHEN_DOWN = 0.1
_MIN_DEVIATION_DB = 3.0  # so that a survey of one spot does not magnify its noise


@dataclass(frozen=True)
class FittedTerm:
    measure: int
    falling: bool
    knot: int
    by_channel: bool
    optional: bool
    scale: float  # from the kernel's whole numbers to the network's inputs


@dataclass(frozen=True)
class Inputs:
    gateways: int
    max_heard: int
    terms: list[FittedTerm]
    channels: list[int]
    sfs: list[int]
    down_rows: list[int]
    snr_loss: NDArray[np.uint8]  # dB by which signal power lies below RSSI, for each SNR code
    deviation_db: float

    @property
    def contexts(self) -> list[int]:
        return self.channels + self.sfs + [kernel.DOWN_KEY + row for row in self.down_rows]

    @property
    def term_rows(self) -> list[int]:
        """A term by channel has a row for each, and one for any other channel."""
        return [1 + len(self.channels) * term.by_channel for term in self.terms]

    @property
    def width(self) -> int:
        return self.gateways * sum(self.term_rows) + len(self.contexts)

    @property
    def names(self) -> list[str]:
        used = {"snr": self.snr_loss.any(), "channel": self.channels, "sf": self.sfs}
        return ["rssi", *(name for name, is_used in used.items() if is_used)]

    def per_input(self, per_term: Any, per_context: float) -> NDArray[np.float64]:
        per_gateway = np.repeat(per_term, self.term_rows)
        return np.append(np.tile(per_gateway, self.gateways), np.full(len(self.contexts), float(per_context)))

    def within(self, width: float) -> "Inputs":
        """Without the optional terms, last first, that make the network's input wider than this."""
        inputs = self
        for term in reversed(self.terms):
            if term.optional and inputs.width > width and len(inputs.terms) > 1:
                inputs = replace(inputs, terms=[other for other in inputs.terms if other is not term])
        return inputs

    def power_dbm(self, readings: Readings) -> NDArray[Any]:
        """Signal power, unrounded; NaN for a gateway that is down."""
        return readings.rssi - np.nan_to_num(snr_loss_db(readings.snr)) * self.snr_loss.any()

    def levels(self, readings: Readings) -> NDArray[np.int32]:
        """Signal power as the kernel's `select_readings` has it; 0 for a gateway that is down."""
        rssi, snr = readings.whole_db()
        strength = rssi - kernel.DOWN_RSSI
        return np.where(strength > 0, np.maximum(strength - self.snr_loss[snr - NO_SNR], 1), 0)


def choose_inputs(
    readings: Readings, is_access_point: NDArray[np.bool_], max_heard: int, recipe: Recipe
) -> Inputs:
    """`is_access_point` has an item for each row. `max_heard` is for gateways, and a scan adds to it."""
    gateways, heard = len(is_access_point), ~np.isnan(readings.rssi)
    scanned = is_access_point[readings.row[heard]]
    # Any access point is louder than any gateway, so a scan must not take the gateways' slots.
    max_heard += min(int(np.bincount(readings.owner[heard][scanned]).max(initial=0)), _MAX_SCANNED)
    has_snr = ~np.isnan(readings.snr[heard])
    # SNR that only a few receptions carry would split each gateway's levels in two.
    with_snr = 2 * has_snr.sum() > (~scanned).sum() and np.ptp(readings.snr[heard][has_snr]) > 0
    snr_loss = np.append(0, snr_loss_db(np.arange(1, 64) + NO_SNR)).round().astype(np.uint8) * with_snr
    inputs = Inputs(gateways, max_heard, [], [], [], [], snr_loss, 0)
    if recipe.contexts:
        hearing = np.bincount(readings.row[heard][~scanned], minlength=gateways) / len(readings)
        inputs = replace(
            inputs,
            # An input per channel would be spent on each access point too.
            channels=[] if scanned.any() else _common_values(readings.channel)[:_MAX_CHANNELS],
            sfs=_common_values(readings.sf),
            down_rows=np.flatnonzero(hearing >= _MISSED_WHEN_DOWN).tolist() if gateways > 1 else [],
        )

    rssi, snr = (values[heard] for values in readings.whole_db())
    level, owner = inputs.levels(readings)[heard], readings.owner[heard]
    strongest = np.zeros(len(readings), level.dtype)
    np.maximum.at(strongest, owner, level)
    measures = {"level": level, "lag": strongest[owner] - level, "rssi": rssi - kernel.DOWN_RSSI}
    measures |= {"presence": np.ones(1)} | ({"snr": snr[has_snr] - NO_SNR} if with_snr else {})
    terms = [
        _fit_term(term, measures[term.measure], recipe)
        for term in recipe.terms
        if term.measure in measures and (inputs.channels or not term.by_channel)
    ]
    deviation_db = float((level[scanned] if scanned.any() else level).std())
    return replace(inputs, terms=terms, deviation_db=max(deviation_db, _MIN_DEVIATION_DB))


def _common_values(values: NDArray[Any]) -> list[int]:
    """The values worth an input each, most common first; none if the survey does not vary."""
    distinct, counts = np.unique(values[(values > 0) & (values < kernel.DOWN_KEY)], return_counts=True)
    common = [int(distinct[i]) for i in np.argsort(-counts, kind="stable") if counts[i] >= _MIN_PER_CONTEXT]
    return common if len(common) > 1 else []


def _fit_term(term: Term, values: NDArray[Any], recipe: Recipe) -> FittedTerm:
    falling = term.side == "below"
    if term.measure == "presence":
        return FittedTerm(kernel.PRESENCE, False, 0, term.by_channel, term.optional, 1.0)
    # One step outside the values, so that even the last of them differs from "not heard".
    knot = max(int(np.quantile(values, term.quantile)) + (1 if falling else -1), 0)
    unit = np.ptp(values) + 1 if recipe.scale == "range" else max(values.std(), _MIN_DEVIATION_DB)
    return FittedTerm(_MEASURES[term.measure], falling, knot, term.by_channel, term.optional, 1 / float(unit))
