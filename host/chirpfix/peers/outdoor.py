"""The methods of "LoRaWAN Fingerprinting with K-Means: the Relevance of Clusters Visual Inspection".

Each ends in k-NN by Euclidean distance, with k = 1 as in the paper by default.
Of equally near fingerprints, the first in the radio map wins.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.peers.base import Matrix, Peer, batches, distinct
from chirpfix.peers.manhattan import cluster

DISCARDED_SHARE = 0.05

Rows = NDArray[np.intp]


class _RadioMap:
    """Some `rows` of `levels`, ready to be searched for `k` neighbours."""

    def __init__(self, levels: Matrix, rows: Rows | None = None, k: int = 1) -> None:
        self._rows, self._k = np.arange(len(levels)) if rows is None else rows, k
        if k == 1:  # a fingerprint that repeats an earlier one can never win
            self._rows = self._rows[distinct(levels[self._rows])[0]]
        self._levels = levels[self._rows]
        self._half_squares = (self._levels**2).sum(axis=1) / 2

    def nearest(self, queries: Matrix) -> Rows:
        """As (queries, k). A map of fewer than k fingerprints repeats them."""
        found, ranks = np.empty((len(queries), self._k), np.intp), np.arange(self._k) % len(self._rows)
        for some in batches(len(queries), len(self._rows)):
            distances = self._half_squares - queries[some] @ self._levels.T
            if self._k == 1:  # many times as fast as sorting
                found[some, 0] = distances.argmin(axis=1)
            else:
                found[some] = distances.argsort(axis=1, kind="stable")[:, ranks]
        return self._rows[found]


def _search(maps: list[_RadioMap], chosen: Rows, queries: Matrix, k: int) -> Rows:
    found = np.empty((len(queries), k), np.intp)
    for i in np.unique(chosen):
        found[chosen == i] = maps[i].nearest(queries[chosen == i])
    return found


class _Neighbours(Peer):
    _targets: NDArray[Any]

    def __init__(self, k: int = 1) -> None:
        self.k = k

    def _estimate(self, rows: Rows) -> NDArray[Any]:
        if self.k == 1:
            return self._answers(self._targets[rows[:, 0]])
        return self._from_neighbours(self._targets[rows], np.ones(rows.shape))


class NearestNeighbour(_Neighbours):
    """Searches the whole radio map."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        levels, self._targets = self._learn(X, y)
        self._map = _RadioMap(levels, k=self.k)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        levels = self._levels(X)
        return self._estimate(self._map.nearest(levels))


class StrongestGateway(_Neighbours):
    """Searches the fingerprints whose strongest gateway is the query's, or all if there are none.

    Of equally strong gateways, the first column counts.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        levels, self._targets = self._learn(X, y)
        strongest = levels.argmax(axis=1)
        groups = (np.flatnonzero(strongest == gateway) for gateway in range(levels.shape[1]))
        whole = _RadioMap(levels, k=self.k)
        self._maps = [_RadioMap(levels, rows, self.k) if len(rows) else whole for rows in groups]
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        levels = self._levels(X)
        return self._estimate(_search(self._maps, levels.argmax(axis=1), levels, self.k))


class KMeans(_Neighbours):
    """Searches the cluster with the nearest centroid.

    `clusters` is the paper's K, by default the square root of the map's size.
    `cluster_` holds the cluster of each fingerprint of the map.
    """

    def __init__(self, seed: int = 0, clusters: int | None = None, k: int = 1) -> None:
        super().__init__(k)
        self.seed = seed
        self.clusters = clusters

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        levels, self._targets = self._learn(X, y)
        count = self.clusters or round(len(levels) ** 0.5)
        self.centroids_, self.cluster_ = cluster(levels, count, np.random.default_rng(self.seed))
        self._centroids = _RadioMap(self.centroids_)
        self._maps = [_RadioMap(levels, rows, self.k) for rows in self._members()]
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        levels = self._levels(X)
        return self._estimate(_search(self._maps, self._centroids.nearest(levels)[:, 0], levels, self.k))

    def _members(self) -> list[Rows]:
        return [np.flatnonzero(self.cluster_ == i) for i in range(len(self.centroids_))]


class CleanedKMeans(KMeans):
    """KMeans without the members that lie far from their cluster's centre on the ground.

    A cluster with a member over `scattered` median distances from its centre loses those over `outlying`.
    `from_centre_m_` and `outlier_` say how far each fingerprint of the map lies, and whether it was dropped.
    """

    def __init__(
        self,
        seed: int = 0,
        clusters: int | None = None,
        k: int = 1,
        scattered: float = 5,
        outlying: float = 2,
    ) -> None:
        super().__init__(seed, clusters, k)
        self.scattered = scattered
        self.outlying = outlying

    def fit(self, X: ArrayLike, y: ArrayLike, ground: ArrayLike | None = None) -> Self:
        """Where y holds labels, `ground` gives the positions as (messages, 2) metres."""
        if np.ndim(ground := y if ground is None else ground) != 2:
            raise ChirpfixError("Removing outliers needs positions: give them as y or as `ground`.")
        if self.outlying < 1:
            raise ChirpfixError("`outlying` must be at least 1, or a cluster could lose all its members.")
        super().fit(X, y)
        levels, self._ground = self._levels(X), np.asarray(ground, float)
        self.from_centre_m_, self.outlier_ = np.zeros(len(levels)), np.zeros(len(levels), bool)
        for rows in self._members():
            away = np.linalg.norm(self._ground[rows] - self._ground[rows].mean(axis=0), axis=1)
            self.from_centre_m_[rows] = away
            if away.max() > self.scattered * np.median(away):
                self.outlier_[rows] = away > self.outlying * np.median(away)
        self._uncleaned = self._maps
        self._maps = [_RadioMap(levels, rows[~self.outlier_[rows]], self.k) for rows in self._members()]
        return self

    def disagreement_m(self, X: ArrayLike) -> Matrix:
        """The measure of reliability: how far apart the estimates with and without outliers lie."""
        levels = self._levels(X)
        chosen = self._centroids.nearest(levels)[:, 0]
        cleaned, uncleaned = (
            self._ground[_search(maps, chosen, levels, self.k)].mean(axis=1)
            for maps in (self._maps, self._uncleaned)
        )
        metres: Matrix = np.linalg.norm(cleaned - uncleaned, axis=1)
        return metres


def most_reliable(doubt: ArrayLike, discard: float = DISCARDED_SHARE) -> NDArray[np.bool_]:
    """Which estimates remain when the share with the most `doubt` is discarded. Those with none all stay."""
    doubts = np.asarray(doubt, float)
    kept = np.ones(len(doubts), bool)
    kept[np.argsort(-doubts, kind="stable")[: round(discard * len(doubts))]] = False
    kept[doubts == 0] = True
    return kept
