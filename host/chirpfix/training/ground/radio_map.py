"""What each gateway hears from anywhere: path loss, plus a Gaussian process for what that leaves over."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from chirpfix.core.geometry import Points
from chirpfix.training.ground.path_loss import Matrix, fit_path_loss
from chirpfix.training.ground.spots import Spots

_WIDE_SHADOWING = 1 / 3  # of the survey's width; the fine kind changes from one spot to the next
_SHARED = 0.7  # of the residuals' variance: what neighbouring spots have in common
_MIN_NUGGET = 0.1  # of that variance: what no neighbouring spot can tell
_HEARING_NOISE = 0.3  # the variance of one message being heard or not, in units of `_scale`
_FAINTEST = 0.02  # the quantile of the survey's levels that marks the edge of range
_CHANCE_LIMITS = (1e-4, 0.995)  # no gateway is sure to hear a message, or to miss it


@dataclass(frozen=True)
class Prediction:
    level: Matrix  # (points, gateways), where it is heard
    chance: Matrix  # of being heard
    deviation_db: NDArray[np.float64]  # per point: how far off its levels may be


class RadioMap:
    """Fitted to the message, gateway and level of each reception, which is NaN where the gateway was down.

    `known` holds gateways' positions.
    """

    def __init__(
        self, spots: Spots, message: NDArray[Any], gateway: NDArray[Any], level: NDArray[Any], known: Points
    ) -> None:
        self.spots = spots
        shape = len(spots), len(known)
        link = spots.of_message[message] * len(known) + gateway
        down = np.isnan(level)
        sent = spots.messages[:, None] - np.bincount(link[down], minlength=np.prod(shape)).reshape(shape)
        link, level = link[~down], level[~down]
        count = np.bincount(link, minlength=np.prod(shape)).reshape(shape)
        mean = np.bincount(link, level, np.prod(shape)).reshape(shape) / count.clip(1)
        share = count / sent.clip(1)
        self.faintest = float(np.quantile(level, _FAINTEST))
        repeats = len(level) - np.count_nonzero(count)
        self.scatter_db = float(np.sqrt(((level - mean.ravel()[link]) ** 2).sum() / max(repeats, 1)))

        self._path_loss = fit_path_loss(spots, mean, share, sent > 0, self.faintest, known)
        usual_level, usual_chance = self._trend(spots.points)
        self._levels = _Process(spots, mean - usual_level, count, self.scatter_db**2)
        surprise = (share - usual_chance) / _scale(usual_chance)
        self._chances = _Process(spots, surprise, sent, _HEARING_NOISE)

    def predict(self, points: Points, floor: NDArray[np.int64]) -> Prediction:
        level, chance = self._trend(points)
        distance = cdist(points, self.spots.points).astype(np.float32)
        same_floor = floor[:, None] == self.spots.floor
        covariance = self._levels.covariance(distance, same_floor)
        level = level + covariance @ self._levels.weights
        chance = chance + _scale(chance) * (
            self._chances.covariance(distance, same_floor) @ self._chances.weights
        )
        deviation = np.sqrt(self._levels.variance(covariance))
        return Prediction(level.clip(self.faintest), chance.clip(*_CHANCE_LIMITS), deviation)

    def _trend(self, points: Points) -> tuple[Matrix, Matrix]:
        level, chance = self._path_loss.at(points)
        return level.clip(self.faintest), chance


def _scale(chance: Matrix) -> Matrix:
    """Shadowing changes a chance most where it is about even."""
    return np.sqrt(chance * (1 - chance) + 0.1 * np.sqrt(chance) + 1e-6)


class _Process:
    """One Gaussian process for each column of `residuals`, which are means of `counts` noisy values.

    They share a covariance, which is a sum of two exponentials. Spots on different floors have half of it.
    """

    def __init__(self, spots: Spots, residuals: Matrix, counts: NDArray[Any], noise: float) -> None:
        self._scales_m = float(np.median(spots.spacing_m)), _WIDE_SHADOWING * spots.width_m
        seen = counts > 0
        spread = float((residuals[seen] ** 2).mean() + np.finfo(np.float32).eps)
        self._shared = _SHARED * spread
        self._nugget = max(spread - self._shared - noise * (1 / counts[seen]).mean(), _MIN_NUGGET * spread)
        covariance = self.covariance(cdist(spots.points, spots.points), spots.floor[:, None] == spots.floor)

        self.weights = np.zeros(residuals.shape, np.float32)
        # Columns that were seen alike share one factorisation.
        patterns, pattern = np.unique(counts, axis=1, return_inverse=True)
        for number, count in enumerate(patterns.T):
            if len(rows := np.flatnonzero(count)):
                noisy = covariance[np.ix_(rows, rows)] + np.diag(self._nugget + noise / count[rows])
                block = np.ix_(rows, pattern == number)
                self.weights[block] = cho_solve(cho_factor(noisy), residuals[block])
        noisy = covariance + np.diag(self._nugget + noise / spots.messages)
        self._precision = np.linalg.inv(noisy).astype(np.float32)

    def covariance(self, distance: NDArray[Any], same_floor: NDArray[np.bool_]) -> NDArray[Any]:
        total: Any = sum(np.exp(distance / -scale) for scale in self._scales_m) * (self._shared / 2)
        return np.where(same_floor, total, total / 2)

    def variance(self, covariance: NDArray[np.float32]) -> NDArray[np.float64]:
        explained = ((covariance @ self._precision) * covariance).sum(axis=1)
        return (self._shared - explained).clip(0) + self._nugget
