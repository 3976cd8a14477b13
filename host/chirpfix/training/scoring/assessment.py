"""The scores of a model on held-out messages. `train`, `evaluate` and the page all show these."""

from typing import Any

import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.model.card import Card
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
        positions = model.card.gateway_positions
        card = Card({}, {}, gateway_positions=positions, gateways_in_degrees=model.card.gateways_in_degrees)
        baselines["gateway_centroid"] = guess_where_unheard(Model(b"", card).locate(held_out), trained_on)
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
