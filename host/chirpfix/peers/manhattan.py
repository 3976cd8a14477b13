"""Manhattan distances between fingerprints, and K-means under them."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from chirpfix.peers.base import Matrix, distinct

_MAX_ROUNDS = 100


@njit(cache=True, fastmath=True)
def find_overlaps(levels: Matrix, columns: Matrix, overlaps: Matrix) -> None:
    """Write the sum over gateways of the lesser level, for `levels` against each of `columns`.

    `columns` is (gateways, fingerprints). The Manhattan distance is both sums less twice their overlap, and
    costs only as much as `levels` has receptions.
    """
    overlaps[:] = 0
    for gateway in range(len(levels)):
        level = levels[gateway]
        if level > 0:
            for i in range(len(overlaps)):
                overlaps[i] += min(columns[gateway, i], level)


@njit(cache=True)
def _nearest(levels: Matrix, columns: Matrix) -> NDArray[np.intp]:
    sums, overlaps = columns.sum(axis=0), np.empty(columns.shape[1])
    nearest = np.empty(len(levels), np.intp)
    for row in range(len(levels)):
        find_overlaps(levels[row], columns, overlaps)
        least = np.inf
        for i in range(len(sums)):
            if sums[i] - 2 * overlaps[i] < least:
                nearest[row], least = i, sums[i] - 2 * overlaps[i]
    return nearest


def cluster(levels: Matrix, count: int, rng: np.random.Generator) -> tuple[Matrix, NDArray[np.intp]]:
    """Up to `count` centroids from a k-means++ start, and each fingerprint's. None is left empty.

    A centroid is its members' median per gateway, since that minimises their Manhattan distances.
    """
    first, like = distinct(levels)
    patterns = levels[first]
    columns, sums, overlaps = np.ascontiguousarray(patterns.T), patterns.sum(axis=1), np.empty(len(patterns))
    starts, away = [int(rng.integers(len(levels)))], np.full(len(patterns), np.inf)
    while len(starts) < count:
        find_overlaps(levels[starts[-1]], columns, overlaps)
        away = np.minimum(away, (sums + sums[like[starts[-1]]] - 2 * overlaps).round(9))
        if not away.any():
            break
        weights = (away**2)[like].cumsum()
        starts.append(int(weights.searchsorted(rng.random() * weights[-1], side="right")))
    centroids, member_of = levels[starts], np.full(len(levels), -1)
    for _ in range(_MAX_ROUNDS):
        before, member_of = member_of, _nearest(patterns, np.ascontiguousarray(centroids.T))[like]
        if not (moved := before != member_of).any():
            break
        for changed in np.intersect1d(np.append(before[moved], member_of[moved]), member_of):
            centroids[changed] = np.median(levels[member_of == changed], axis=0)
    used, member_of = np.unique(member_of, return_inverse=True)
    return centroids[used], member_of
