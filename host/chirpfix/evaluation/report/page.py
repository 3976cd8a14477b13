"""Putting the report together from the sections that the data supports."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Plane
from chirpfix.core.messages import Messages
from chirpfix.core.output import write_atomically
from chirpfix.evaluation.holdout import Evaluation
from chirpfix.evaluation.report import charts, places, positions, signals, what_if
from chirpfix.evaluation.report.section import Chart, Section
from chirpfix.evaluation.report.verdict import judge, survey_advice
from chirpfix.training.recipe import Recipe, load_recipe
from chirpfix.training.scoring.score_text import comparison_rows


def write_report(
    path: Path,
    evaluations: Sequence[Evaluation],
    title: str,
    *,
    compared: Sequence[dict[str, Any]] = (),
    recipe: str | Recipe = "default",
    max_kb: float = 32,
    progress: Callable[[float], None] = lambda _: None,
) -> None:
    """Write one self-contained page on what `evaluate` gave with this `recipe` and `max_kb`.

    It trains four quick models. `compared` holds summaries from `compare`.
    """
    first = evaluations[0]
    if not first.scores.keys() & {"levels", "mean_m"}:
        raise ChirpfixError("There is nothing to report: no held-out message could be scored.")
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    survey = Messages.concat([first.trained_on, first.held_out])
    plane = Plane.around(survey.table)
    placed, measured = "levels" in first.scores, "mean_m" in first.scores
    by_size = what_if.scores_by_size(first, recipe, max_kb, lambda share: progress(0.8 * share))
    candidates = [
        placed and places.scores_section(first),
        placed and places.confusion_section(first),
        measured and positions.errors_section([e for e in evaluations if "mean_m" in e.scores], plane),
        bool(compared) and _comparison_section(compared),
        what_if.survey_size_section(first, by_size),
        what_if.gateways_section(first),
        placed and signals.spreading_factor_section(survey),
        placed and signals.signals_section(first, survey),
        measured and positions.clusters_section(first.trained_on, plane),
        len(first.curves) > 1 and _learning_section(first),
    ]
    sections = [section for section in candidates if isinstance(section, Section)]
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = templates.get_template("page.html").render(
        title=title,
        verdict=judge(evaluations),
        advice=survey_advice(first, survey, what_if.still_improves(first, by_size)),
        sections=sections,
        model=first.model,
    )
    write_atomically(path, page.encode(errors="replace"))
    progress(1)


def _comparison_section(compared: Sequence[dict[str, Any]]) -> Section:
    return Section(
        "Other methods",
        "All are trained and scored on the same messages. Time is for one core, in a batch. "
        "Size is a network's lookup, or another method's compressed state.",
        tables=[comparison_rows(list(compared))],
    )


def _learning_section(evaluation: Evaluation) -> Section:
    loss, accuracy = np.transpose(evaluation.curves)
    done = list(np.linspace(0, 100, len(loss) + 1)[1:])
    plots = {"Loss (cross-entropy)": {"": list(loss)}, "Right cell, %": {"": list(100 * accuracy)}}
    return Section(
        "Learning curves",
        "Measured on the training batches, with whatever noise the recipe adds to them. "
        "A cell is a place or a patch of ground. "
        "Curves that level off show that training ran long enough, not that the model is good.",
        [Chart("Loss and accuracy during training.", charts.lines("Training done, %", done, plots))],
    )
