"""The radio map, and what training makes of the ground between the surveyed spots."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.drift.corrections import mend
from chirpfix.training.ground.floors import find_floors
from chirpfix.training.ground.radio_map import RadioMap
from chirpfix.training.ground.spots import MAX_SPOTS, Spots
from chirpfix.training.ground.synthesis import choose_targets
from chirpfix.training.labels import usable
from chirpfix.training.scoring.score_text import describe
from chirpfix.training.scoring.scores import score

GRID = np.stack(np.meshgrid(np.arange(0.0, 100, 10), np.arange(0.0, 100, 10)), axis=-1).reshape(-1, 2)


def test_the_map_recovers_path_loss_and_a_shadow_between_the_spots():
    def level(points):
        shadow = 12 * np.exp(-((points - (70, 30)) ** 2).sum(axis=1) / 400)
        return -40 - 30 * np.log10(np.linalg.norm(points - (-20, 60), axis=1)) - shadow

    points = np.repeat(GRID, 10, axis=0)
    measured = level(points) + np.random.default_rng(0).normal(0, 2, len(points))
    spots, rows = Spots.of(points, np.zeros(len(points), int)), np.arange(len(points))
    radio_map = RadioMap(spots, rows, 0 * rows, measured, np.full((1, 2), np.nan))
    between = GRID[GRID.max(axis=1) < 90] + 5
    found = radio_map.predict(between, np.zeros(len(between), int))
    assert np.abs(found.level[:, 0] - level(between)).mean() < 0.7
    assert found.chance.min() > 0.95
    assert radio_map.predict(np.array([[300.0, 0]]), np.zeros(1, int)).deviation_db > found.deviation_db.max()


def test_a_large_survey_is_grouped_into_few_spots():
    spots = Spots.of(np.random.default_rng(0).uniform(0, 5000, (20_000, 2)), np.zeros(20_000, int))
    assert MAX_SPOTS / 2 < len(spots) <= MAX_SPOTS
    assert spots.messages.sum() == 20_000


def test_synthetic_messages_reach_further_beyond_a_town_than_through_a_wall():
    def share_beyond(scale):
        spots = Spots.of(scale * GRID, np.zeros(len(GRID), int))
        targets = choose_targets(spots, 0, np.random.default_rng(0))
        return (np.abs(targets.points / scale - 45).max(axis=1) > 55).mean()

    assert share_beyond(1) < 0.05 < 0.1 < share_beyond(100)


def test_floors_are_the_parts_that_lie_on_top_of_each_other():
    places = pl.Series([f"Hall/{floor}/{i}" for floor in ("Ground", "First") for i in range(len(GRID))])
    assert find_floors(places, np.vstack([GRID, GRID + 1])).tolist() == [2] * 100 + [1] * 100
    assert not find_floors(places, np.vstack([GRID, GRID + 100])).any()


def test_a_room_that_was_surveyed_ten_times_as_long_is_no_likelier(quick):
    def two_rooms(hall, store, seed):
        rng = np.random.default_rng(seed)
        rooms = ["hall"] * hall + ["store"] * store
        rssi = rng.normal(np.repeat([-80, -84], [hall, store]), 4)
        return chirpfix.read(
            pl.DataFrame(
                {"gateway": "roof", "rssi": rssi.round(), "place": rooms, "message": range(len(rooms))}
            )
        )

    located = chirpfix.train(two_rooms(1000, 100, 0), recipe=quick).locate(two_rooms(500, 500, 1))
    assert (located["place"][:500] == "hall").mean() > 0.6
    assert (located["place"][500:] == "store").mean() > 0.6


def test_a_busy_gps_tracker_does_not_outvote_an_indoor_survey(survey, caplog):
    van = survey.with_columns(place=None, x=None, y=None, latitude=51.2, longitude=4.4, device=pl.lit("van"))
    kept = usable(chirpfix.Messages.concat([survey, van, van]))
    assert kept.table["x"].count() == len(kept) == len(survey)
    assert "in degrees, not metres" in caplog.text


def test_a_gateway_that_has_heard_something_since_is_not_dropped_as_silent(survey):
    revisit = chirpfix.Messages.from_receptions(survey.receptions().filter(pl.col("gateway") != "library"))
    both = chirpfix.Messages.concat(
        [survey, revisit.with_columns(time=pl.col("time") + pl.duration(days=30))]
    )
    library = both.gateways.index("library")
    assert library not in mend(both)[0].gateway
    assert (
        library
        in mend(both, last_heard={"library": both.table["time"].max() + timedelta(hours=1)})[0].gateway
    )


def test_train_and_evaluate_give_the_same_scores(survey, quick):
    gateways = pl.DataFrame({"gateway": ["library", "west-stairs"], "x": [5.0, -12], "y": [55.0, 9]})
    scores = chirpfix.train(survey, recipe=quick, gateways=gateways).card.scores
    assert scores == chirpfix.evaluate(survey, recipe=quick, gateways=gateways)[0].scores
    assert scores["tracked"]["mean_m"] < scores["mean_m"] < scores["unseen_ground"]["mean_m"]
    assert scores["unseen_ground"]["mean_m"] < min(one["mean_m"] for one in scores["baselines"].values())
    assert scores["baselines"].keys() == {"constant", "gateway_centroid"}


@pytest.mark.parametrize(("mean_m", "warned"), [(540, False), (668, True)])
def test_the_user_is_told_when_a_constant_guess_does_as_well(mean_m, warned):
    errors = {"mean_m": mean_m, "median_m": 500, "p90_m": 900}
    scores = {"messages": 9, "unknown": 0, "unheard": 0, "baselines": {"constant": errors | {"mean_m": 541}}}
    assert (
        "no better than always giving the same answer" in describe("later times", scores | errors)
    ) == warned


def test_real_walks_are_tracked_with_an_honest_radius(real_data, quick):
    walks = chirpfix.read(real_data / "tetam-walks.csv")
    recipe = quick.model_copy(update={"steps": (1000, 1000)})
    model = chirpfix.train(chirpfix.read(real_data / "tetam-points.csv.gz"), recipe=recipe)
    scores = score(model.locate(walks, track=True), walks.table)
    assert scores["mean_m"] < 2.05  # a random forest with its best running mean
    assert scores["radius_coverage"] > 0.85
    assert scores["unknown"] <= 0.05 * len(walks)


def test_a_room_with_a_tenth_of_the_messages_is_not_learnt_by_heart(real_data):
    survey, test = (
        chirpfix.read(real_data / f"cases/uneven-survey/{part}.csv") for part in ("train", "test")
    )
    right = test.table.select(
        "place", right=chirpfix.train(survey).locate(test)["place"] == test.table["place"]
    )
    assert right.group_by("place").mean()["right"].min() >= 0.62
