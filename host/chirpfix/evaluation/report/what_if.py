"""The sections on what would happen with a shorter survey, or without a gateway."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.core.scans import is_access_point
from chirpfix.evaluation.holdout import Evaluation
from chirpfix.evaluation.report import charts
from chirpfix.evaluation.report.section import Chart, Section, Sources
from chirpfix.evaluation.trials import train_uncalibrated, with_max_steps
from chirpfix.model.scans import under_known_names
from chirpfix.training.labels import MIN_MESSAGES
from chirpfix.training.recipe import Recipe
from chirpfix.training.scoring.assessment import guess_where_unheard
from chirpfix.training.scoring.score_text import accuracy_cells, metres
from chirpfix.training.scoring.scores import in_brief, score
from chirpfix.training.scoring.splits import covers_ground, stratified

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_MAX_STEPS = 1500  # the same for each share, so that they compare
# Smaller changes than these are within what another seed would make.
_NOTABLE_ACCURACY = 0.03
_NOTABLE_ERROR = 0.05
_MAX_GATEWAYS_TRIED = 100
_MAX_GATEWAYS_SHOWN = 12
_MAX_MESSAGES = 10_000

Brief = dict[str, Any]


def _brief(located: pl.DataFrame, held_out: Messages, survey: Messages) -> Brief:
    return in_brief(score(guess_where_unheard(located, survey), held_out.table, calibrated=False))


def _sample(messages: Messages) -> Messages:
    return messages[:: math.ceil(len(messages) / _MAX_MESSAGES)]


def _by_place(evaluation: Evaluation) -> bool:
    """Whether places, not metres, are what the survey is about."""
    scores = evaluation.scores
    return "levels" in scores and not ("mean_m" in scores and covers_ground(evaluation.trained_on))


def _harm(before: Brief, after: Brief, by_place: bool) -> float:
    """How much worse `after` is. From 1 on, it is notable."""
    if by_place:
        return float(before["accuracy"][-1] - after.get("accuracy", [0])[-1]) / _NOTABLE_ACCURACY
    return float(after["mean_m"] / max(before["mean_m"], 0.01) - 1) / _NOTABLE_ERROR


def _change(before: Brief, after: Brief, by_place: bool) -> str:
    if by_place:
        return f"right places from {before['accuracy'][-1]:.1%} to {after.get('accuracy', [0])[-1]:.1%}"
    return f"the mean error from {metres(before['mean_m'])} to {metres(after['mean_m'])}"


def scores_by_size(
    evaluation: Evaluation, recipe: Recipe, max_kb: float, progress: Callable[[float], None]
) -> dict[int, Brief]:
    """The learning curve: the scores of models trained on parts of the survey, by number of messages."""
    survey, held_out, seed = evaluation.trained_on, _sample(evaluation.held_out), evaluation.model.card.seed
    recipe, by_size = with_max_steps(recipe, _MAX_STEPS), {}
    for done, share in enumerate(_SHARES, 1):
        some = survey[stratified(survey.table, share, np.random.default_rng(seed))] if share < 1 else survey
        if len(some) >= MIN_MESSAGES:
            located = train_uncalibrated(some, recipe, max_kb, seed).locate(held_out)
            by_size[len(some)] = _brief(located, held_out, survey)
        progress(done / len(_SHARES))
    whole = by_size[len(survey)]
    return {size: brief for size, brief in by_size.items() if brief.keys() == whole.keys()}


def still_improves(evaluation: Evaluation, by_size: dict[int, Brief]) -> bool:
    """Whether the whole survey beats every part of it. One part that scores badly may be chance."""
    *parts, whole = by_size.values()
    return all(_harm(whole, part, _by_place(evaluation)) >= 1 for part in parts)


def survey_size_section(evaluation: Evaluation, by_size: dict[int, Brief]) -> Section | None:
    if len(by_size) < 2:
        return None
    *_, half, whole = by_size.values()
    by_place = _by_place(evaluation)

    plots: dict[str, dict[str, list[float]]] = {}
    if "accuracy" in whole:
        levels = np.transpose([brief["accuracy"] for brief in by_size.values()])
        plots["Right, %"] = {f"Level {i}": list(100 * shares) for i, shares in enumerate(levels, 1)}
    if "mean_m" in whole:
        plots["Error, m"] = {
            name.capitalize(): [brief[f"{name}_m"] for brief in by_size.values()]
            for name in ("mean", "median")
        }
    places = len(evaluation.model.card.places) if by_place else 1
    axis = "Training messages" + " per place" * by_place
    chart = charts.lines(axis, [round(size / places, 1) for size in by_size], plots, doubling=True)

    finding = f"Half of the messages or fewer did about as well as all {max(by_size):,}."
    if still_improves(evaluation, by_size):
        finding = f"Going from half of the messages to all took {_change(half, whole, by_place)}."
        advice = f"Collect more messages, also where you have been already. {finding}"
    elif by_place:
        advice = f"To improve, visit on more days: longer visits would add little. {finding}"
    else:
        advice = (
            f"To improve, survey new ground or other days: repeating the same routes adds little. {finding}"
        )
    return Section(
        "Size of the survey",
        "Models trained briefly on random parts of the survey, and scored on the same held-out messages. "
        + finding,
        [Chart(f"Scores against {axis.lower()}.", chart)],
        advice=[advice],
    )


def gateways_section(evaluation: Evaluation) -> Section | None:
    model, survey, by_place = evaluation.model, evaluation.trained_on, _by_place(evaluation)
    held_out = _sample(evaluation.held_out)
    names = list(model.card.gateways)
    if len(names) < 2:
        return None
    hears = (~np.isnan(under_known_names(held_out, model.card.gateways).rssi_matrix(names))).mean(axis=0)

    def without(*down: str) -> Brief:
        located = model.locate(held_out, down=down)
        return _brief(located, held_out, survey) | {"unheard": (located["status"] == "unheard").mean()}

    whole = without()
    tried = np.argsort(-hears, kind="stable")[: min(_MAX_GATEWAYS_TRIED, np.count_nonzero(hears))]
    losses = [without(names[i]) | {"name": names[i], "hears": f"{hears[i]:.0%}"} for i in tried]
    if not losses:
        return None
    losses.sort(key=lambda loss: -_harm(whole, loss, by_place))
    rows = [whole | {"name": "(none lost)", "hears": ""}, *losses[:_MAX_GATEWAYS_SHOWN]]
    heading, *cells = accuracy_cells(rows)
    table = [["Without", "Share of messages", *heading, "Unheard"]]
    table += [[r["name"], r["hears"], *c, f"{r['unheard']:.1%}"] for r, c in zip(rows, cells, strict=True)]
    worst, sources = losses[0], Sources.of(survey)
    noun = "access point" if is_access_point(worst["name"]) else sources.one
    advice = f"Look after the {noun} {worst['name']}: losing it takes {_change(whole, worst, by_place)}."
    if model.lookup.has_access_points:
        sources = Sources("source", "a gateway or an access point")
    return Section(
        f"Losing {sources.some}",
        f"The same model, told that one {sources.one} is down. The costliest loss comes first."
        + f" These are {_MAX_GATEWAYS_SHOWN} of its {len(names)} {sources.one}s."
        * (len(losses) > _MAX_GATEWAYS_SHOWN),
        tables=[table],
        advice=[advice] if _harm(whole, worst, by_place) >= 1 else [],
    )
