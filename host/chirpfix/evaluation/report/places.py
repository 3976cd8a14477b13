"""The sections on named places: scores and confusions."""

import numpy as np
import polars as pl

from chirpfix.evaluation.confusion import answers_by_place, confused_places
from chirpfix.evaluation.holdout import Evaluation
from chirpfix.evaluation.report import charts
from chirpfix.evaluation.report.section import Chart, Section, Sources

_MAX_PLACES = 36  # that a matrix can show legibly
_MAX_CONFUSIONS = 10


def scores_section(evaluation: Evaluation) -> Section:
    levels = evaluation.scores["levels"]
    table = [["Level", "Places", "Right", "Precision", "Recall", "F1", "Average precision"]]
    for one in levels:
        both = (
            f"{one[f'macro_{n}']:.2f} / {one[f'weighted_{n}']:.2f}" for n in ("precision", "recall", "f1")
        )
        counted = str(one["places"]), f"{one['accuracy']:.1%}"
        table.append(
            [f"{one['level']}, like {one['example']}", *counted, *both, f"{one['average_precision']:.2f}"]
        )
    return Section(
        "Scores by level",
        "A place is a path from coarse to fine, such as sector, room and point, and each level is scored. "
        "Pairs of figures are the mean over places (macro) and over messages (weighted).",
        tables=[table],
    )


def confusion_section(evaluation: Evaluation) -> Section:
    located, labels = evaluation.located, evaluation.held_out.table
    matrices = []
    for level in (one["level"] for one in evaluation.scores["levels"]):
        answers = answers_by_place(located, labels, level).drop_nulls()
        names, which = most_confused(answers)
        if len(names) > 1:
            shares = np.zeros((len(names), len(names)))
            for place, taken_for, _, share in answers.iter_rows():
                if place in names and taken_for in names:
                    shares[names.index(place), names.index(taken_for)] = share
            caption = f"Level {level}{which}: per cent of each row's messages."
            matrices.append(Chart(caption, charts.confusion_matrix(names, shares)))
    confusions = confused_places(located, labels)[:_MAX_CONFUSIONS]
    if not confusions:
        return Section(
            "Confusions", "No place is taken for another one in a tenth of its messages.", matrices
        )
    table = [["Sent from, and located at", "Share", "Messages"]]
    table += [[f"{c.place} → {c.taken_for}", f"{c.share:.0%}", f"{c.messages:,}"] for c in confusions]
    worst = "; ".join(f"{c.place} for {c.taken_for} ({c.share:.0%})" for c in confusions[:3])
    advice = (
        f"Survey again where one place is taken for another: {worst}. "
        "If that does not part them, check their labels, "
        f"add {Sources.of(evaluation.held_out).some} near them, or give both one name."
    )
    text = "The worst mistakes, and then every answer. A perfect model fills only the diagonal."
    return Section("Confusions", text, matrices, [table], [advice])


def most_confused(answers: pl.DataFrame) -> tuple[list[str], str]:
    """The places to show in a matrix, and words for that choice if it leaves some out."""
    wrong_first = answers.sort(pl.col("place") == pl.col("taken_for"), maintain_order=True)
    names = list(dict.fromkeys(wrong_first.select("place", "taken_for").to_numpy().ravel()))
    which = f", the {_MAX_PLACES} most confused of {len(names):,} places" if len(names) > _MAX_PLACES else ""
    return sorted(names[:_MAX_PLACES]), which
