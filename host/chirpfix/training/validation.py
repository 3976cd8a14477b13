"""A trial fit on part of a survey, which shows how far to trust the model."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.geometry import Plane, axes
from chirpfix.core.messages import Messages
from chirpfix.training.calibration import observe
from chirpfix.training.fit import Fit, Job, Progress
from chirpfix.training.ground.floors import find_floors
from chirpfix.training.ground.spots import Spots
from chirpfix.training.scoring.scores import in_brief, score
from chirpfix.training.scoring.splits import ImpossibleSplit, covers_ground, default_split, split_by, visits

_EFFORT = 0.4  # of the recipe's steps; a weaker model errs on the safe side
# The weight of held-out blocks beside later times of open ground, which hold their own share of new ground.
_GROUND_BESIDE_TIME = 0.25
# Between two visits. In the Saint Eynard log, a link's mean differs by 0.5 to 2.1 dB from day to day,
# and that device was not even moved. One that is put back a hand's width away also meets other fading.
_LINK_DB = 3.0
_BEACON_DB = 2.0
_MIN_AROUND = 500  # messages from around named points; a small survey's are used again, or its radius is luck


@dataclass(frozen=True)
class Validation:
    """`later` and `ground` are samples for `calibrate`: of the default split, and of unseen ground."""

    later: pl.DataFrame = field(default_factory=pl.DataFrame)
    ground: pl.DataFrame = field(default_factory=pl.DataFrame)
    ground_scores: dict[str, Any] = field(default_factory=dict)


def validate(survey: Messages, job: Job, progress: Progress) -> Validation:
    """One fit meets the default split, and unseen ground: whole blocks, or what lies around named points."""
    rest, ground = survey, None
    try:
        if covers_ground(survey):
            blocks = split_by("block", survey, job.seed).held_out
            rest, ground = survey[~blocks], survey[blocks]
        split = default_split(rest, job.seed)
    except ImpossibleSplit:
        return Validation()
    model, later = Fit(rest[~split.held_out], job).run(progress, _EFFORT).model(), rest[split.held_out]
    # The place of unseen ground may be one that the model lacks, which says nothing of the confidence.
    ground = (ground or _around_the_points(later, survey, job.seed)).with_columns(place=None)
    weight = _GROUND_BESIDE_TIME if split.name == "time" and covers_ground(survey) else 1
    return Validation(
        observe(model, as_on_another_day(later, survey, split.name, job.seed), survey),
        observe(model, ground, survey, weight),
        in_brief(score(model.locate(ground), ground.table, calibrated=False)),
    )


def as_on_another_day(held_out: Messages, survey: Messages, split: str, seed: int) -> Messages:
    """Calibrated on the very visits that it learnt from, a model would be too sure of itself on any other."""
    return held_out if split == "visit" or covers_ground(survey) else _with_other_fading(held_out, seed)


def _with_other_fading(messages: Messages, seed: int) -> Messages:
    """A change lasts for a whole visit, so tracking cannot average it away."""
    rng, visit = np.random.default_rng(seed), visits(messages.table).to_numpy()[messages.owner]
    _, link = np.unique(np.column_stack([visit, messages.gateway]), axis=0, return_inverse=True)
    beacons, links = rng.normal(0, _BEACON_DB, visit.max() + 1), rng.normal(0, _LINK_DB, link.max() + 1)
    return replace(messages, rssi=messages.rssi + beacons[visit] + links[link])


def _around_the_points(held_out: Messages, survey: Messages, seed: int) -> Messages:
    """Things do not stand on the surveyed points, but anywhere up to half the way to the next ones."""
    copies = range(-(-_MIN_AROUND // len(held_out)))
    device = pl.col("device").fill_null("")
    held_out = Messages.concat([held_out.with_columns(device=device + f" {copy}") for copy in copies])
    plane = Plane.around(survey.table)
    surveyed, points = plane.metres(survey.table), plane.metres(held_out.table)
    located = ~np.isnan(surveyed[:, 0])
    if np.isnan(points).all():
        return held_out[:0]
    spots = Spots.of(surveyed[located], find_floors(survey.table["place"], surveyed)[located])
    points += np.median(spots.spacing_m) * np.random.default_rng(seed).uniform(-1, 1, points.shape) / 2
    moved = zip(axes(plane.geographic), plane.coordinates(points).T, strict=True)
    columns = {axis: pl.Series(values, nan_to_null=True) for axis, values in moved}
    return _with_other_fading(held_out, seed).with_columns(**columns)
