import json

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVR

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.evaluation.comparison import compare
from chirpfix.evaluation.confusion import Confusion, confused_places
from chirpfix.simulation.floor import Floor
from chirpfix.training.scoring.assessment import guess_where_unheard


def test_degrees_give_the_errors_that_metres_give(town):
    in_metres = town.with_columns(
        x=(pl.col("longitude") - 4.4) * 69_675,
        y=(pl.col("latitude") - 51.2) * 111_195,
        latitude=None,
        longitude=None,
    )
    degrees, metres = (
        [r.scores["mean_m"] for r in compare(m[:500], m[500:], keras=False)] for m in (town, in_metres)
    )
    assert len(degrees) == 8
    assert degrees == pytest.approx(metres, rel=0.03)
    assert max(degrees) < 400


def test_places_alone_leave_out_the_method_that_needs_ground():
    floor = Floor()
    survey, walk = (m.with_columns(x=None, y=None) for m in (floor.survey(8), floor.walk(24, 4)))
    model = chirpfix.load(MODELS / "demo.cfx")
    summaries = {r.method: r.summary() for r in compare(survey, walk, model=model, keras=False)}
    assert len(summaries) == 7
    assert "K-means, outliers removed" not in summaries
    assert summaries["chirpfix"]["size_bytes"] == len(model.table)
    for summary in summaries.values():
        assert summary.keys() == {"method", "accuracy", "us_per_message", "size_bytes"}
        assert summary["accuracy"][0] > 0.7


def test_any_estimator_joins_the_table(town):
    methods = {"5-NN": KNeighborsRegressor(5), "SVR": SVR(C=1000)}
    means = {
        r.method: r.scores["mean_m"] for r in compare(town[:500], town[500:], methods=methods, keras=False)
    }
    assert max(means["5-NN"], means["SVR"]) < means["Plain 1-NN"]
    with pytest.raises(chirpfix.ChirpfixError, match="a classifier, and the survey has no places"):
        compare(town, methods={"Votes": KNeighborsClassifier()}, keras=False)


def test_scikit_learn_takes_the_splits_and_scores_in_metres(town):
    X, y, cv = (
        np.nan_to_num(town.rssi_matrix(), nan=-130),
        chirpfix.metres(town),
        chirpfix.HoldOut(town, "block"),
    )
    ours = compare(town, split="block", keras=False)[0].scores["mean_m"]
    assert -cross_val_score(chirpfix.peers.NearestNeighbour(), town.rssi_matrix(), y, cv=cv) == pytest.approx(
        ours, rel=0.01
    )
    assert (
        50 < -cross_val_score(KNeighborsRegressor(), X, y, cv=cv, scoring=chirpfix.neg_mean_error_m)[0] < ours
    )


def test_the_papers_methods_take_their_parameters(town):
    peers = chirpfix.peers
    methods = {
        "1-NN": peers.NearestNeighbour(),
        "5-NN": peers.NearestNeighbour(k=5),
        "one cluster": peers.KMeans(clusters=1, k=5),
        "strict": peers.CleanedKMeans(scattered=1, outlying=1),
    }
    found = {name: runs.summary() for name, runs in chirpfix.outdoor_paper(town, 1, methods).items()}
    assert found["one cluster"]["mean_m"] == found["5-NN"]["mean_m"] < found["1-NN"]["mean_m"]
    assert found["strict"]["removed"] == pytest.approx(0.5, abs=0.05)


def test_no_answer_is_no_excuse(town):
    located = pl.DataFrame({axis: [None, 1.0] for axis in ("latitude", "longitude", "x", "y")})
    filled = guess_where_unheard(located, town)
    assert filled["latitude"].to_list() == [np.median(town.table["latitude"]), 1]
    assert filled["x"].to_list() == [None, 1]


def test_confusions_come_worst_first_at_any_level():
    labels = pl.DataFrame({"place": ["A/1"] * 4 + ["A/2"] * 4 + ["B/1", None]})
    located = pl.DataFrame({"place": ["a/1", "A/1", None, "B/1", "A/1", "A/1", "A/1", "A/2", "B/1", "A/1"]})
    assert confused_places(located, labels) == [
        Confusion("A/2", "A/1", 3, 0.75),
        Confusion("A/1", "B/1", 1, 0.25),
    ]
    assert confused_places(located, labels, level=1) == [Confusion("A", "B", 1, 0.125)]
    assert len(confused_places(located, labels, min_share=0.5)) == 1


def test_the_command_compares_reports_and_prints_json(run, saved, town, tmp_path):
    recipe = tmp_path / "quick.toml"
    recipe.write_text(
        'hidden = [16]\nterms = [{measure = "rssi"}]\nepochs = 100\nbatch = 64\nlearning_rate = 0.03\n'
    )
    report = tmp_path / "report.html"
    output = json.loads(
        run("evaluate", saved(town[:200]), "--recipe", recipe, "--compare", "--json", "--report", report)
    )
    *_, network, ours = output["compare"]
    assert len(output["compare"]) == 10
    assert network["method"] == "Indoor paper's network"
    assert network["mean_m"] < 500
    assert (ours["mean_m"], ours["size_bytes"]) == (output["mean_m"], output["lookup_bytes"])
    page = report.read_text(encoding="utf-8")
    for title in (
        "Errors",
        "Other methods",
        "Size of the survey",
        "Losing a gateway",
        "Clusters",
        "Learning curves",
    ):
        assert f"<h2>{title}</h2>" in page
    assert "Confusions" not in page
    assert "Spreading factors" not in page


def test_peers_on_antwerp_are_as_good_as_they_are_known_to_be(real_data):
    parts = (chirpfix.read(real_data / f"antwerp-{name}.csv.gz") for name in ("train", "test"))
    means = {result.method: result.scores["mean_m"] for result in compare(*parts, keras=False)}
    assert means["Plain 1-NN"] < 370
    assert means["K-means, outliers removed"] < 390
    assert max(means["Bray-Curtis 11-NN"], means["Random forest"]) < 305
    assert means["Bray-Curtis 11-NN, median"] < 285
