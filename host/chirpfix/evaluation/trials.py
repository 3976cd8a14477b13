"""Models that are trained only to be scored."""

from chirpfix.core.messages import Messages
from chirpfix.model.model import Model
from chirpfix.training.fit import Fit, Job
from chirpfix.training.lookup.budget import MAX_KB
from chirpfix.training.recipe import Recipe


def train_uncalibrated(messages: Messages, recipe: Recipe, max_kb: float = MAX_KB, seed: int = 0) -> Model:
    """A single fit to usable messages. Its radius and confidence are not calibrated."""
    return Fit(messages, Job(recipe, int(max_kb * 1024), seed)).run().model()


def with_max_steps(recipe: Recipe, steps: int) -> Recipe:
    return recipe.model_copy(update={"steps": tuple(min(limit, steps) for limit in recipe.steps)})
