"""Confidence, radius and the limit of "unknown", from how models fared on messages that they had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from chirpfix.core.messages import Messages
from chirpfix.model.model import Model
from chirpfix.training.scoring.scores import errors_m, places_right, spot_weights
from chirpfix_core import kernel

_COVERAGE = 0.93  # of the spots of old and new ground together, so that new ground gets about 90%
# The shapes of the radius's curve that are tried on open ground: an offset in typical errors, and a power.
_SHAPES = list(product(np.geomspace(0.01, 10, 7), (0.75, 1, 1.5)))
# However sure a model is of a named point, the thing may lie anywhere around that point.
_NAMED_POINT_SHAPES = [(1, 1)]
_KNOWN = 0.98  # the share of held-out messages that must not be "unknown"
_MIN_MISFIT_LIMIT = 2 * kernel.MISFIT_UNIT  # twice the usual misfit
_RESTING_RADII = (1, 3)  # the range of that factor; a few resting devices cannot justify a narrower radius
_WALKING_RADIUS = 0.42  # on open ground, where the errors of a walk's quick messages partly average out
_KNOTS = np.append(0, 2.0 ** np.arange(kernel.CURVE_KNOTS - 1))


@dataclass(frozen=True)
class Calibration:
    """The defaults take the network at its word."""

    scale: float = 2
    offset_m: float = 0
    power: float = 1
    resting_radius: float = 1  # the factor on the radius of a device at rest
    walking_radius: float = 1  # and of one that sends twice a second or faster
    confidence: NDArray[Any] = field(default_factory=lambda: (1000 - 1000 * _KNOTS / kernel.ONE).clip(0))
    misfit_limit: int = 0xFFFF

    def radius_m(self, spread_m: Any) -> Any:
        return self.scale * (spread_m + self.offset_m) ** self.power

    def radius_steps(self, side_m: float) -> NDArray[Any]:
        """The kernel's curve, for a grid of this size. Two more steps cover the rounding onto the grid."""
        step_m = side_m / kernel.GRID
        return (np.ceil(self.radius_m(_KNOTS * step_m) / step_m) + 2).clip(0, kernel.GRID)


def observe(model: Model, held_out: Messages, survey: Messages, weight: float = 1) -> pl.DataFrame:
    """What calibration needs to know of each fix, untracked and, where messages have times, tracked too.

    `weight` is that of the whole sample, however many messages it has.
    """
    step_m = model.lookup.millimetres(kernel.GRID) / kernel.GRID / 1000
    known_place = held_out.table["place"].is_in(list(model.card.places)).fill_null(False).to_numpy()
    weights, parts = spot_weights(held_out.table, survey.table), []
    for track in (False, True)[: 1 + bool(held_out.table["time"].count())]:
        fixes = model.fixes(held_out, track=track)
        located = model.as_table(fixes, held_out)
        columns = {
            "weight": weight * weights / weights.sum(),
            "tracked": np.full(len(fixes), track),
            "resting": fixes[:, kernel.RESTING] / kernel.UNIT,
            "spread_m": fixes[:, kernel.SPREAD] * step_m,
            "doubt": fixes[:, kernel.DOUBT],
            "misfit": fixes[:, kernel.MISFIT],
            # As it would be away from the rim, where the kernel does not widen the radius.
            "error_m": errors_m(located, held_out.table) * kernel.UNIT / fixes[:, kernel.RIM].clip(1),
            "right": np.where(known_place, places_right(located, held_out.table), np.nan),
        }
        parts.append(
            pl.DataFrame(columns, nan_to_null=True).filter(fixes[:, kernel.STATUS] != kernel.UNHEARD)
        )
    return pl.concat(parts)


def calibrate(samples: Sequence[pl.DataFrame], open_ground: bool) -> Calibration:
    """The samples come from `observe`."""
    if not (samples := [sample for sample in samples if len(sample)]):
        return Calibration()
    fixes, calibration = pl.concat(samples), Calibration()
    if len(measured := fixes.drop_nulls("error_m")):
        shapes = _SHAPES if open_ground else _NAMED_POINT_SHAPES
        calibration = _radius_curve(measured.filter(~pl.col("tracked")), shapes)
        if open_ground:
            calibration = replace(calibration, walking_radius=_WALKING_RADIUS)
        if len(resting := measured.filter(2 * pl.col("resting") > 1)):
            calibration = replace(calibration, resting_radius=_resting_radius(resting, calibration))
    if len(placed := fixes.drop_nulls("right")):
        confidence = _confidence_curve(placed["doubt"].to_numpy(), placed["right"].to_numpy())
        calibration = replace(calibration, confidence=confidence)
    limit = np.quantile(fixes.filter(~pl.col("tracked"))["misfit"].to_numpy(), _KNOWN)
    return replace(calibration, misfit_limit=int(np.clip(limit, _MIN_MISFIT_LIMIT, 0xFFFF)))


def _covering(needed: NDArray[Any], fixes: pl.DataFrame) -> float:
    """The least value that reaches what is `needed` at enough of the spots."""
    return float(np.quantile(needed, _COVERAGE, weights=fixes["weight"].to_numpy(), method="inverted_cdf"))


def _radius_curve(fixes: pl.DataFrame, shapes: Sequence[tuple[float, float]]) -> Calibration:
    """The scale gives the coverage, and the shape is the one whose radii are smallest, in ratios."""
    spreads = fixes["spread_m"].to_numpy()
    typical_m = float(max(spreads.mean(), fixes["error_m"].to_numpy().mean())) or 1
    curves = [Calibration(1, offset * typical_m, power) for offset, power in shapes]
    curves = [replace(curve, scale=_covering(_shortfall(fixes, curve), fixes)) for curve in curves]
    return min(curves, key=lambda curve: float(np.log1p(curve.radius_m(spreads) / typical_m).mean()))


def _resting_radius(fixes: pl.DataFrame, curve: Calibration) -> float:
    """The least factor that covers these fixes. Where their errors do not average out, it is large."""
    needed = 1 + (_shortfall(fixes, curve) - 1) / fixes["resting"].to_numpy()
    return float(np.clip(_covering(needed, fixes), *_RESTING_RADII))


def _shortfall(fixes: pl.DataFrame, curve: Calibration) -> Any:
    """Each error, in radii."""
    return fixes["error_m"].to_numpy() / (curve.radius_m(fixes["spread_m"].to_numpy()) + np.finfo(float).eps)


def _confidence_curve(doubt: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """Platt's scaling of the log-odds, with soft targets so that a flawless test yields no certainty."""

    def log_odds(values: NDArray[Any]) -> NDArray[Any]:
        least = kernel.ONE * np.exp(-kernel.COSTS / kernel.PER_NAT)  # the kernel drops smaller shares
        return np.log((kernel.ONE - values).clip(least) / (values + least))

    odds, hits = log_odds(doubt), right.sum()
    target = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))

    def loss(line: NDArray[np.float64]) -> float:
        logit = line[0] * odds + line[1]
        # The last term holds the line near the network's own odds where there is little to go by.
        return float((np.logaddexp(0, logit) - target * logit).sum() + (line[0] - 1) ** 2 + line[1] ** 2 / 2)

    slope, intercept = minimize(loss, (1, 0), bounds=((0, None), (None, None))).x
    return (1000 * expit(slope * log_odds(_KNOTS) + intercept)).round().clip(1, 999)
