"""What `Locator` and its peers share as scikit-learn estimators: their X and y, and their score."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import check_metres

_MAX_TYPICAL_DBM = -10


def neg_mean_error_m(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """A scikit-learn scorer in metres. A regressor's own `score` is R², which is not a distance.

    Args:
        estimator: Any fitted estimator that predicts x and y in metres.
        X: Its input.
        y: The true positions, as from `chirpfix.metres`.

    Returns:
        The mean distance from the predictions to `y`, negated so that more is better.

    Example:
        >>> -cross_val_score(forest, X, y, scoring=chirpfix.neg_mean_error_m).mean()
    """
    return -float(np.linalg.norm(estimator.predict(X) - np.asarray(y), axis=1).mean())


class RssiEstimator(BaseEstimator):  # type: ignore[misc]
    """X is (messages, gateways) in dBm; NaN, -200, 0 or 100 for not heard. y is labels, or x, y in metres."""

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Accuracy for labels. For positions, the mean error in metres, negated so that more is better."""
        if hasattr(self, "classes_"):
            return float(np.mean(self.predict(X) == np.ravel(y)))
        return neg_mean_error_m(self, X, y)

    def _survey(self, X: Any, y: ArrayLike) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """X checked, and y as metres or as indices into `classes_`."""
        rssi, labels = np.asarray(X, float), np.asarray(y)
        if rssi.ndim != 2 or labels.shape not in ((len(rssi),), (len(rssi), 1), (len(rssi), 2)):
            raise ChirpfixError(
                "X must be (messages, gateways), and y (messages,) or (messages, 2), "
                f"not {rssi.shape} and {labels.shape}."
            )
        if not ((rssi > -200) & (rssi < _MAX_TYPICAL_DBM)).any():
            raise ChirpfixError("X must hold RSSI in dBm, which is negative. Do not scale it first.")
        self.n_features_in_ = rssi.shape[1]
        self._headings = list(X.columns) if hasattr(X, "columns") else None
        self.__dict__.pop("classes_", None)
        if labels.shape[1:] == (2,):
            check_metres(labels := labels.astype(float))
        else:
            self.classes_, labels = np.unique(labels.ravel(), return_inverse=True)
        return rssi, labels

    def _queries(self, X: Any) -> NDArray[np.float64]:
        """scikit-learn's own check takes many times as long as locating a message."""
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError("Call fit before predict.")
        if self._headings and hasattr(X, "columns") and list(X.columns) != self._headings:
            raise ChirpfixError("X has other columns, or another order of them, than in fit.")
        rssi = np.ascontiguousarray(X, float)
        if rssi.ndim != 2 or rssi.shape[1] != self.n_features_in_:
            raise ChirpfixError(f"X must be (messages, {self.n_features_in_}) as in fit, not {rssi.shape}.")
        return rssi

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        if hasattr(self, "classes_"):
            tags.estimator_type = "classifier"
        return tags
