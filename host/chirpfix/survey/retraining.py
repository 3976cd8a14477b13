"""Retraining from recent labels. The new model goes live only if it beats the one in use."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.messages import Messages
from chirpfix.model.model import Model, load
from chirpfix.model.model_file import model_id
from chirpfix.site import Site
from chirpfix.site.ownership import check_model_belongs
from chirpfix.survey.confusions import confusions
from chirpfix.survey.models import install, training_lock
from chirpfix.survey.names import under_sites_names
from chirpfix.survey.surveys import site_survey
from chirpfix.training.pipeline import run_training
from chirpfix.training.scoring.score_text import metres
from chirpfix.training.scoring.scores import errors_m, places_right

MIN_HELD_OUT = 50
_MAX_HELD_OUT_SHARE = 0.2
# A difference counts from this many standard errors, so that chance alone does not replace a model.
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Verdict:
    """Whether the model was replaced, and a sentence that says why."""

    replaced: bool
    reason: str


def retrain(site: Site, window_days: float, **options: Any) -> Verdict:
    """Train a candidate, and compare it with the site's model on messages that neither has seen.

    Args:
        site: The site. If it has no model yet, the candidate goes live without a comparison.
        window_days: How far back GPS labels and sensors' messages are used.
        options: Those of `chirpfix.train`.

    Returns:
        The verdict. If the model was replaced, the old one is kept as the previous model.

    Example:
        print(retrain(site, window_days=90).reason)
    """
    with training_lock(site):
        edits, last_message = site.edits("labels"), site.last_message_id()
        survey, site_options = site_survey(site, listen=False, window_days=window_days)
        if not site.model_path.exists():
            training = run_training(survey, **site_options | options)
            install(site, training.model, edits, last_message, confusions(training))
            return Verdict(True, "The site had no model, so the new one is in use.")
        current = load(site.model_path)
        check_model_belongs(site, site.model_path, current.table, current.card)
        held_out = _held_out(site, current, survey.table)
        if held_out.sum() < MIN_HELD_OUT:
            return Verdict(
                False, "Too few labelled messages have come since the last training to test a new model."
            )
        training = run_training(survey[~held_out], **site_options | options)
        verdict = compare(site, current, training.model, survey[held_out])
        if verdict.replaced:
            last_seen = int(survey.table["message"].cast(pl.Int64).to_numpy()[~held_out].max())
            install(site, training.model, edits, last_seen, confusions(training))
        return verdict


def _held_out(site: Site, current: Model, table: pl.DataFrame) -> NDArray[np.bool_]:
    """The later half of the messages that the model in use has not seen. The candidate learns the rest."""
    record = site.trainings.of(model_id(current.table))
    if not current.table:  # the gateways alone have seen no message
        unseen = pl.repeat(True, len(table), eager=True)
    elif record and record.last_message is not None:
        unseen = table["message"].cast(pl.Int64) > record.last_message
    else:
        written = datetime.fromtimestamp(site.model_path.stat().st_mtime, UTC)
        unseen = (table["time"] > (record.time if record else written)).fill_null(False)
    rows = np.flatnonzero(unseen.to_numpy())
    count = min(len(rows) // 2, max(int(_MAX_HELD_OUT_SHARE * len(table)), MIN_HELD_OUT))
    held_out = np.zeros(len(table), bool)
    held_out[rows[len(rows) - count :]] = True
    return held_out


def compare(site: Site, current: Model, candidate: Model, held_out: Messages) -> Verdict:
    """The candidate wins if it is clearly better in distance or in places, and clearly worse in neither."""
    record = site.trainings.of(model_id(current.table))
    old = _locate(site, current, held_out, record.label_edits if record else 0)
    new = _locate(site, candidate, held_out, math.inf)
    labels = held_out.table
    gains, figures = [], []
    errors = np.array([errors_m(located, labels) for located in (old, new)])
    errors = errors[:, ~np.isnan(errors).all(axis=0)]
    if errors.shape[1] > 1:
        errors[np.isnan(errors)] = np.nanmax(errors)  # giving no position counts as the worst error
        gains.append(errors[0] - errors[1])
        figures.append(f"mean error {metres(errors[1].mean())} against {metres(errors[0].mean())}")
    has_place = labels["place"].is_not_null().to_numpy()
    if has_place.sum() > 1:
        right = np.nan_to_num([places_right(located, labels)[has_place] for located in (old, new)])
        gains.append(right[1] - right[0])
        figures.append(f"right place {right[1].mean():.1%} against {right[0].mean():.1%}")
    margins = [_STANDARD_ERRORS * gain.std(ddof=1) / np.sqrt(len(gain)) for gain in gains]
    better = any(gain.mean() > margin for gain, margin in zip(gains, margins, strict=True))
    worse = any(gain.mean() < -margin for gain, margin in zip(gains, margins, strict=True))
    wins = better and not worse
    outcome = "is in use: it was better" if wins else "was discarded: it was not clearly better"
    return Verdict(
        wins, f"The new model {outcome} on {len(labels):,} held-out messages ({', '.join(figures)})."
    )


def _locate(site: Site, model: Model, messages: Messages, label_edits: float) -> pl.DataFrame:
    """Locate the site's messages, allowing for renames and for rescalings after the edit `label_edits`."""
    located = model.locate(under_sites_names(site, messages, model.card.gateways))
    numbers = pl.col("place").replace_strict(model.card.places, default=None, return_dtype=pl.Int64)
    return site.place_index().in_present_terms(
        located.with_columns(numbers), lambda change: pl.lit(change.label_edits > label_edits)
    )
