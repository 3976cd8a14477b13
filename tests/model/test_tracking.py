from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix.model import smoothing, tracks
from chirpfix.simulation.floor import Floor
from chirpfix.training.scoring.scores import at_level, errors_m
from chirpfix_core import kernel

FLOOR = Floor()


def rooms(located):
    return at_level(located["place"], 2)


def each_its_own_device(stops, count, **options):
    return chirpfix.Messages.concat(
        [FLOOR.record([stop], count, 9, f"thing-{i}", **options) for i, stop in enumerate(stops)]
    )


@pytest.fixture(scope="module")
def resting():
    """Twelve things anywhere in their rooms, for a day."""
    return each_its_own_device(FLOOR.anywhere(12), 288, seconds_apart=300)


@pytest.fixture(scope="module")
def town(real_data, quick):
    survey, test = (chirpfix.read(real_data / f"antwerp-{part}.csv.gz") for part in ("train", "test"))
    return chirpfix.train(survey, recipe=quick), test


def test_things_at_rest_stop_changing_rooms(model, resting):
    def changes(located):
        return (
            located.with_columns(rooms(located))
            .group_by("device")
            .agg(pl.col("place").rle_id().max())["place"]
            .sum()
        )

    assert changes(model.locate(resting, track=True)) <= 12 < changes(model.locate(resting)) / 4


def test_the_radius_of_a_thing_at_rest_stops_at_the_error_that_remains(model, resting):
    located = model.locate(resting, track=True)
    assert (errors_m(located, resting.table) <= located["radius_m"].to_numpy()).mean() > 0.8
    assert located["radius_m"].min() > 1


@pytest.mark.parametrize("seconds", [0.5, 60, 3600, 86_400])
def test_a_thing_settles_and_is_followed_when_moved_at_any_interval(model, seconds):
    stops = [(place, *FLOOR.points[place]) for place in ("A/A501/1", "B/B503/4")]
    moved = FLOOR.record(stops, 150, 9, "parcel", seconds_apart=seconds)
    tracked, single = model.locate(moved, track=True), model.locate(moved)
    assert rooms(tracked)[5:150].unique().to_list() == ["a/a501"]
    assert rooms(tracked)[153:].unique().to_list() == ["b/b503"]
    assert tracked["x"][50:150].std() < single["x"][50:150].std() / 2


def test_tracking_does_not_hold_back_a_thing_that_moves_far_between_messages(model):
    ends = [(None, 2.0 + 7 * abs(i % 6 - 3), 3.0) for i in range(200)]
    shuttle = FLOOR.record(ends, 1, 9, "parcel", seconds_apart=30)
    single, tracked = (
        errors_m(model.locate(shuttle, track=on), shuttle.table).mean() for on in (False, True)
    )
    assert tracked < 1.1 * single


def test_later_messages_improve_a_walk(model):
    there_and_back = np.append(np.linspace(1, 23, 60), np.linspace(23, 1, 60))
    walk = chirpfix.Messages.concat(
        [
            FLOOR.record([(None, x, y) for x in there_and_back], 1, 9, f"at-{y}", seconds_apart=0.5)
            for y in (3, 13)
        ]
    )
    single, tracked, smoothed = (
        errors_m(model.locate(walk, **options), walk.table).mean()
        for options in ({}, {"track": True}, {"smooth": True})
    )
    assert smoothed < 0.95 * tracked < 0.95 * single


def test_smoothing_keeps_devices_apart(model, walk):
    resting = FLOOR.record(FLOOR.anywhere(1), smoothing._BLOCK + 2000, 9, "parcel", seconds_apart=300)
    others = chirpfix.Messages.concat([walk.with_columns(device=pl.lit(f"a{i}")) for i in range(5)])
    assert len(others) < smoothing._BLOCK < len(others) + len(walk)
    for own in walk, resting:
        among_others = model.locate(chirpfix.Messages.concat([others, own]), smooth=True)[len(others) :]
        assert among_others.drop("message").equals(model.locate(own, smooth=True).drop("message"))


@pytest.mark.parametrize("how", ["track", "smooth"])
def test_the_parts_that_threads_follow_do_not_show(model, resting, monkeypatch, how):
    twice = chirpfix.Messages.concat([resting, resting.with_columns(device="other " + pl.col("device"))])
    shuffled = twice[np.random.default_rng(0).permutation(len(twice))]
    whole = model.locate(shuffled, **{how: True})
    monkeypatch.setattr(tracks, "MESSAGES_PER_PART", 500)
    assert model.locate(shuffled, **{how: True}).equals(whole)


def test_a_beacon_cannot_smooth(model, walk):
    with pytest.raises(chirpfix.ChirpfixError, match="only on the host"):
        model.locate(walk, smooth=True, on="micropython")


def test_things_outside_are_not_sure_of_a_room(model):
    located = model.locate(each_its_own_device(FLOOR.outside(60, 15, 60), 10), track=True)
    assert (located["confidence"] >= 0.9).mean() <= 0.03


def test_a_parcel_in_a_cabinet_is_still_located(model):
    shielded = each_its_own_device(FLOOR.anywhere(24), 10, loss_db=15)
    located = model.locate(shielded, track=True)
    assert (located["status"] == "located").mean() > 0.6
    assert (rooms(located) == at_level(shielded.table["place"])).mean() > 0.85


def test_labels_are_never_looked_at(model, walk):
    bare = walk.with_columns(place=None, x=None, y=None)
    assert model.locate(bare, smooth=True).equals(model.locate(walk, smooth=True))


def test_quick_messages_that_share_their_errors_do_not_make_the_room_flap(real_data, quick):
    survey, test = (chirpfix.read(real_data / f"cases/worn-tag/{part}.csv.gz") for part in ("train", "test"))
    places = chirpfix.train(survey, recipe=quick).locate(test, track=True)["place"]
    assert places.rle_id().max() <= 36
    assert (places == test.table["place"]).mean() >= 0.97


def test_one_clear_message_ends_a_long_rest(model):
    stops = [(place, *FLOOR.points[place]) for place in ("A/A501/1", "B/B503/4")]
    moved = FLOOR.record(stops, 100, 9, "parcel", seconds_apart=300)
    assert rooms(model.locate(moved, track=True))[99:101].to_list() == ["a/a501", "b/b503"]


def test_quick_messages_do_not_draw_a_thing_to_the_middle_of_a_large_map(town):
    model, test = town
    things = test[:300].with_columns(device=pl.col("message"))
    times = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=i / 20) for i in range(20)]
    burst = chirpfix.Messages.concat([things.with_columns(time=pl.lit(time)) for time in times])
    single = errors_m(model.locate(things), things.table).mean()
    tracked = errors_m(model.locate(burst, track=True), burst.table)[-len(things) :].mean()
    assert tracked < 1.05 * single


def test_the_radius_widens_for_a_message_that_is_unlike_the_survey(town):
    model, test = town
    fixes = model.fixes(test)
    factor, misfit = fixes[:, kernel.RIM] / kernel.UNIT, fixes[:, kernel.MISFIT] / kernel.MISFIT_UNIT
    assert factor[misfit <= 1].min() == 1
    assert factor[misfit >= 2.5].min() >= 2
