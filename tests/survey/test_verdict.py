"""The gate of retraining, on made-up errors."""

import numpy as np
import polars as pl

from chirpfix.core.messages import MESSAGE_SCHEMA, conform
from chirpfix.survey.verdict import Trial, judge


def trial(*drives):
    """Each drive is a device, its spots, and the errors in metres of the current and of the new model."""
    rng = np.random.default_rng(0)
    rows = [(device, 10.0 * spot, *errors) for device, spots, *errors in drives for spot in spots]
    table = pl.DataFrame(rows, ["device", "x", "current", "candidate"], orient="row").with_columns(y=0.0)
    labels = conform(table, MESSAGE_SCHEMA)
    current, candidate = (
        labels.with_columns(y=table[model] * rng.uniform(0.8, 1.2, len(table)))
        for model in ("current", "candidate")
    )
    return Trial(labels, current, candidate)


TOWN = range(100)
UNHARMED = trial(("van", TOWN, 270, 280))
HARMED = trial(("van", TOWN, 270, 1200))


def test_a_model_that_is_better_on_new_ground_and_as_good_on_the_old_wins():
    assert judge(trial(("van", range(100, 130), 900, 300)), UNHARMED).replaced


def test_one_tracker_cannot_overrule_the_old_ground():
    verdict = judge(trial(("shifted", TOWN, 1500, 400)), HARMED)
    assert not verdict.replaced
    assert "learnt before" in verdict.reason and "labels of shifted" in verdict.reason


def test_a_busy_tracker_cannot_outvote_a_quiet_one():
    verdict = judge(trial(("shifted", range(100, 400), 1500, 400), ("van", range(5), 270, 900)), UNHARMED)
    assert not verdict.replaced and "worse for 1 of 2 devices" in verdict.reason


def test_a_depot_counts_as_one_spot():
    assert not judge(trial(("van", [0] * 500, 900, 20), ("van", range(1, 30), 300, 340)), UNHARMED).replaced


def test_two_devices_show_that_the_old_ground_has_changed():
    assert judge(trial(("van", range(20), 900, 300), ("bus", range(20, 40), 900, 300)), HARMED).replaced


def test_sensors_and_new_ground_do_not_show_that():
    sensors = [(f"sensor-{spot}", [spot] * 20, 300, 30) for spot in range(10)]
    elsewhere = [(device, range(100, 130), 900, 300) for device in ("van", "bus")]
    assert not judge(trial(*sensors, *elsewhere), HARMED).replaced
    assert judge(trial(*sensors, *elsewhere), UNHARMED).replaced
