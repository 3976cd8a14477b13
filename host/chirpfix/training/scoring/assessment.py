"""The scores of a model on held-out messages. `train`, `evaluate` and the page all show these."""

from dataclasses import replace
from typing import Any

import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.model.model import Model
from chirpfix.training.scoring.scores import in_brief, score

_AXES = ("latitude", "longitude", "x", "y")


def assess(model: Model, trained_on: Messages, held_out: Messages) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The untracked positions, and their scores with those of tracking and of the simplest methods."""
    labels, located = held_out.table, model.locate(held_out)
    chances = (list(model.card.places), model.place_probabilities(held_out)) if model.card.places else None
    scores = score(located, labels, chances=chances)
    if labels["time"].count() and not labels["device"].has_nulls():
        tracked = score(model.locate(held_out, track=True), labels)
        calibrated = ("radius_coverage", "median_radius_m", "mean_confidence")
        scores["tracked"] = in_brief(tracked) | {
            name: tracked[name] for name in calibrated if name in tracked
        }
    baselines = {"constant": constant_guess(trained_on, len(held_out))}
    if model.table and model.card.gateway_positions and "mean_m" in scores:
        centroids = Model(b"", replace(model.card, places={})).locate(replace(held_out, arrival_ns=None))
        baselines["gateway_centroid"] = guess_where_unheard(centroids, trained_on)
    scores["baselines"] = {
        name: in_brief(score(guesses, labels, calibrated=False)) for name, guesses in baselines.items()
    }
    return located, scores


def constant_guess(survey: Messages, count: int) -> pl.DataFrame:
    """Always the survey's median position and its commonest place."""
    commonest = pl.col("place").drop_nulls().mode().sort().first()
    guess = survey.table.select(pl.col(_AXES).median(), commonest, status=pl.lit("located"))
    return guess[[0] * count]


def guess_where_unheard(located: pl.DataFrame, survey: Messages) -> pl.DataFrame:
    """Unheard messages at the survey's median position, so that giving no answer improves no mean."""
    return located.with_columns(
        pl.col(axis).fill_null(pl.lit(survey.table[axis].median(), pl.Float64)) for axis in _AXES
    )
