"""Models that are trained only to be scored."""

import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.model.card import Card
from chirpfix.model.model import Model
from chirpfix.training.budget import MAX_KB
from chirpfix.training.fit import Fit, Job
from chirpfix.training.recipe import Recipe


def train_uncalibrated(messages: Messages, recipe: Recipe, max_kb: float = MAX_KB, seed: int = 0) -> Model:
    """Half the work of `train`, on usable messages: its radius and confidence are not calibrated."""
    fit = Fit(messages, Job.of(messages, recipe, max_kb, seed))
    card = Card(fit.gateways, fit.places, recipe.name, seed, len(messages), "", [], "", {})
    return Model(bytes(fit.run(lambda *_: None)(recipe.temperatures[0])), card)


def with_most_steps(recipe: Recipe, steps: int) -> Recipe:
    return recipe.model_copy(update={"steps": tuple(min(limit, steps) for limit in recipe.steps)})


def guess_where_unheard(located: pl.DataFrame, survey: Messages) -> pl.DataFrame:
    """Unheard messages at the survey's median position, so that giving no answer improves no mean."""
    return located.with_columns(
        pl.col(axis).fill_null(pl.lit(survey.table[axis].median(), pl.Float64))
        for axis in ("latitude", "longitude", "x", "y")
    )
