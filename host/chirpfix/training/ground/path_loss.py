"""How each gateway's level, and its chance of hearing, fall with the logarithm of distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import expit

from chirpfix.core.geometry import Points
from chirpfix.training.ground.spots import Spots

Matrix = NDArray[np.float64]

_HEIGHT = 0.04  # of the survey's width: no device gets closer to a gateway than this
_UNHEARD_DB = 6  # how far below the faintest levels a lost message counts when placing a gateway
_PRIOR_SPOTS = 3.0  # the weight of what all gateways have in common, beside a gateway's own spots
_NEWTON_STEPS = 12  # more than a logistic line needs
# Where a gateway may be, in widths from the survey's middle: up to 1.5, in steps that are finest there.
_CANDIDATES = np.sinh(np.linspace(-2.2, 2.2, 25)) / 3


@dataclass(frozen=True)
class PathLoss:
    """The lines are (gateways, 2): an intercept, and a slope against the logarithm of distance."""

    gateway_points: Points
    width_m: float
    level_lines: Matrix  # of the messages that a gateway heard
    hearing_lines: Matrix  # log-odds

    def at(self, points: Points) -> tuple[Matrix, Matrix]:
        """The level and the chance of being heard, as (points, gateways)."""
        distance = _log_distance(points, self.gateway_points, self.width_m)
        level, odds = (
            lines[:, 0] + lines[:, 1] * distance for lines in (self.level_lines, self.hearing_lines)
        )
        return level, expit(odds)


def fit_path_loss(
    spots: Spots, level: Matrix, heard: Matrix, up: NDArray[np.bool_], faintest: float, known: Points
) -> PathLoss:
    """`level`, the share `heard` and `up` are (spots, gateways). `known` holds positions, or NaN."""
    points = known.copy()
    unknown = np.isnan(known[:, 0])
    loudness = heard * (level - faintest + _UNHEARD_DB)
    loudness = np.where(up, loudness, loudness.sum(axis=0) / up.sum(axis=0).clip(1))
    points[unknown] = _likeliest_positions(spots, loudness[:, unknown])
    distance = _log_distance(spots.points, points, spots.width_m)
    level_lines = _fit_lines(distance, level, np.sqrt(heard), logistic=False)
    hearing_lines = _fit_lines(distance, heard, up.astype(float), logistic=True)
    return PathLoss(points, spots.width_m, level_lines, hearing_lines)


def _log_distance(points: Points, gateways: Points, width_m: float) -> Matrix:
    return np.log(cdist(points, gateways, "sqeuclidean") / (width_m / 4) ** 2 + (4 * _HEIGHT) ** 2) / 2


def _likeliest_positions(spots: Spots, loudness: Matrix) -> Points:
    """For each gateway, the spot or grid point from which its loudness falls most clearly."""
    grid = np.stack(np.meshgrid(_CANDIDATES, _CANDIDATES), axis=-1).reshape(-1, 2) * spots.width_m
    candidates = np.vstack([spots.points, grid + (spots.points.min(axis=0) + spots.points.max(axis=0)) / 2])
    distance = _log_distance(candidates, spots.points, spots.width_m)
    distance -= distance.mean(axis=1, keepdims=True)
    correlation = distance @ loudness / np.sqrt((distance**2).sum(axis=1, keepdims=True) + 1e-9)
    return candidates[correlation.argmin(axis=0)]


def _fit_lines(x: Matrix, y: Matrix, weights: Matrix, logistic: bool) -> Matrix:
    """A line for each column, drawn towards the one that fits all columns together."""
    pooled = _regress(x.reshape(-1, 1), y.reshape(-1, 1), weights.reshape(-1, 1), logistic, np.zeros(2), 1e-3)
    lines = _regress(x, y, weights, logistic, pooled[0], _PRIOR_SPOTS * (0.1 if logistic else 0.2))
    lines[:, 1] = lines[:, 1].clip(max=0)
    return lines


def _regress(x: Matrix, y: Matrix, weights: Matrix, logistic: bool, prior: Any, ridge: float) -> Matrix:
    lines = np.tile(prior, (x.shape[1], 1))
    for _ in range(_NEWTON_STEPS if logistic else 1):
        fitted, curvature = lines[:, 0] + lines[:, 1] * x, weights
        if logistic:
            fitted = expit(fitted)
            curvature = weights * (fitted * (1 - fitted)).clip(1e-3)
        errors = weights * (y - fitted)
        gradient = np.column_stack([errors.sum(axis=0), (errors * x).sum(axis=0)]) + ridge * (prior - lines)
        moments = np.column_stack([(curvature * x**power).sum(axis=0) for power in (0, 1, 1, 2)])
        step = np.linalg.solve(moments.reshape(-1, 2, 2) + ridge * np.eye(2), gradient[..., None])[..., 0]
        lines = lines + (step / (np.abs(step).max(axis=1, keepdims=True) / 2).clip(1) if logistic else step)
    return lines
