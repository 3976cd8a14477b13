"""Whether a retrained model should replace the one in use.

Labels that nobody has checked can be wrong, and one device's wrong labels agree with each other. So each
device has one vote, each spot counts once within it, and the ground that was learnt before has a veto.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from chirpfix.core.phrases import listed
from chirpfix.survey.surveys import SQUARES
from chirpfix.training.scoring.score_text import metres
from chirpfix.training.scoring.scores import errors_m, places_right

# A difference counts from this many standard errors, so that chance alone does not replace a model.
_STANDARD_ERRORS = 2
# The model in use has learnt old messages that the window keeps from the new one, so it is somewhat better
# on them even if all is well. These are a share of the error in metres, and of all messages for wrong places.
_ALLOWED_RISE_IN_ERROR = 0.2
_ALLOWED_RISE_IN_WRONG_PLACES = 0.05
# If this many devices each do better on ground that was learnt before, its old messages are out of date.
_DEVICES_THAT_OVERRULE = 2
# Fewer spots give no usable standard error. A fixed sensor thus vouches only for its own spot.
_MIN_SPOTS = 3

_GAIN = pl.col("current") - pl.col("candidate")
_MARGIN = _STANDARD_ERRORS * _GAIN.std() / pl.len().sqrt()
_CLEARLY_BETTER = (pl.len() >= _MIN_SPOTS) & (_GAIN.mean() > _MARGIN)
_CLEARLY_WORSE = (pl.len() >= _MIN_SPOTS) & (_GAIN.mean() < -_MARGIN)


@dataclass(frozen=True)
class Verdict:
    """Whether the model was replaced, and sentences that say why."""

    replaced: bool
    reason: str


class Trial(NamedTuple):
    """Labelled messages, and what each of the two models made of them."""

    labels: pl.DataFrame
    current: pl.DataFrame
    candidate: pl.DataFrame


class _Measure(NamedTuple):
    """A loss for each message: less is better."""

    losses: Callable[[Trial], pl.DataFrame]
    words: Callable[[float], str]
    name: str
    allowed_rise: pl.Expr


def judge(held_out: Trial, learnt: Trial) -> Verdict:
    """The candidate wins if it is clearly better in distance or in places, and worse in neither.

    Neither model has seen the messages of `held_out`. The model in use has learnt those of `learnt`.
    """
    better, figures, objections = False, [], []
    for measure in _MEASURES:
        new, old = _by_spot(measure, held_out), _by_spot(measure, learnt)
        if len(new):
            better |= new.select(_CLEARLY_BETTER).item()
            figures.append(_figure(measure, new))
            objections.append(_objection_on_new_messages(measure, new))
        objections.append(_objection_on_old_ground(measure, old, new))
    objection = next(filter(None, objections), None)
    tested = f"on {len(held_out.labels):,} held-out messages ({', '.join(figures)})"
    if not better:
        return Verdict(False, f"The new model was discarded: it was not clearly better {tested}.")
    if objection:
        return Verdict(False, f"The new model was discarded. It was tested {tested}, but {objection}")
    return Verdict(True, f"The new model is in use: it was better {tested}.")


def _objection_on_new_messages(measure: _Measure, new: pl.DataFrame) -> str | None:
    if new.select(_CLEARLY_WORSE).item():
        return f"its {measure.name} was clearly worse."
    devices = new.group_by("device").agg(gain=_GAIN.mean())
    gained, lost = ((devices["gain"] > 0).sum(), (devices["gain"] < 0).sum())
    if gained and lost >= gained and new.select(_CLEARLY_BETTER).item():
        return f"it was worse for {lost} of {len(devices)} devices. {_advice(new)}"
    return None


def _objection_on_old_ground(measure: _Measure, old: pl.DataFrame, new: pl.DataFrame) -> str | None:
    if not old.select(_CLEARLY_WORSE & (-_GAIN.mean() > measure.allowed_rise)).item():
        return None
    revisits = new.join(old, "spot", "semi")
    witnesses = revisits.drop_nulls("device").group_by("device").agg(better=_CLEARLY_BETTER)
    if witnesses["better"].sum() >= _DEVICES_THAT_OVERRULE:
        return None
    return f"it was worse on the ground that was learnt before ({_figure(measure, old)}). {_advice(new)}"


def _advice(new: pl.DataFrame) -> str:
    gains = new.drop_nulls("device").group_by("device").agg(gain=_GAIN.sum())
    names = gains.filter(pl.col("gain") > 0).sort("gain", "device", descending=[True, False])["device"]
    whose = f" of {listed(names.to_list(), 3)}" if len(names) else ""
    return (
        f"If the new labels{whose} are wrong, leave them out with `chirpfix learning exclude`. "
        "If they are right, run `chirpfix train`."
    )


def _figure(measure: _Measure, spots: pl.DataFrame) -> str:
    candidate, current = spots.select("candidate", "current").mean().row(0)
    return f"{measure.name} {measure.words(candidate)} against {measure.words(current)}"


def _by_spot(measure: _Measure, trial: Trial) -> pl.DataFrame:
    """Each model's mean loss, for each device and spot."""
    spot = pl.struct(pl.col("place").str.to_lowercase(), *SQUARES)
    losses = trial.labels.select("device", spot=spot.hash()).hstack(measure.losses(trial))
    return losses.drop_nulls(["current", "candidate"]).group_by("device", "spot").mean()


def _errors(trial: Trial) -> pl.DataFrame:
    errors = np.array([errors_m(located, trial.labels) for located in (trial.current, trial.candidate)])
    missing = np.isnan(errors)
    errors[missing & ~missing.all(axis=0)] = np.nanmax(errors, initial=0)  # no position is the worst error
    return pl.DataFrame({"current": errors[0], "candidate": errors[1]}, nan_to_null=True)


def _wrong_places(trial: Trial) -> pl.DataFrame:
    right = np.nan_to_num([places_right(each, trial.labels) for each in (trial.current, trial.candidate)])
    wrong = np.where(trial.labels["place"].is_null().to_numpy(), np.nan, 1 - right)
    return pl.DataFrame({"current": wrong[0], "candidate": wrong[1]}, nan_to_null=True)


_MEASURES = (
    _Measure(_errors, metres, "mean error", _ALLOWED_RISE_IN_ERROR * pl.col("current").mean()),
    _Measure(_wrong_places, "{:.1%}".format, "share of wrong places", pl.lit(_ALLOWED_RISE_IN_WRONG_PLACES)),
)
