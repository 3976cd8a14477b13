"""Training on part of a survey and scoring on the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import is_geographic
from chirpfix.core.messages import Messages
from chirpfix.model.model import Model
from chirpfix.training.labels import usable
from chirpfix.training.pipeline import run_training
from chirpfix.training.scores import score
from chirpfix.training.splits import default_split, split_by


@dataclass(frozen=True)
class Evaluation:
    """One split. Training calibrates within `trained_on`, so nothing in the model has seen `held_out`."""

    split: str
    words: str
    trained_on: Messages
    held_out: Messages
    model: Model = field(repr=False)
    located: pl.DataFrame = field(repr=False)
    scores: dict[str, Any]
    curves: list[tuple[float, float]] = field(repr=False)

    def summary(self) -> dict[str, Any]:
        about = {"split": self.split, "held_out": self.words, "trained_on": len(self.trained_on)}
        return about | {"lookup_bytes": len(self.model.table)} | self.scores


def evaluate(
    messages: Messages,
    test: Messages | None = None,
    *,
    split: str | None = None,
    progress: Callable[[float], None] | None = None,
    **training: Any,
) -> list[Evaluation]:
    """Score on `test`, or on what `split` holds out. `training` takes the options of `train`.

    By default that is whole visits, else later times, else random rows and then blocks of ground.
    """
    parts = divide(messages, test, split, training.get("seed", 0))
    evaluations: list[Evaluation] = []

    def report(share: float) -> None:
        if progress:
            progress((len(evaluations) + share) / len(parts))

    for name, words, trained_on, held_out in parts:
        trained = run_training(trained_on, progress=report, **training)
        model = trained.model
        located = model.locate(held_out)
        chances = (
            (list(model.card.places), model.place_probabilities(held_out)) if model.card.places else None
        )
        scores = score(located, held_out.table, chances=chances)
        evaluations.append(
            Evaluation(name, words, trained_on, held_out, model, located, scores, trained.curves)
        )
    return evaluations


def divide(
    messages: Messages, test: Messages | None, split: str | None, seed: int
) -> list[tuple[str, str, Messages, Messages]]:
    """For each split: its name, words for it, the messages that train and those held out."""
    if test is not None and split:
        raise ChirpfixError("Give either test messages or a split, not both.")
    if not isinstance(messages, Messages) or not isinstance(test, Messages | None):
        raise ChirpfixError("Give messages, as from `chirpfix.read(path)`, and a split as `split=`.")
    messages = usable(messages)
    if test is not None:
        test = usable(test)
        _check_comparable(messages, test)
        return [("test", "the given test messages", messages, test)]
    splits = [split_by(split, messages, seed) if split else default_split(messages, seed)]
    if not split and splits[0].name == "random" and covers_ground(messages):
        splits.append(split_by("block", messages, seed))
    return [(s.name, s.words, messages[~s.held_out], messages[s.held_out]) for s in splits]


def covers_ground(messages: Messages) -> bool:
    """Blocks test the ground between surveyed spots. Held out, a named place could only be wrong."""
    spots = messages.table.select("latitude", "longitude", "x", "y").n_unique()
    return spots > max(2 * messages.table["place"].n_unique(), 10)


def _check_comparable(messages: Messages, test: Messages) -> None:
    axis = "latitude" if is_geographic(messages.table) else "x"
    if not any(messages.table[label].count() and test.table[label].count() for label in ("place", axis)):
        raise ChirpfixError(
            "The test messages have another kind of label than the survey: places, degrees or metres."
        )
    if (test.gateway_indices(messages.gateways)[test.gateway] < 0).all():
        raise ChirpfixError("The test messages name none of the survey's gateways.")
