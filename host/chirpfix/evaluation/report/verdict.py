"""What the report opens with: how good the model is, and what is wrong with the survey itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.core.phrases import listed
from chirpfix.evaluation.confusion import answers_by_place
from chirpfix.evaluation.holdout import Evaluation
from chirpfix.evaluation.report.section import Sources
from chirpfix.training.scoring.score_text import BASELINES, in_short, metres, unbeaten_baseline
from chirpfix.training.scoring.splits import covers_ground, visits

RELIABLE = 0.9
_FAILING = 0.5
_CLEARLY_BETTER = 0.7
_MIN_PER_PLACE = 30
_LAGGING = 0.5  # of the median place's messages: a flat curve speaks for half of them and more
_MIN_GATEWAYS = 3
_MANY_UNANSWERED = 0.1


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    tone: str  # good, fair or poor


def judge(evaluations: Sequence[Evaluation]) -> Verdict:
    first, *others = evaluations
    scores = first.scores
    levels = [one for one in scores.get("levels", []) if one["places"] > 1]
    if baseline := unbeaten_baseline(scores):
        tone, headline = "poor", f"Not yet useful: the model is no better than {baseline}."
    elif levels:
        tone, headline = _judge_places(first, levels)
    elif "mean_m" in scores and covers_ground(first.trained_on):
        tone, headline = _judge_positions(first)
    else:
        tone, headline = (
            "poor",
            "There is only one place to score, so this says nothing about telling places apart.",
        )
    return Verdict(headline, _details(first, others, levels), tone)


def _judge_places(evaluation: Evaluation, levels: list[dict[str, Any]]) -> tuple[str, str]:
    reliable = list(takewhile(lambda one: one["accuracy"] >= RELIABLE, levels))
    examples = [f"“{one['example']}”" for one in levels]
    if not reliable:
        return "poor", "Not yet good enough to tell these places apart."
    if failing := _failing_places(evaluation, reliable[-1]["level"]):
        return "fair", f"Most messages get the right place, but those from {listed(failing, 4)} seldom do."
    if len(reliable) < len(levels):
        coarse, fine = examples[len(reliable) - 1 : len(reliable) + 1]
        return (
            "fair",
            f"Good enough for coarse places such as {coarse}, but not yet for finer ones such as {fine}.",
        )
    if _flattered(evaluation):
        return "fair", "Promising, but not proven: no whole visit was held out."
    return "good", f"Good enough to tell apart places such as {examples[-1]}."


def _failing_places(evaluation: Evaluation, level: int) -> list[str]:
    """A small place can be nearly always wrong while the share of all messages looks good."""
    answers = answers_by_place(evaluation.located, evaluation.held_out.table, level)
    right = pl.col("share").filter(pl.col("place") == pl.col("taken_for")).sum()
    return answers.group_by("place").agg(right).filter(pl.col("share") < _FAILING)["place"].sort().to_list()


def _judge_positions(evaluation: Evaluation) -> tuple[str, str]:
    """Only the reader knows how many metres are good enough, so this judges against the simplest methods."""
    scores = evaluation.scores
    baselines = {name: one["mean_m"] for name, one in scores["baselines"].items() if "mean_m" in one}
    best = min(baselines, key=baselines.__getitem__)
    ours, theirs = metres(scores["mean_m"]), metres(baselines[best])
    errors = f"the mean error is {ours}, against {theirs} for {BASELINES[best]}."
    if scores["mean_m"] > _CLEARLY_BETTER * baselines[best]:
        return "fair", f"The survey helps only a little: {errors}"
    if _flattered(evaluation):
        return "fair", f"Promising, but scored only on random rows: {errors}"
    return "good", f"The survey clearly helps: {errors}"


def _details(first: Evaluation, others: list[Evaluation], levels: list[dict[str, Any]]) -> list[str]:
    scores, details = first.scores, []
    if levels:
        shares = [
            f"{one['accuracy']:.1%} among {one['places']:,} places like “{one['example']}”" for one in levels
        ]
        details.append(
            f"Right answers from a single message: {'; '.join(shares)}. The aim is {RELIABLE:.0%}."
        )
    if "mean_m" in scores:
        details.append(
            f"Half of the messages are located within {metres(scores['median_m'])}, "
            f"and nine in ten are within {metres(scores['p90_m'])}."
        )
    if "tracked" in scores:
        details.append(f"Tracked, as live positions are: {in_short(scores['tracked'])}.")
    for name, figures in scores.get("baselines", {}).items():
        if figures:
            details.append(f"For comparison, {BASELINES[name]}: {in_short(figures)}.")
    details.append(
        f"The model learnt from {len(first.trained_on):,} messages and was scored on "
        f"{len(first.held_out):,} others: {first.words}."
    )
    if scores["unknown"]:
        details.append(
            f"It called {scores['unknown']:,} of them unknown; their best guesses count in these figures."
        )
    if scores["unheard"]:
        source = Sources.of(first.held_out).one
        details.append(f"{scores['unheard']:,} have none of its {source}s, and so no position.")
    unseen = [(other.words, other.scores) for other in others if "mean_m" in other.scores]
    if not unseen and "unseen_ground" in scores:
        unseen = [("blocks held out of a trial model", scores["unseen_ground"])]
    return details + [
        f"On ground that it has not seen ({words}), half are within {metres(figures['median_m'])} "
        f"and nine in ten within {metres(figures['p90_m'])}."
        for words, figures in unseen
    ]


def _flattered(evaluation: Evaluation) -> bool:
    return evaluation.split == "random" or (evaluation.split == "time" and "levels" in evaluation.scores)


def _worth_more(more_would_help: bool) -> pl.Expr:
    """On a flat learning curve, only a place that lags far behind the others has too few messages."""
    return pl.lit(more_would_help) | (pl.col("messages") <= _LAGGING * pl.col("messages").median())


def survey_advice(evaluation: Evaluation, survey: Messages, more_would_help: bool = True) -> list[str]:
    """`survey` is both sides of the split. `more_would_help` is about more messages from the same places."""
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
                (pl.col("messages") < _MIN_PER_PLACE) & _worth_more(more_would_help)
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
