"""Training on part of a survey and scoring on the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import is_geographic
from chirpfix.core.messages import Messages
from chirpfix.model.model import Model
from chirpfix.training.ground.gateway_positions import GatewayTable
from chirpfix.training.labels import usable
from chirpfix.training.pipeline import run_training
from chirpfix.training.recipe import DEFAULT_KB, Recipe
from chirpfix.training.register import with_logged_register
from chirpfix.training.scoring.assessment import assess
from chirpfix.training.scoring.splits import covers_ground, default_split, split_by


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
    recipe: str | Recipe = "default",
    max_kb: float = DEFAULT_KB,
    seed: int = 0,
    gateways: GatewayTable | None = None,
    mend: bool = True,
    progress: Callable[[float], None] | None = None,
    gateway_numbers: Mapping[str, int] | None = None,
    place_numbers: Mapping[str, int] | None = None,
    last_heard: Mapping[str, datetime] | None = None,
) -> list[Evaluation]:
    """Train on part of a survey, and score on the rest.

    Args:
        messages: The survey, as from `chirpfix.read`.
        test: Messages to score on. The whole survey then trains.
        split: "visit", "time", "device", "block" or "random". The default is whole visits or a
            register's devices, else later times, else random rows and then blocks of ground.
        recipe: As in `chirpfix.train`.
        max_kb: The largest lookup, in units of 1,024 bytes.
        seed: Of the split and of training.
        gateways: The gateways' coordinates, as in `chirpfix.train`.
        mend: False takes the survey as it is, even if a gateway changed while it was made.
        progress: A function that is called with the share done.
        gateway_numbers, place_numbers, last_heard: What a site knows beside its survey.

    Returns:
        One Evaluation for each split.

    Example:
        >>> chirpfix.evaluate(chirpfix.read("survey.csv"), split="block")[0].scores["mean_m"]
    """
    parts = divide(messages, test, split, seed, gateways)
    evaluations: list[Evaluation] = []

    def report(share: float) -> None:
        if progress:
            progress((len(evaluations) + share) / len(parts))

    for name, words, trained_on, held_out in parts:
        trained = run_training(
            trained_on,
            scored=test is not None,
            recipe=recipe,
            max_kb=max_kb,
            seed=seed,
            gateways=gateways,
            mend=mend,
            progress=report,
            gateway_numbers=gateway_numbers,
            place_numbers=place_numbers,
            last_heard=last_heard,
        )
        located, scores = assess(trained.model, trained_on, held_out)
        if trained.ground_scores and name != "block":
            scores["unseen_ground"] = trained.ground_scores
        evaluations.append(
            Evaluation(name, words, trained_on, held_out, trained.model, located, scores, trained.curves)
        )
    return evaluations


def divide(
    messages: Messages,
    test: Messages | None,
    split: str | None,
    seed: int,
    gateways: GatewayTable | None = None,
) -> list[tuple[str, str, Messages, Messages]]:
    """For each split: its name, words for it, the messages that train and those held out."""
    if test is not None and split:
        raise ChirpfixError("Give either test messages or a split, not both.")
    if not isinstance(messages, Messages) or not isinstance(test, Messages | None):
        raise ChirpfixError("Give messages, as from `chirpfix.read(path)`, and a split as `split=`.")
    messages = usable(with_logged_register(messages, gateways))
    if test is not None:
        test = usable(test.at_registered_positions())
        _check_comparable(messages, test)
        return [("test", "the given test messages", messages, test)]
    splits = [split_by(split, messages, seed) if split else default_split(messages, seed)]
    if not split and splits[0].name == "random" and covers_ground(messages):
        splits.append(split_by("block", messages, seed))
    return [(s.name, s.words, messages[~s.held_out], messages[s.held_out]) for s in splits]


def _check_comparable(messages: Messages, test: Messages) -> None:
    axis = "latitude" if is_geographic(messages.table) else "x"
    if not any(messages.table[label].count() and test.table[label].count() for label in ("place", axis)):
        raise ChirpfixError(
            "The test messages have another kind of label than the survey: places, degrees or metres."
        )
    if (test.gateway_indices(messages.gateways)[test.gateway] < 0).all():
        raise ChirpfixError("The test messages name none of the survey's gateways.")
