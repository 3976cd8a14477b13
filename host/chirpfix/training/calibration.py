"""Confidence, radius and the limit of "unknown", from how a model fared on messages that it had not seen."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from chirpfix_core import kernel

COVERAGE = 0.9
_KNOTS = np.append(0, 2.0 ** np.arange(kernel.CURVE_KNOTS - 1))
_KNOWN = 0.98  # the share of held-out messages that must not be "unknown"
_MIN_MISFIT_LIMIT = 2 * kernel.MISFIT_UNIT
_MIN_DOUBT = 8


@dataclass(frozen=True)
class Calibration:
    """The kernel's curves. The defaults take the network at its word."""

    radius: NDArray[Any] = field(default_factory=lambda: (2 * _KNOTS).clip(0, 0x7FFF))
    confidence: NDArray[Any] = field(default_factory=lambda: (1000 - 1000 * _KNOTS / kernel.ONE).clip(0))
    misfit_limit: int = 0xFFFF


def calibrate(fixes: NDArray[np.int32], error_steps: NDArray[Any], right: NDArray[Any]) -> Calibration:
    """`error_steps` and `right` (1 or 0) are NaN where a message has no such label or answer."""
    heard = fixes[:, kernel.STATUS] != kernel.UNHEARD
    if not heard.any():
        return Calibration()
    fitted: dict[str, Any] = {}
    if (measured := ~np.isnan(error_steps)).any():
        fitted["radius"] = _radius_curve(fixes[measured, kernel.SPREAD], error_steps[measured])
    if (measured := ~np.isnan(right)).any():
        fitted["confidence"] = _confidence_curve(fixes[measured, kernel.DOUBT], right[measured])
    limit = np.quantile(fixes[heard, kernel.MISFIT], _KNOWN)
    return Calibration(**fitted, misfit_limit=int(np.clip(limit, _MIN_MISFIT_LIMIT, 0xFFFF)))


def _radius_curve(spread: NDArray[Any], error: NDArray[Any]) -> NDArray[Any]:
    """k (spread + c) ^ power: k gives the coverage, and the shape is that of the least pinball loss."""
    level = min(COVERAGE * (len(error) + 1) / len(error), 1)
    typical = max(np.mean(spread), np.mean(error), 1)
    curves = []
    for power, share in product((0.5, 0.75, 1, 1.25), (0.003, 0.03, 0.1, 0.3, 1, 3)):
        shape = (_KNOTS + share * typical) ** power
        curve = shape * np.quantile(error / np.interp(spread, _KNOTS, shape), level)
        excess = error - np.interp(spread, _KNOTS, curve)
        curves.append((np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean(), curve))
    # Two more steps cover the rounding of a cell onto the grid.
    return (np.ceil(min(curves, key=lambda scored: scored[0])[1]) + 2).clip(0, 0x7FFF)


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
