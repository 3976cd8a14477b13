import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from chirpfix import ChirpfixError, peers
from chirpfix.peers.forest import all_measures
from chirpfix.simulation.floor import Floor

NAN = np.nan
ALL = [getattr(peers, name) for name in peers.__all__ if name[0].isupper()]


@pytest.fixture(scope="module")
def data():
    """Training RSSI, their positions, and queries; then both as levels. Fractions of a dB rule out ties."""
    rng = np.random.default_rng(1)
    points = rng.uniform(0, 1000, (500, 2))
    rssi = -40 - 25 * np.log10(cdist(points, rng.uniform(0, 1000, (12, 2)))) + rng.normal(0, 3, (500, 12))
    rssi[rssi < np.sort(rssi)[:, [-5]]] = NAN
    levels = np.nan_to_num(rssi - np.nanmin(rssi[:400]) + 1).clip(0)
    return rssi[:400], points[:400], rssi[400:], levels[:400], levels[400:]


def test_plain_search_agrees_with_scikit_learn(data):
    X, y, queries, levels, query_levels = data
    expected = KNeighborsRegressor(1).fit(levels, y).predict(query_levels)
    assert (peers.NearestNeighbour().fit(X, y).predict(queries) == expected).all()


@pytest.mark.parametrize("power", [1, math.e])
def test_bray_curtis_agrees_with_scikit_learn(data, power):
    X, y, queries, levels, query_levels = data
    labels = np.array(list("abcde"))[(y[:, 0] // 200).astype(int)]
    for reference, targets in ((KNeighborsRegressor, y), (KNeighborsClassifier, labels)):
        theirs = reference(11, weights="distance", metric="braycurtis").fit(levels**power, targets)
        ours = peers.BrayCurtis(power=power).fit(X, targets)
        assert ours.predict(queries) == pytest.approx(theirs.predict(query_levels**power))
        assert ours.predict(X[:20]) == pytest.approx(targets[:20])


def test_strongest_gateway_skips_a_nearer_fingerprint_of_another_gateway():
    X, y = [[-81, -80, NAN], [-70, -100, NAN]], ["near", "same gateway"]
    queries = [[-80, -81, NAN], [-81, -80, -60]]
    assert list(peers.NearestNeighbour().fit(X, y).predict(queries)) == ["near", "near"]
    assert list(peers.StrongestGateway().fit(X, y).predict(queries)) == ["same gateway", "near"]


def test_clusters_are_manhattan_and_the_search_is_euclidean(data):
    X, y, queries, levels, query_levels = data
    fitted = peers.KMeans().fit(X, y)
    assert len(fitted.centroids_) == 20
    assert (cdist(levels, fitted.centroids_, "cityblock").argmin(axis=1) == fitted.cluster_).all()
    for i, centroid in enumerate(fitted.centroids_):
        assert centroid == pytest.approx(np.median(levels[fitted.cluster_ == i], axis=0))
    chosen = cdist(query_levels, fitted.centroids_).argmin(axis=1)
    distances = np.where(chosen[:, None] == fitted.cluster_, cdist(query_levels, levels), np.inf)
    assert (fitted.predict(queries) == y[distances.argmin(axis=1)]).all()
    assert (peers.KMeans().fit(X, y).cluster_ == fitted.cluster_).all()
    assert (peers.KMeans(seed=1).fit(X, y).cluster_ != fitted.cluster_).any()


@pytest.mark.parametrize(("furthest", "dropped"), [(50, []), (51, [51, -51, 21, -21])])
def test_cleaning_starts_beyond_five_medians_and_cuts_beyond_two(furthest, dropped):
    east = np.array([sign * metres for metres in (furthest, 21, 20, 10, 10, 10, 10) for sign in (1, -1)])
    X, y = np.full((14, 1), -90.0), np.column_stack([east, np.zeros(14)])
    fitted = peers.CleanedKMeans().fit(X, y)
    assert list(east[fitted.outlier_]) == dropped
    assert fitted.predict(X[:1])[0, 0] == (20 if dropped else furthest)
    assert fitted.disagreement_m(X[:1]) == (31 if dropped else 0)


def test_the_discard_rule_drops_the_most_doubtful_and_none_without_doubt():
    assert list(np.flatnonzero(~peers.most_reliable(np.arange(100)))) == [95, 96, 97, 98, 99]
    assert list(np.flatnonzero(~peers.most_reliable([0] * 99 + [7]))) == [99]


@pytest.mark.parametrize("peer", ALL)
def test_each_is_an_estimator_that_beats_guessing(data, peer):
    X, y, *_ = data
    assert cross_val_score(peer(), X, y, cv=2).mean() > -200
    fitted = peer().fit(X, y)
    assert np.isfinite(fitted.predict(np.full((1, 12), NAN))).all()
    with pytest.raises(ChirpfixError, match="as in fit"):
        fitted.predict(X[:, :3])


def test_the_forest_gets_snr_and_channel_only_where_there_are_any(town):
    floor = Floor().survey(2)
    assert all_measures(floor[:5], floor).shape == (5, 6 + 6 + 1)
    assert all_measures(town[:5], town).shape == (5, 8)
