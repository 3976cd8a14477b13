"""Models that are trained only to be scored."""

import numpy as np

from chirpfix.core.messages import Messages
from chirpfix.model.model import Model
from chirpfix.training.fit import Fit, Job, numbered
from chirpfix.training.lookup.budget import MAX_KB
from chirpfix.training.recipe import Recipe
from chirpfix.training.scans import with_fixed_access_points


def train_uncalibrated(messages: Messages, recipe: Recipe, max_kb: float = MAX_KB, seed: int = 0) -> Model:
    """A single fit to usable messages. Its radius and confidence are not calibrated."""
    survey = messages.with_rssi()
    survey, access_points = with_fixed_access_points(survey[np.diff(survey.starts) > 0])
    numbers = numbered(survey.without_scans().gateways) | access_points if access_points else None
    return Fit(survey, Job(recipe, int(max_kb * 1024), seed, numbers)).run().model()


def with_max_steps(recipe: Recipe, steps: int) -> Recipe:
    return recipe.model_copy(update={"steps": tuple(min(limit, steps) for limit in recipe.steps)})
