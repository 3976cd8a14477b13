"""Training: score a model of part of the survey on the rest, then fit all of it."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.drift import corrections
from chirpfix.drift.findings import survey_scatter
from chirpfix.model.model import Model
from chirpfix.training.calibration import calibrate, observe
from chirpfix.training.fit import Fit, Fitted, Job, Progress, numbered
from chirpfix.training.gateway_model import (
    gateway_fields,
    gateway_model,
    is_too_few_for_a_lookup,
    without_faulty,
)
from chirpfix.training.ground.gateway_positions import GatewayTable, gateway_positions
from chirpfix.training.labels import MIN_MESSAGES, check_are_messages, usable
from chirpfix.training.lookup.budget import MAX_KB
from chirpfix.training.recipe import DEFAULT_KB, Recipe, load_recipe, own_settings
from chirpfix.training.register import with_logged_register
from chirpfix.training.scans import with_fixed_access_points
from chirpfix.training.scoring.assessment import assess
from chirpfix.training.scoring.splits import covers_ground, default_split
from chirpfix.training.validation import Validation, as_on_another_day, validate

_OFTEN_HEARD = 0.1
_MAX_NAMED = 50  # in each list of the card, which must stay small

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """A model, with what training saw on its way and a model file does not keep."""

    model: Model
    curves: list[tuple[float, float]] = field(default_factory=list)  # the last fit's loss and accuracy
    ground_scores: dict[str, Any] = field(default_factory=dict)  # of a trial fit, on ground it had not seen
    split: str = ""  # the name of the split that the card's scores come from
    located: pl.DataFrame = field(default_factory=pl.DataFrame)  # what was made of the held-out `labels`
    labels: pl.DataFrame = field(default_factory=pl.DataFrame)


def train(
    messages: Messages,
    *,
    recipe: str | Recipe = "default",
    max_kb: float = DEFAULT_KB,
    seed: int = 0,
    gateways: GatewayTable | None = None,
    mend: bool = True,
    progress: Progress | None = None,
) -> Model:
    """Fit a model to the labelled messages. On one machine, the same messages and seed give the same model.

    Args:
        messages: As from `chirpfix.read`. Fingerprints of anchors give a model for listen mode.
        recipe: "default", "indoor-paper", or the path of a TOML file.
        max_kb: The largest lookup, in units of 1,024 bytes.
        seed: Of the random choices.
        gateways: A file or Polars frame of gateway, latitude, longitude or of gateway, x, y.
            Without ten labelled messages that have an RSSI, the model is these gateways alone.
        mend: False takes the survey as it is, even if a gateway changed while it was made.
        progress: A function that is called with the share done.

    Returns:
        The model. `model.card.scores` says how a model of part of the survey did on the rest.

    Example:
        >>> chirpfix.train(chirpfix.read("survey.csv"), gateways="gateways.csv").save("model.cfx")
    """
    return run_training(
        messages, recipe=recipe, max_kb=max_kb, seed=seed, gateways=gateways, mend=mend, progress=progress
    ).model


def run_training(
    messages: Messages,
    *,
    recipe: str | Recipe = "default",
    max_kb: float = DEFAULT_KB,
    seed: int = 0,
    gateways: GatewayTable | None = None,
    mend: bool = True,
    progress: Progress | None = None,
    gateway_numbers: Mapping[str, int] | None = None,
    place_numbers: Mapping[str, int] | None = None,
    last_heard: Mapping[str, datetime] | None = None,
    scored: bool = True,
) -> Training:
    """As `train`. The scores are those of `evaluate`, which fits the same model on the same split.

    A site also passes its own `gateway_numbers` and `place_numbers`, and when each gateway was `last_heard`.
    """
    if not 0 < max_kb <= MAX_KB:
        raise ChirpfixError(
            f"A budget of {max_kb:g} kB is too small or too large: 1 to {MAX_KB} are allowed."
        )
    if not 0 <= seed < 2**30:
        raise ChirpfixError(f"The seed must be from 0 to {2**30 - 1}.")
    check_are_messages(messages)
    messages = with_logged_register(messages, gateways)
    if is_too_few_for_a_lookup(messages):
        if len(positions := gateway_positions(messages, gateways)):
            return Training(gateway_model(messages, positions, gateway_numbers, seed if scored else None))
        if len(messages.rssi) and np.isnan(messages.rssi).all():
            raise ChirpfixError("Arrival times need the gateways' coordinates. Give them with --gateways.")
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    survey, access_points = _survey_of(messages, place_numbers or {})
    if access_points:
        gateway_numbers = {**(gateway_numbers or numbered(survey.without_scans().gateways)), **access_points}
    positions = gateway_positions(survey, gateways)
    fields = gateway_fields(messages, positions)
    job = Job(
        recipe, int(max_kb * 1024), seed, gateway_numbers, place_numbers, without_faulty(positions, fields)
    )
    run = _Run(survey, job, fields, mend, last_heard or {}, progress or (lambda _: None))
    return run.score_and_fit() if scored else run.fit()


def _survey_of(messages: Messages, places: Iterable[str]) -> tuple[Messages, Mapping[str, int]]:
    """The messages that can teach a lookup, spelt as `places` are, and the access points' numbers."""
    survey = usable(messages).with_rssi()
    survey, access_points = with_fixed_access_points(survey[np.diff(survey.starts) > 0])
    if len(survey) < MIN_MESSAGES:
        raise ChirpfixError(
            f"Training needs at least {MIN_MESSAGES} labelled messages, and there are {len(survey)}."
        )
    if spelling := {path.casefold(): path for path in places}:
        paths = {path: spelling[path.casefold()] for path in survey.table["place"].drop_nulls().unique()}
        survey = survey.with_columns(place=pl.col("place").replace(paths))
    return survey, access_points


