"""The best that any peer does on one set of test messages."""

import numpy as np
import polars as pl
from measures import Figures, accuracy, can_be_tracked

from chirpfix.core.messages import Messages
from chirpfix.evaluation.comparison import compare
from chirpfix.peers import RandomForest
from chirpfix.peers.forest import all_measures
from chirpfix.training.scoring.assessment import constant_guess

_RUNNING_MEANS = (1, 2, 3, 5, 8, 12, 20, 30)  # messages
# The textbook forward filter over places.
_DWELL_S = 600
_MAX_SWITCH = 0.05
_MIN_CHANCE = 1e-4
_CORRELATED_S = 0.5


def best_peers(survey: Messages, test: Messages) -> dict[str, tuple[float, str]]:
    """For each measure, the least figure and the peer that has it."""
    answers = {result.method: result.located for result in compare(survey, test, keras=False)}
    answers["A constant answer"] = constant_guess(survey, len(test))
    results = [(name, accuracy(located, survey, test)) for name, located in answers.items()]
    if can_be_tracked(test):
        results += [
            ("Random forest, filtered", {f"tracked {name}": value for name, value in figures.items()})
            for figures in _tracked_forest(answers["Random forest"], survey, test)
        ]
    best: dict[str, tuple[float, str]] = {}
    for peer, figures in results:
        for measure, value in figures.items():
            if measure != "changes":  # a constant answer has none
                best[measure] = min(best.get(measure, (np.inf, "")), (float(value), peer))
    return best


def _tracked_forest(located: pl.DataFrame, survey: Messages, test: Messages) -> list[Figures]:
    """The forest's places through the forward filter, with each running mean of its positions."""
    located = located.with_columns(test.table["device", "time"])
    if survey.table["place"].count():
        located = located.with_columns(place=_filtered_places(survey, test))
    axes = pl.col("latitude", "longitude", "x", "y")
    means = (axes.rolling_mean(n, min_samples=1).over("device", order_by="time") for n in _RUNNING_MEANS)
    return [accuracy(located.with_columns(mean), survey, test) for mean in means]


def _filtered_places(survey: Messages, test: Messages) -> pl.Series:
    forest = RandomForest().fit(all_measures(survey, survey), survey.table["place"].to_numpy().astype(str))
    chances = forest.forest_.predict_proba(forest._levels(all_measures(test, survey)))
    elapsed = pl.col("time").diff().over("device").dt.total_microseconds() / 1e6
    rows = test.table.with_row_index().sort("device", "time").select("index", elapsed)
    best, uniform = np.zeros(len(test), int), np.full(len(forest.classes_), 1 / len(forest.classes_))
    belief = uniform
    for i, seconds in rows.iter_rows():
        prior, power = uniform, 1.0
        if seconds is not None:
            switch = min(1 - np.exp(-seconds / _DWELL_S), _MAX_SWITCH)
            prior, power = (1 - switch) * belief + switch * uniform, seconds / (seconds + _CORRELATED_S)
        belief = prior * (chances[i] + _MIN_CHANCE) ** power
        belief /= belief.sum()
        best[i] = belief.argmax()
    return pl.Series(forest.classes_[best])
