import json

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.evaluation.comparison import compare
from chirpfix.evaluation.confusion import Confusion, confused_places
from chirpfix.simulation.floor import Floor
from chirpfix.training.assessment import guess_where_unheard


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
    assert len(degrees) == 7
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
    assert len(confused_places(located, labels, least_share=0.5)) == 1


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
    assert len(output["compare"]) == 9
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