@dataclass(frozen=True)
class _Run:
    """The fits that one survey needs."""

    survey: Messages
    job: Job
    gateway_fields: dict[str, Any]
    mend: bool
    last_heard: Mapping[str, datetime]
    progress: Progress

    def fit(self) -> Training:
        """A calibrated model of the whole survey, without scores."""
        survey, mended = self._mended(self.survey)
        final = Fit(survey, self.job)
        validation = validate(survey, self.job, self._between(0, 0.3))
        fitted = final.run(self._between(0.3, 1))
        return Training(
            self._finish(fitted, validation, survey, mended), fitted.curves, validation.ground_scores
        )

    def score_and_fit(self) -> Training:
        survey, mended = self._mended(self.survey)
        final = Fit(survey, self.job)  # first, so that a budget that is too small is refused at once
        split = default_split(self.survey, self.job.seed)
        trained_on, held_out = self.survey[~split.held_out], self.survey[split.held_out]

        part = self._mended(trained_on)[0]
        validation = validate(part, self.job, self._between(0, 0.2))
        scored = self._calibrated(Fit(part, self.job).run(self._between(0.2, 0.6)), validation)
        if trained_on.arrival_ns is not None:  # its delays must not be learnt from what it is scored on
            timing = gateway_fields(trained_on, self.job.gateway_positions)
            scored = Model(scored.table, replace(scored.card, **timing))
        located, scores = assess(scored, trained_on, held_out)
        if validation.ground_scores:
            scores["unseen_ground"] = validation.ground_scores

        # This model has seen more than the trial fit, so it says better what the final one will do.
        later = observe(
            scored, as_on_another_day(held_out, self.survey, split.name, self.job.seed), self.survey
        )
        fitted = final.run(self._between(0.6, 1))
        model = self._finish(fitted, replace(validation, later=later), survey, mended)
        model = Model(model.table, replace(model.card, held_out=split.words, scores=scores))
        return Training(model, fitted.curves, validation.ground_scores, split.name, located, held_out.table)

    def _mended(self, survey: Messages) -> tuple[Messages, list[str]]:
        return corrections.mend(survey, self.last_heard) if self.mend else (survey, [])

    def _between(self, start: float, end: float) -> Progress:
        return lambda share: self.progress(start + share * (end - start))

    def _calibrated(self, fitted: Fitted, validation: Validation) -> Model:
        model = fitted.model(calibrate([validation.later, validation.ground], covers_ground(self.survey)))
        return Model(model.table, replace(model.card, **self.gateway_fields))

    def _finish(self, fitted: Fitted, validation: Validation, survey: Messages, mended: list[str]) -> Model:
        for sentence in mended:
            log.warning("%s", sentence)
        model, shares = self._calibrated(fitted, validation), _shares_heard(survey)
        if left_out := [name for name in shares if name not in model.card.gateways]:
            budget_kb = self.job.max_bytes / 1024
            log.warning("Left out the %d most rarely heard gateway(s) to fit %g kB", len(left_out), budget_kb)
        card = replace(
            model.card,
            own_recipe=own_settings(self.job.recipe),
            max_kb=self.job.max_bytes / 1024,
            data_digest=_digest(self.survey),
            mended=mended[:_MAX_NAMED],
            often_heard={name: round(share, 2) for name, share in shares.items() if share >= _OFTEN_HEARD},
            scatter_db=survey_scatter(model, survey),
            left_out=left_out[:_MAX_NAMED],
        )
        return Model(model.table, card)


def _shares_heard(messages: Messages) -> dict[str, float]:
    """The gateways that heard anything, busiest first."""
    shares = np.bincount(messages.gateway) / len(messages)
    return {messages.gateways[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable") if shares[i]}


def _digest(messages: Messages) -> str:
    receptions = messages.receptions().drop("message").with_columns(pl.col("time").dt.epoch())
    return hashlib.sha256(receptions.write_csv().encode()).hexdigest()
