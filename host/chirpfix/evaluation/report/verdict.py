"""What the report opens with: how good the model is, and what is amiss with the survey itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.core.phrases import listed
from chirpfix.evaluation.holdout import Evaluation, covers_ground
from chirpfix.evaluation.report.section import Sources
from chirpfix.training.score_text import metres
from chirpfix.training.splits import visits

RELIABLE = 0.9
_MIN_PER_PLACE = 30
_MIN_GATEWAYS = 3
_MANY_UNANSWERED = 0.1


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    tone: str  # good, fair or poor; or plain where only the reader knows what is good enough


def judge(evaluations: Sequence[Evaluation]) -> Verdict:
    first, *others = evaluations
    scores, details, tone = first.scores, [], "plain"
    levels = [one for one in scores.get("levels", []) if one["places"] > 1]
    if levels:
        reliable = list(takewhile(lambda one: one["accuracy"] >= RELIABLE, levels))
        examples = [f"“{one['example']}”" for one in levels]
        if not reliable:
            tone, headline = "poor", "Not yet good enough to tell these places apart."
        elif len(reliable) < len(levels):
            coarse, fine = examples[len(reliable) - 1 : len(reliable) + 1]
            tone = "fair"
            headline = (
                f"Good enough for coarse places such as {coarse}, but not yet for finer ones such as {fine}."
            )
        elif _flattered(first):
            tone, headline = "fair", "Promising, but not proven: no whole visit was held out."
        else:
            tone, headline = "good", f"Good enough to tell apart places such as {examples[-1]}."
        shares = [
            f"{one['accuracy']:.1%} among {one['places']:,} places like {name}"
            for one, name in zip(levels, examples, strict=True)
        ]
        details += [
            headline,
            f"Right answers from a single message: {'; '.join(shares)}. The aim is {RELIABLE:.0%}.",
        ]
    elif not ("mean_m" in scores and covers_ground(first.trained_on)) and "levels" in scores:
        details.append("There is only one place to score, so this says nothing about telling places apart.")
    if "mean_m" in scores:
        # On a few surveyed spots the median is nothing as soon as most places are right.
        typical = (
            f"Half of the messages are located within {metres(scores['median_m'])}"
            if covers_ground(first.trained_on)
            else f"The mean error is {metres(scores['mean_m'])}"
        )
        details.append(f"{typical}, and nine in ten are within {metres(scores['p90_m'])}.")
    details.append(
        f"The model learnt from {len(first.trained_on):,} messages and was scored on "
        f"{len(first.held_out):,} others: {first.words}."
    )
    if scores["unknown"] or scores["unheard"]:
        details.append(
            f"It called {scores['unknown']:,} of them unknown; their best guesses count in these figures. "
            * bool(scores["unknown"])
            + f"{scores['unheard']:,} have none of its {Sources.of(first.held_out).one}s, and so no position."
            * bool(scores["unheard"])
        )
    details += [
        f"On ground that it has not seen ({other.words}), half are within {metres(other.scores['median_m'])} "
        f"and nine in ten within {metres(other.scores['p90_m'])}."
        for other in others
        if "mean_m" in other.scores
    ]
    return Verdict(details[0], details[1:], tone)


def _flattered(evaluation: Evaluation) -> bool:
    return evaluation.split == "random" or (evaluation.split == "time" and "levels" in evaluation.scores)


def survey_advice(evaluation: Evaluation, survey: Messages) -> list[str]:
    """`survey` is both sides of the split."""
    advice, sources = [], Sources.of(survey)
    table = survey.table.with_columns(visit=visits(survey.table), gateways=np.diff(survey.starts))
    places = (
        table.drop_nulls("place")
        .group_by("place")
        .agg(pl.col("visit").n_unique(), pl.col("gateways").median(), messages=pl.len())
        .sort("place")
    )
    if len(places) and not covers_ground(survey):
        faults = {
            "Make a second visit, with another beacon and on another day, to {}.": pl.col("visit") == 1,
            f"Send more from {{}}, to reach at least {_MIN_PER_PLACE} messages each.": (
                pl.col("messages") < _MIN_PER_PLACE
            ),
            f"Add {sources.some} near {{}}: a typical message there has fewer than {_MIN_GATEWAYS}.": (
                pl.col("gateways") < _MIN_GATEWAYS
            ),
        }
        for words, fault in faults.items():
            if names := places.filter(fault)["place"].to_list():
                advice.append(words.format("every place" if len(names) == len(places) else listed(names, 4)))
    elif (few := float(np.mean(np.diff(survey.starts) < _MIN_GATEWAYS))) > 0.5:
        advice.append(f"Add {sources.one}s: {few:.0%} of the messages have fewer than {_MIN_GATEWAYS}.")
    if evaluation.split == "random":
        advice.append(
            "Record some messages on another day and score on them with --test, for a figure to rely on."
        )
    scores = evaluation.scores
    if (unanswered := (scores["unknown"] + scores["unheard"]) / scores["messages"]) > _MANY_UNANSWERED:
        advice.append(
            f"{unanswered:.0%} of the held-out messages were unknown or unheard. "
            f"Check that no {sources.one} has moved or been renamed, and survey where they were sent."
        )
    return advice
