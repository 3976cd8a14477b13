"""Confidence, radius and the limit of "unknown", from how models fared on messages that they had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from chirpfix.core.messages import Messages
from chirpfix.model.model import Model
from chirpfix.training.scoring.scores import errors_m, places_right
from chirpfix_core import kernel

COVERAGE = 0.9
_MIN_COVERAGE = 0.94  # of a sample that must be covered by itself; a few blocks of ground say little
_KNOTS = np.append(0, 2.0 ** np.arange(kernel.CURVE_KNOTS - 1))
_KNOWN = 0.98  # the share of held-out messages that must not be "unknown"
_MIN_MISFIT_LIMIT = 2 * kernel.MISFIT_UNIT
_MIN_DOUBT = 8
_RESTING_RADII = (1.15, 3)
_MIN_RESTING_FIXES = 30


@dataclass(frozen=True)
class Calibration:
    """The defaults take the network at its word. The radius is `scale * (spread + offset_m) ** power`."""

    scale: float = 2
    offset_m: float = 0
    power: float = 1
    spreads_m: tuple[float, float] = (0, np.inf)  # the range that the curve was fitted on
    resting_radius: float = 1.5  # the factor on the radius of a device at rest
    confidence: NDArray[Any] = field(default_factory=lambda: (1000 - 1000 * _KNOTS / kernel.ONE).clip(0))
    misfit_limit: int = 0xFFFF

    def radius_m(self, spread_m: Any) -> Any:
        """Below the fitted range the radius stays level, and above it grows in proportion."""
        low, high = self.spreads_m
        beyond = np.maximum(spread_m / high, 1)
        return self.scale * (np.clip(spread_m, low, high) + self.offset_m) ** self.power * beyond

    def radius_steps(self, side_m: float) -> NDArray[Any]:
        """The kernel's curve, for a grid of this size. Two more steps cover the rounding onto the grid."""
        step_m = side_m / kernel.GRID
        return (np.ceil(self.radius_m(_KNOTS * step_m) / step_m) + 2).clip(0, 0x7FFF)


def observe(model: Model, held_out: Messages, weight: float = 1, must_cover: bool = False) -> pl.DataFrame:
    """What calibration needs to know of each fix, untracked and, where messages have times, tracked too.

    `weight` is that of the whole sample, however many messages it has. With `must_cover`, the radius has to
    hold for these fixes, however easy the other samples are.
    """
    step_m = model.lookup.millimetres(kernel.GRID) / kernel.GRID / 1000
    parts = []
    for track in (False, True)[: 1 + bool(held_out.table["time"].count())]:
        fixes = model.fixes(held_out, track=track)
        located = model.as_table(fixes, held_out)
        known_place = held_out.table["place"].is_in(list(model.card.places)).fill_null(False).to_numpy()
        columns = {
            "must_cover": np.full(len(fixes), must_cover),
            "weight": np.full(len(fixes), weight / max(len(fixes), 1)),
            "tracked": np.full(len(fixes), track),
            "resting": fixes[:, kernel.RESTING] / kernel.UNIT,
            "spread_m": fixes[:, kernel.SPREAD] * step_m,
            "doubt": fixes[:, kernel.DOUBT],
            "misfit": fixes[:, kernel.MISFIT],
            "error_m": errors_m(located, held_out.table) * kernel.UNIT / fixes[:, kernel.RIM].clip(1),
            "right": np.where(known_place, places_right(located, held_out.table), np.nan),
        }
        parts.append(
            pl.DataFrame(columns, nan_to_null=True).filter(fixes[:, kernel.STATUS] != kernel.UNHEARD)
        )
    return pl.concat(parts)


def calibrate(samples: Sequence[pl.DataFrame]) -> Calibration:
    """The samples come from `observe`."""
    if not (samples := [sample for sample in samples if len(sample)]):
        return Calibration()
    fixes = pl.concat(samples)
    single, measured = fixes.filter(~pl.col("tracked")), fixes.drop_nulls("error_m")
    fitted: dict[str, Any] = {}
    if len(measured):
        fitted |= _radius_curve(measured.filter(~pl.col("tracked")))
        if len(resting := measured.filter(pl.col("resting") > 0.5)) >= _MIN_RESTING_FIXES:
            fitted["resting_radius"] = _resting_radius(resting, Calibration(**fitted))
    if len(placed := fixes.drop_nulls("right")):
        fitted["confidence"] = _confidence_curve(placed["doubt"].to_numpy(), placed["right"].to_numpy())
    limit = _quantile(single["misfit"].to_numpy(), single["weight"].to_numpy(), _KNOWN)
    return Calibration(**fitted, misfit_limit=int(np.clip(limit, _MIN_MISFIT_LIMIT, 0xFFFF)))


def _quantile(values: NDArray[Any], weights: NDArray[Any], level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def _covering(needed: NDArray[Any], fixes: pl.DataFrame) -> float:
    """The least value that reaches what is `needed` for enough of the fixes."""
    pooled = _quantile(needed, fixes["weight"].to_numpy(), min(COVERAGE * (len(needed) + 1) / len(needed), 1))
    hard = needed[fixes["must_cover"].to_numpy()]
    return max(pooled, float(np.quantile(hard, _MIN_COVERAGE))) if len(hard) else pooled


def _radius_curve(fixes: pl.DataFrame) -> dict[str, Any]:
    """The scale gives the coverage, and the shape is the one with the least pinball loss."""
    spread, error, weight = fixes.select("spread_m", "error_m", "weight").to_numpy().T
    typical = max(float(spread.mean()), float(error.mean()), 1e-3)
    low, high = np.quantile(spread, (0.02, 0.98)).clip(1e-3).tolist()
    curves = []
    for power, share in product((0.5, 0.75, 1, 1.25, 1.5, 2), (0.003, 0.03, 0.1, 0.3, 1, 3)):
        curve: dict[str, Any] = {"offset_m": share * typical, "power": power, "spreads_m": (low, high)}
        shape = Calibration(1, **curve).radius_m(spread)
        scale = _covering(error / shape, fixes)
        # In ratios, so that the few errors of kilometres do not decide the radius for those of metres.
        excess = np.log((error + typical / 100) / (scale * shape + typical / 100))
        loss = weight @ np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess)
        curves.append((loss, curve | {"scale": scale}))
    return min(curves, key=lambda scored: scored[0])[1]


def _resting_radius(fixes: pl.DataFrame, calibration: Calibration) -> float:
    """The least factor that covers these fixes. Where their errors do not average out, it is large."""
    resting, spread, error = fixes.select("resting", "spread_m", "error_m").to_numpy().T
    needed = 1 + (error / calibration.radius_m(spread).clip(1e-9) - 1) / resting
    return float(np.clip(_covering(needed, fixes), *_RESTING_RADII))


def _confidence_curve(doubt: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """Platt's scaling of the log-odds, with soft targets so that a flawless test yields no certainty."""

    def log_odds(values: NDArray[Any]) -> NDArray[Any]:
        return np.log((kernel.ONE - values).clip(kernel.ONE / 100) / (values + _MIN_DOUBT))

    odds, hits = log_odds(doubt), right.sum()
    target = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))

    def loss(line: NDArray[np.float64]) -> float:
        logit = line[0] * odds + line[1]
        # The last term holds the line near the network's own odds where there is little to go by.
        return float((np.logaddexp(0, logit) - target * logit).sum() + (line[0] - 1) ** 2 + line[1] ** 2 / 2)

    slope, intercept = minimize(loss, (1, 0), bounds=((0, None), (None, None))).x
    return (1000 * expit(slope * log_odds(_KNOTS) + intercept)).round().clip(1, 999)
