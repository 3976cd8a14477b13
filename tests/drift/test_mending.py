import numpy as np
import pytest

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.drift.corrections import mend
from chirpfix.evaluation.trials import train_uncalibrated
from chirpfix.simulation.changed_floor import ChangedFloor
from chirpfix.simulation.city import City
from chirpfix.training.recipe import load_recipe

SURVEY = ChangedFloor(1).survey(15)


def again(day, **changes):
    return ChangedFloor(1, **changes).resurvey(8, day, 15)


def added_db(before, after, gateway):
    return np.nanmean(after.rssi_matrix([gateway]) - before.rssi_matrix([gateway]))


def test_an_ordinary_survey_is_left_alone():
    for messages in (SURVEY, Messages.concat([SURVEY, again(20)]), SURVEY.with_columns(time=None)):
        mended, notes = mend(messages)
        assert mended is messages
        assert not notes


def test_a_drive_past_fixed_sensors_is_no_change():
    city, steps = City(3000, 3, seed=1), np.arange(600)
    route = np.column_stack([1500 + 1400 * np.sin(steps / 15), 5.0 * steps])
    sensors = city.meters(city.scatter(100, 1), 8, 1, stamps=False)
    drive = city.record(route, ["van"] * len(steps), 400_000 + 10 * steps, 2, stamps=False)
    assert not mend(Messages.concat([sensors, drive]))[1]


def test_a_few_outdated_messages_are_left_to_be_outvoted():
    assert not mend(Messages.concat([again(0, gains={"library": 9}), ChangedFloor(1).survey(15, (8, 9))]))[1]


def test_each_era_is_shifted_to_the_present_whatever_the_order():
    parts = [again(40, gains={"east-stairs": 7}), SURVEY, again(20, gains={"east-stairs": -7})]
    mended, notes = mend(Messages.concat(parts))
    ends = np.cumsum([len(part) for part in parts])
    shifts = [added_db(p, mended[e - len(p) : e], "east-stairs") for p, e in zip(parts, ends, strict=True)]
    assert shifts == pytest.approx([0, 7, 14], abs=2)
    assert len(notes) == 2
    assert added_db(Messages.concat(parts), mended, "library") == 0


def test_a_change_that_was_undone_leaves_the_first_survey():
    between = ChangedFloor(1, gains={"library": 9}).resurvey(24, 20, 15)
    mended, notes = mend(Messages.concat([SURVEY, between, again(40)]))
    assert len(notes) == 1
    assert added_db(SURVEY, mended[: len(SURVEY)], "library") == 0


@pytest.mark.parametrize(("day", "kept"), [(3, True), (20, False)])
def test_a_silent_gateway_is_down_at_first_and_then_gone(day, kept):
    mended, _ = mend(Messages.concat([SURVEY, again(day, moves={"library": None})]))
    assert np.isfinite(mended.rssi_matrix(["library"])).any() == kept
    assert mended.table["down"].to_list()[-1] == (["library"] if kept else None)


def test_a_new_gateway_was_down_before_it_came():
    mended, notes = mend(Messages.concat([SURVEY, again(20, moves={"roof": (10, 30)})]))
    assert notes[0].startswith("roof appeared on 2027-01-24")
    down = mended.table["down"].to_list()
    assert down[: len(SURVEY)] == [["roof"]] * len(SURVEY)
    assert down[-1] is None


def test_a_wing_that_came_with_its_own_gateway_does_not_draw_the_old_one_to_it():
    old, wing = (ChangedFloor(1, moves={"roof": (40, 30)}) for _ in range(2))
    wing.points = {f"New {name}": (x + 30, y) for name, (x, y) in list(wing.points.items())[::4]}
    both = Messages.concat([SURVEY, wing.survey(15, days=(30, 31))])
    recipe = load_recipe("default").model_copy(update={"steps": (250, 250)})
    located = train_uncalibrated(mend(both)[0], recipe, 32).locate(old.walk(48, 5, day=40))
    assert located["place"].str.starts_with("New").mean() < 0.05


def test_training_learns_a_moved_gateway(caplog):
    floor = ChangedFloor(1, moves={"west-stairs": (10, -15)})
    both, later = Messages.concat([SURVEY, floor.resurvey(8, 20, 15)]), floor.walk(48, 10, day=30)
    recipe = load_recipe("default").model_copy(update={"steps": (1000, 1000)})
    plain, mended = (chirpfix.train(both, recipe=recipe, mend=on) for on in (False, True))
    right = [(model.locate(later)["place"] == later.table["place"]).mean() for model in (plain, mended)]
    assert right[1] > right[0] + 0.05
    assert "as if moved" in mended.card.mended[0]
    assert mended.card.mended[0] in caplog.text
