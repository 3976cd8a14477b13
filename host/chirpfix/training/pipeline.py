"""Training: fit on part of a survey, calibrate and score on the rest, then fit on all of it."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.drift import corrections
from chirpfix.drift.findings import survey_scatter
from chirpfix.model.card import Card
from chirpfix.model.model import Model
from chirpfix.training.budget import MAX_KB
from chirpfix.training.calibration import calibrate
from chirpfix.training.fit import Fit, Job
from chirpfix.training.labels import usable
from chirpfix.training.recipe import Recipe, load_recipe
from chirpfix.training.scores import errors_m, places_right, score
from chirpfix.training.splits import default_split
from chirpfix.training.table import Table
from chirpfix_core import kernel

MIN_MESSAGES = 10
# Between two visits. In the Saint Eynard log, a link's mean differs by 0.5 to 2.1 dB from day to day.
_LINK_DB = 2.0
_BEACON_DB = 2.0
_OFTEN_HEARD = 0.1
_MAX_NAMED = 50  # in each list of the card, which must stay small

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """A model, with what training saw on its way and a model file does not keep."""

    model: Model
    split: str  # the name of the validation split
    located: pl.DataFrame  # the validation messages, as located by a model that had not seen them
    labels: pl.DataFrame
    curves: list[tuple[float, float]]  # the final fit's loss and accuracy


def train(messages: Messages, **options: Any) -> Model:
    """As `run_training`, for callers that only need the model."""
    return run_training(messages, **options).model


def run_training(
    messages: Messages,
    *,
    recipe: str | Recipe = "default",
    max_kb: float = 32,
    seed: int = 0,
    gateway_numbers: Mapping[str, int] | None = None,
    place_numbers: Mapping[str, int] | None = None,
    mend: bool = True,
    progress: Callable[[float], None] | None = None,
) -> Training:
    """Fit a model to the labelled ones of `messages`, with a lookup of at most `max_kb` times 1024 bytes.

    A site passes its own `gateway_numbers` and `place_numbers`. Fingerprints of anchors give a listen model.
    With `mend`, readings from before a gateway changed are first brought in line with the newest ones.
    `progress` is called with the share done.
    On one machine, the same messages and seed give the same model.
    """
    if not 0 < max_kb <= MAX_KB:
        raise ChirpfixError(
            f"A budget of {max_kb:g} kB is too small or too large: 1 to {MAX_KB} are allowed."
        )
    if not 0 <= seed < 2**30:
        raise ChirpfixError(f"The seed must be from 0 to {2**30 - 1}.")
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    messages = usable(messages)
    if len(messages) < MIN_MESSAGES:
        raise ChirpfixError(
            f"Training needs at least {MIN_MESSAGES} labelled messages, and there are {len(messages)}."
        )
    if place_numbers:
        sites_spelling = {path.casefold(): path for path in place_numbers}
        paths = {
            path: sites_spelling[path.casefold()] for path in messages.table["place"].drop_nulls().unique()
        }
        messages = messages.with_columns(place=pl.col("place").replace(paths))
    digest = _digest(messages)
    messages, mended = corrections.mend(messages, seed) if mend else (messages, [])
    for sentence in mended:
        log.warning("%s", sentence)
    job = Job.of(messages, recipe, max_kb, seed)
    job = replace(
        job,
        gateway_numbers=gateway_numbers or job.gateway_numbers,
        place_numbers=place_numbers or job.place_numbers,
    )
    final = Fit(messages, job)
    shares = _shares_heard(messages)
    if left_out := [name for name in shares if name not in final.gateways]:
        log.warning("Left out the %d most rarely heard gateway(s) to fit %g kB", len(left_out), max_kb)
    split = default_split(messages, seed)
    curves: list[tuple[float, float]] = []
    card = Card(
        *({}, {}, recipe.name, seed, len(messages), digest, final.shape.inputs.names, split.words, {}),
        mended=mended[:_MAX_NAMED],
        often_heard={name: round(share, 2) for name, share in shares.items() if share >= _OFTEN_HEARD},
        left_out=left_out[:_MAX_NAMED],
    )

    def run(fit: Fit, done_before: float) -> Callable[[float], Table]:
        def report(share: float, loss: float, accuracy: float) -> None:
            if progress:
                progress(done_before + share / 2)
            if fit is final:
                curves.append((loss, accuracy))

        return fit.run(report)

    trial, held_out = Fit(messages[~split.held_out], job), messages[split.held_out]
    table_at, trial_card = run(trial, 0), replace(card, gateways=trial.gateways, places=trial.places)
    has_ground = trial.shape.cells > 2 * len(trial.places)
    models = {
        t: Model(bytes(table_at(t)), trial_card) for t in recipe.temperatures[: None if has_ground else 1]
    }
    temperature = min(models, key=lambda t: _typical_error(models[t], held_out))
    model = models[temperature]
    later = _as_if_revisited(held_out, seed) if split.name != "visit" and not has_ground else held_out
    located = model.locate(later)
    error_steps = errors_m(located, later.table) * kernel.GRID / job.plane.side_m
    calibration = calibrate(model.fixes(later), error_steps, places_right(located, later.table))
    table = replace(run(final, 0.5)(temperature), calibration=calibration)
    # The temperature that these very messages chose would flatter the score.
    located = models[recipe.temperatures[0]].locate(held_out)
    scores = score(located, held_out.table, calibrated=False)
    model = Model(bytes(table), replace(card, gateways=final.gateways, places=final.places, scores=scores))
    model = Model(model.table, replace(model.card, scatter_db=survey_scatter(model, messages)))
    return Training(model, split.name, located, held_out.table, curves)


def _as_if_revisited(messages: Messages, seed: int) -> Messages:
    """Calibrated on the very visits that it learnt from, a model would be too sure of itself on any other."""
    rng = np.random.default_rng(seed)
    beacons = rng.normal(0, _BEACON_DB, len(messages))[messages.owner]
    return replace(messages, rssi=messages.rssi + beacons + rng.normal(0, _LINK_DB, len(messages.rssi)))


def _typical_error(model: Model, held_out: Messages) -> float:
    """Square roots weigh the mean and the median error about alike."""
    return float(np.nansum(np.sqrt(errors_m(model.locate(held_out), held_out.table))))


def _shares_heard(messages: Messages) -> dict[str, float]:
    """The gateways that heard anything, busiest first."""
    shares = np.bincount(messages.gateway) / len(messages)
    return {messages.gateways[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable") if shares[i]}


def _digest(messages: Messages) -> str:
    receptions = messages.receptions().drop("message").with_columns(pl.col("time").dt.epoch())
    return hashlib.sha256(receptions.write_csv().encode()).hexdigest()
