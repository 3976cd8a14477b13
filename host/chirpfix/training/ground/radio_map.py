"""What each gateway hears from anywhere: path loss, plus a Gaussian process for what that leaves over."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

from chirpfix.core.geometry import Points
from chirpfix.training.ground.path_loss import Matrix, fit_path_loss
from chirpfix.training.ground.spots import Spots

_SCALES = 4
_MIN_NUGGET = 0.1  # of the residuals' variance: what no neighbouring spot can tell
_HEARING_NOISE = 0.3  # the variance of one message being heard or not, in units of `_scale`
_MAX_AVERAGED = 0.75
_CHANCE_LIMITS = (1e-4, 0.995)


@dataclass(frozen=True)
class Prediction:
    level: Matrix  # (points, gateways), where it is heard
    chance: Matrix  # of being heard
    deviation_db: NDArray[np.float64]  # per point: how far off its levels may be


class RadioMap:
    """Fitted to the message, gateway and level of each reception. `known` holds gateways' positions."""

    def __init__(
        self, spots: Spots, message: NDArray[Any], gateway: NDArray[Any], level: NDArray[Any], known: Points
    ) -> None:
        self.spots = spots
        shape = len(spots), len(known)
        link = spots.of_message[message] * len(known) + gateway
        count = np.bincount(link, minlength=np.prod(shape)).reshape(shape)
        mean = np.bincount(link, level, np.prod(shape)).reshape(shape) / count.clip(1)
        share = count / spots.messages[:, None]
        self.faintest = float(np.quantile(level, 0.02))
        repeats = len(level) - np.count_nonzero(count)
        self.scatter_db = float(np.sqrt(((level - mean.ravel()[link]) ** 2).sum() / max(repeats, 1)))

        self._path_loss = fit_path_loss(spots, mean, share, self.faintest, known)
        usual_level, usual_chance = self._trend(spots.points)
        self._levels = _Process(spots, mean - usual_level, count, self.scatter_db**2)
        sent = np.broadcast_to(spots.messages[:, None], shape)
        surprise = (share - usual_chance) / _scale(usual_chance)
        self._chances = _Process(spots, surprise, sent, _HEARING_NOISE)

    @property
    def moving_error(self) -> float:
        """The part of the map's error that remains on a walk, where fading averages out."""
        return float(np.sqrt(1 - min(self._levels.nugget_share, _MAX_AVERAGED) ** 2))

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

    They share a covariance, which is a sum of exponentials fitted to the products of the residuals.
    """

    def __init__(self, spots: Spots, residuals: Matrix, counts: NDArray[Any], noise: float) -> None:
        spacing = float(np.median(spots.spacing_m))
        self._scales_m = np.geomspace(spacing, max(spots.width_m / 3, spacing), _SCALES).astype(np.float32)
        distance = cdist(spots.points, spots.points).astype(np.float32)
        same_floor = spots.floor[:, None] == spots.floor
        seen = counts > 0
        residuals = residuals * seen
        self._amplitudes = self._fit_amplitudes(distance, same_floor, residuals, seen)
        spread = float((residuals[seen] ** 2).mean()) + 1e-6
        unexplained = spread - self._amplitudes.sum() - noise * (1 / counts[seen]).mean()
        self._nugget = max(unexplained, _MIN_NUGGET * spread)
        self.nugget_share = float(self._nugget / (self._nugget + self._amplitudes.sum()))
        covariance = self.covariance(distance, same_floor).astype(float)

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

    def covariance(self, distance: NDArray[np.float32], same_floor: NDArray[np.bool_]) -> NDArray[np.float32]:
        total = np.zeros_like(distance)
        for scale, (anywhere, on_floor) in zip(
            self._scales_m, self._amplitudes.astype(np.float32), strict=True
        ):
            if anywhere or on_floor:
                total += np.exp(distance / -scale) * (
                    anywhere + on_floor * same_floor if on_floor else anywhere
                )
        return total

    def variance(self, covariance: NDArray[np.float32]) -> NDArray[np.float64]:
        explained = ((covariance @ self._precision) * covariance).sum(axis=1)
        return (self._amplitudes.sum() - explained).clip(0) + self._nugget

    def _fit_amplitudes(
        self,
        distance: NDArray[Any],
        same_floor: NDArray[np.bool_],
        residuals: Matrix,
        seen: NDArray[np.bool_],
    ) -> Matrix:
        """For each scale, the variance that all floors share and the variance within a floor."""
        pairs = np.triu_indices(len(distance), 1)
        products, shared = (residuals @ residuals.T)[pairs], (seen @ seen.T.astype(float))[pairs]
        shapes = np.exp(distance[pairs][:, None] / -self._scales_m).astype(float)
        basis = np.stack([shapes, shapes * (same_floor[pairs] & ~same_floor.all())[:, None]], axis=-1)
        basis = basis.reshape(len(shapes), 2 * _SCALES)
        # Near pairs are few, and matter most.
        nearness = 1 / (1 + distance[pairs] / self._scales_m[0]) ** 2
        normal = basis.T @ (basis * (shared * nearness)[:, None])
        root = np.linalg.cholesky(normal + np.eye(2 * _SCALES) * (1e-6 * normal.trace() + 1e-9))
        return nnls(root.T, np.linalg.solve(root, basis.T @ (products * nearness)))[0].reshape(_SCALES, 2)
