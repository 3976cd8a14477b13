"""A random forest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from chirpfix.core.messages import Messages
from chirpfix.peers.base import Matrix, Peer

_MAX_BYTES = 2 * 1024**3  # every node holds a number for every class, which adds up with many places


class RandomForest(Peer):
    """Fully grown trees. X may have further columns after the gateways', as from `all_measures`."""

    _heard_below = np.inf  # those columns are positive, and a tree sets any other marker apart by itself

    def __init__(self, trees: int = 100, seed: int = 0) -> None:
        self.trees = trees
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        levels, targets = self._learn(X, y)
        if hasattr(self, "classes_"):
            leaves = _MAX_BYTES // (self.trees * 2 * 8 * len(self.classes_))
            forest = RandomForestClassifier(max_leaf_nodes=leaves if leaves < len(levels) else None)
        else:
            forest = RandomForestRegressor(max_features=1 / 3)
        forest.set_params(n_estimators=self.trees, random_state=self.seed, n_jobs=-1)
        self.forest_ = forest.fit(levels, targets).set_params(n_jobs=1)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        levels = self._levels(X)
        return self._answers(self.forest_.predict(levels))


def all_measures(messages: Messages, survey: Messages) -> Matrix:
    """RSSI per gateway of `survey`; then SNR per gateway, channel and spreading factor, if it has them."""
    columns = [messages.rssi_matrix(survey.gateways)]
    if not np.isnan(survey.snr).all():
        columns.append(snr_matrix(messages, survey.gateways))
    for name in ("frequency_mhz", "sf"):
        if survey.table[name].drop_nulls().n_unique() > 1:
            columns.append(messages.table[name].to_numpy().astype(float))
    return np.column_stack(columns)


def snr_matrix(messages: Messages, gateways: Sequence[str]) -> Matrix:
    return replace(messages, rssi=messages.snr).rssi_matrix(gateways)
