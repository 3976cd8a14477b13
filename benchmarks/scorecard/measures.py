"""The figures of one model on one set of test messages."""

from typing import Any

import numpy as np
import polars as pl

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.training.scoring.assessment import guess_where_unheard
from chirpfix.training.scoring.scores import at_level, errors_m, spot_weights

Figures = dict[str, float]


def percent(flags: Any) -> float:
    return 100 * float(np.mean(np.asarray(flags)))


def can_be_tracked(messages: Messages) -> bool:
    return not (messages.table["time"].has_nulls() or messages.table["device"].has_nulls())


def figures_of(model: chirpfix.Model, survey: Messages, test: Messages) -> Figures:
    ways = {"": model.locate(test)}
    if can_be_tracked(test):
        ways |= {"tracked ": model.locate(test, track=True), "smoothed ": model.locate(test, smooth=True)}
    figures = {}
    for way, located in ways.items():
        own = accuracy(located, survey, test)
        if way != "smoothed " and "mean m" in own:
            own |= honesty(located, survey, test)
        if way != "smoothed " and "wrong places %" in own and test.table["place"][0] in model.card.places:
            doubt = 100 - percent(located["confidence"].fill_null(0))
            own["confidence off by points"] = abs(doubt - own["wrong places %"])
        figures |= {way + name: value for name, value in own.items()}
    return figures


def accuracy(located: pl.DataFrame, survey: Messages, test: Messages) -> Figures:
    """An unheard message counts as a wrong place, at the survey's median position."""
    figures = {}
    errors = errors_m(guess_where_unheard(located, survey), test.table)
    if not np.isnan(errors).all():
        figures |= {"mean m": np.nanmean(errors), "median m": np.nanmedian(errors)}
    if test.table["place"].count() and located["place"].count():
        truth = at_level(test.table["place"])
        shown = at_level(located["place"], truth[0].count("/") + 1)
        figures["wrong places %"] = percent(shown.ne_missing(truth))
        if can_be_tracked(test):
            rows = test.table.select("device", "time", shown=shown).drop_nulls().sort("time")
            figures["changes"] = rows.select((pl.col("shown").rle_id().diff().over("device")).sum()).item()
    return figures


def honesty(located: pl.DataFrame, survey: Messages, test: Messages) -> Figures:
    """How well the radius holds. Each spot counts once, so that a depot does not decide."""
    weights = spot_weights(test.table, survey.table)
    weights *= 100 / weights.sum()
    errors, radii = errors_m(located, test.table), located["radius_m"].to_numpy()
    answered, is_located = ~np.isnan(errors), (located["status"] == "located").to_numpy()
    return {
        "located outside the radius %": weights @ (is_located & (errors > radii)),
        "covered %": 100 * np.average((errors <= radii)[answered], weights=weights[answered]),
        "radius m": float(np.nanmedian(radii)),
        "not located %": weights @ ~is_located,
    }
