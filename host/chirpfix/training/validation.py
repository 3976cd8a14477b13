"""A trial fit on part of a survey, which shows how far to trust the model."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.training.calibration import observe
from chirpfix.training.fit import Fit, Job, Progress
from chirpfix.training.scoring.scores import in_brief, score
from chirpfix.training.scoring.splits import (
    ImpossibleSplit,
    count_positions,
    covers_ground,
    default_split,
    split_by,
    visits,
)

_EFFORT = 0.4  # of the recipe's steps
_GROUND_BESIDE_TIME = 50  # as how many later messages the unseen ground counts in calibration
_MIN_POSITIONS = 8  # for holding out ground
# Between two visits. In the Saint Eynard log, a link's mean differs by 0.5 to 2.1 dB from day to day,
# and that device was not even moved. One that is put back a hand's width away also meets other fading.
_LINK_DB = 3.0
_BEACON_DB = 2.0


@dataclass(frozen=True)
class Validation:
    """`later` and `ground` are samples for `calibrate`: of the default split, and of unseen ground."""

    later: pl.DataFrame = field(default_factory=pl.DataFrame)
    ground: pl.DataFrame = field(default_factory=pl.DataFrame)
    ground_scores: dict[str, Any] = field(default_factory=dict)


def validate(survey: Messages, job: Job, progress: Progress) -> Validation:
    """One fit is held out from both blocks of ground and the default split, since a model meets both."""
    ground = survey[:0]
    try:
        if count_positions(survey) >= _MIN_POSITIONS:
            blocks = split_by("block", survey, job.seed).held_out
            survey, ground = survey[~blocks], survey[blocks]
        split = default_split(survey, job.seed)
    except ImpossibleSplit:
        return Validation()
    fitted = Fit(survey[~split.held_out], job).run(progress, _EFFORT)
    later = as_on_another_day(survey[split.held_out], survey, split.name, job.seed)
    model = fitted.model()
    # A place that was held out with its ground can only be wrong, which says nothing of the confidence.
    ground = ground.with_columns(place=None)
    scores = in_brief(score(model.locate(ground), ground.table, calibrated=False))
    # Later messages of a drive show how often things are on new ground. Random rows and named points do not.
    if split.name == "time" and covers_ground(survey):
        weight = min(_GROUND_BESIDE_TIME / len(later), 1)
        return Validation(observe(model, later), observe(model, ground, weight), scores)
    return Validation(observe(model, later), observe(model, ground, must_cover=True), scores)


def as_on_another_day(held_out: Messages, survey: Messages, split: str, seed: int) -> Messages:
    """Calibrated on the very visits that it learnt from, a model would be too sure of itself on any other."""
    if split == "visit" or covers_ground(survey):
        return held_out
    # A change lasts for a whole visit, so tracking cannot average it away.
    rng, visit = np.random.default_rng(seed), visits(held_out.table).to_numpy()[held_out.owner]
    _, link = np.unique(np.column_stack([visit, held_out.gateway]), axis=0, return_inverse=True)
    beacons, links = rng.normal(0, _BEACON_DB, visit.max() + 1), rng.normal(0, _LINK_DB, link.max() + 1)
    return replace(held_out, rssi=held_out.rssi + beacons[visit] + links[link])
