"""Manhattan distances between fingerprints, and K-means under them."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from chirpfix.peers.base import Matrix

_MAX_ROUNDS = 100


class Fingerprints:
    """Levels that are mostly 0. Distances cost only as much as there are receptions."""

    def __init__(self, levels: Matrix) -> None:
        heard = csr_array(levels)
        # A complex number pairs each gateway with its level, and few such pairs occur.
        readings, reading = np.unique(heard.indices + 1j * heard.data, return_inverse=True)
        self._gateway, self._level = readings.real.astype(int), readings.imag[:, None]
        self._uses = csr_array((np.ones(heard.nnz), reading, heard.indptr), (len(levels), len(readings)))
        self.sums: Matrix = levels.sum(axis=1)

    def overlaps(self, columns: Matrix) -> Matrix:
        """The sum over gateways of the lesser level, against each of `columns` (gateways, others)."""
        overlaps: Matrix = self._uses @ np.minimum(columns[self._gateway], self._level)
        return overlaps

    def distances(self, others: Matrix) -> Matrix:
        distances = self.overlaps(others.T)
        distances *= -2
        distances += others.sum(axis=1)
        distances += self.sums[:, None]
        return distances


def cluster(levels: Matrix, count: int, rng: np.random.Generator) -> tuple[Matrix, NDArray[np.intp]]:
    """Up to `count` centroids from a k-means++ start, and each fingerprint's. None is left empty.

    A centroid is its members' median per gateway, since that minimises their Manhattan distances.
    """
    fingerprints = Fingerprints(levels)
    starts, away = [int(rng.integers(len(levels)))], np.full(len(levels), np.inf)
    while len(starts) < count:
        away = np.minimum(away, fingerprints.distances(levels[starts[-1:]])[:, 0].round(9))
        if not away.any():
            break
        starts.append(rng.choice(len(levels), p=away**2 / (away @ away)))
    centroids, member_of = levels[starts], np.full(len(levels), -1)
    for _ in range(_MAX_ROUNDS):
        before, member_of = member_of, fingerprints.distances(centroids).argmin(axis=1)
        if not (moved := before != member_of).any():
            break
        for changed in np.intersect1d(np.append(before[moved], member_of[moved]), member_of):
            centroids[changed] = np.median(levels[member_of == changed], axis=0)
    used, member_of = np.unique(member_of, return_inverse=True)
    return centroids[used], member_of
