"""Retraining from recent labels. The new model goes live only if it beats the one in use."""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.messages import Messages
from chirpfix.model.model import Model, load
from chirpfix.model.model_file import model_id
from chirpfix.site import Site
from chirpfix.site.trainings import check_model_belongs
from chirpfix.survey.confusions import confusions
from chirpfix.survey.models import install, options_in_use, training_lock
from chirpfix.survey.names import with_present_names
from chirpfix.survey.surveys import site_survey
from chirpfix.survey.verdict import Trial, Verdict, judge
from chirpfix.training.pipeline import run_training

MIN_HELD_OUT = 50
_MAX_HELD_OUT_SHARE = 0.2
_MAX_LEARNT = 50_000  # old messages on which the models are compared; more would only cost time


def retrain(site: Site, window_days: float, **options: Any) -> Verdict:
    """Train a candidate, and compare it with the site's model on messages that neither has seen.

    Args:
        site: The site. If it has no model yet, the candidate goes live without a comparison.
        window_days: How far back GPS labels and sensors' messages are used.
        options: Those of `chirpfix.train`. The recipe and budget are by default those of the model in use.

    Returns:
        The verdict. If the model was replaced, the old one is kept as the previous model.

    Example:
        print(retrain(site, window_days=90).reason)
    """
    with training_lock(site):
        edits, last_message = site.edits("labels"), site.last_message_id()
        survey, site_options = site_survey(site, listen=False, window_days=window_days)
        options = site_options | options_in_use(site) | options
        if not site.model_path.exists():
            training = run_training(survey, **options)
            install(site, training.model, edits, last_message, confusions(training))
            return Verdict(True, "The site had no model, so the new one is in use.")
        current = load(site.model_path)
        check_model_belongs(site, site.model_path, current.table, current.card)
        held_out = _held_out(_is_unseen(site, current, survey.table))
        if held_out.sum() < MIN_HELD_OUT:
            return Verdict(
                False, "Too few labelled messages have come since the last training to test a new model."
            )
        training = run_training(survey[~held_out], **options)
        verdict = compare(site, current, training.model, survey[held_out])
        if verdict.replaced:
            last_seen = int(survey.table["message"].cast(pl.Int64).to_numpy()[~held_out].max())
            install(site, training.model, edits, last_seen, confusions(training))
        return verdict


def _is_unseen(site: Site, current: Model, table: pl.DataFrame) -> NDArray[np.bool_]:
    """Which messages came after the model in use was trained."""
    if not current.table:  # the gateways alone have seen no message
        return np.ones(len(table), bool)
    record = site.trainings.of(model_id(current.table))
    if record and record.last_message is not None:
        return (table["message"].cast(pl.Int64) > record.last_message).to_numpy()
    written = datetime.fromtimestamp(site.model_path.stat().st_mtime, UTC)
    return (table["time"] > (record.time if record else written)).fill_null(False).to_numpy()


def _held_out(unseen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The later half of the messages that the model in use has not seen. The candidate learns the rest."""
    rows = np.flatnonzero(unseen)
    count = min(len(rows) // 2, max(int(_MAX_HELD_OUT_SHARE * len(unseen)), MIN_HELD_OUT))
    held_out = np.zeros(len(unseen), bool)
    held_out[rows[len(rows) - count :]] = True
    return held_out


def compare(site: Site, current: Model, candidate: Model, held_out: Messages) -> Verdict:
    """Judge both models on `held_out`, and on the site's labels that the model in use has learnt."""
    record = site.trainings.of(model_id(current.table))

    def trial(messages: Messages) -> Trial:
        old = _locate(site, current, messages, record.label_edits if record else 0)
        return Trial(messages.table, old, _locate(site, candidate, messages, math.inf))

    survey = site_survey(site, listen=False)[0]
    learnt = np.flatnonzero(~_is_unseen(site, current, survey.table))
    return judge(trial(held_out), trial(survey[learnt[:: len(learnt) // _MAX_LEARNT + 1]]))


def _locate(site: Site, model: Model, messages: Messages, label_edits: float) -> pl.DataFrame:
    """Locate the site's messages, allowing for renames and for rescalings after the edit `label_edits`."""
    located = with_present_names(site, model).locate(messages)
    numbers = pl.col("place").replace_strict(model.card.places, default=None, return_dtype=pl.Int64)
    return site.place_index().in_present_terms(
        located.with_columns(numbers), lambda change: pl.lit(change.label_edits > label_edits)
    )
