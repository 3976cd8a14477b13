"""What a site's model learns from, and retraining it."""

import asyncio
import json
import os
import signal
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

import chirpfix
from chirpfix.core.errors import ChirpfixError
from chirpfix.site.labels.sources import MAX_MESSAGES_PER_SENSOR, remove_sensor, set_included, set_sensor
from chirpfix.site.labels.store import LABEL_COLUMNS
from chirpfix.site.messages.imports import import_messages
from chirpfix.site.trainings import check_model_belongs
from chirpfix.survey.background_training import BackgroundTraining
from chirpfix.survey.layout import remove_place
from chirpfix.survey.progress import survey_progress
from chirpfix.survey.retraining import compare, retrain
from chirpfix.survey.surveys import site_survey
from chirpfix.training.recipe import load_recipe
from tests.service.rig import DEMO_MODEL, FLOOR, START, asynchronous, install_model, running, until
from tests.site.messages.test_messages import NOON, heard
from tests.site.registers.test_plans import picture

HERE = "A/A501/1"


def add(site, device, count, **label):
    """One message a day."""
    times = (NOON + timedelta(days=day) for day in range(count))
    import_messages(site, heard(*({"device": device, "time": time, **label} for time in times)))


def taught_by(site, **options):
    return dict(site_survey(site, False, **options)[0].table["device"].value_counts().rows())


def test_gps_fixes_do_not_outnumber_an_indoor_survey(site):
    plan = site.plans.add("Ground", picture(), width_m=20)
    site.places.add(HERE, x=1, y=2, plan=plan.number)
    add(site, "beacon", 3, place=HERE)
    add(site, "tracker", 9, latitude=51.0, longitude=4.0)
    assert site_survey(site, False)[0].table.select("x", "latitude").rows() == [(1, None)] * 3


def test_training_gets_the_gateways_coordinates_and_when_they_were_last_heard(site):
    add(site, "beacon", 2, x=1.0, y=2.0, gateway="tower")
    add(site, "parcel", 5, gateway="library")
    site.gateways.place("tower", latitude=51, longitude=4)
    assert site_survey(site, False)[1]["gateways"] is None
    site.gateways.place("tower", x=3, y=4)
    options = site_survey(site, False)[1]
    assert options["gateways"].rows() == [("tower", 3, 4)]
    assert options["last_heard"] == {"tower": NOON + timedelta(days=1), "library": NOON + timedelta(days=4)}
    assert site.gateways.get("tower").latitude == 51


def test_removed_and_excluded_devices_are_left_out(site, cli):
    add(site, "beacon", 3, place=HERE)
    for name in ("good", "bad"):
        add(site, name, 4, latitude=51.0, longitude=4.0)
    site.devices.remove("bad")
    site.devices.remove("beacon")
    assert taught_by(site) == {"beacon": 3, "good": 4}
    cli("learning", "exclude", "beacon", "good", "--site", site.folder)
    assert not any(place.messages for place in survey_progress(site).places)
    with pytest.raises(ChirpfixError, match="left out"):
        taught_by(site)
    set_included(site, ["bad"], True)
    assert taught_by(site) == {"bad": 4}


def test_sensors_are_labels_and_the_window_keeps_the_survey(new_site, database_url, cli):
    site = new_site(database_url)
    site.places.add(HERE, latitude=50, longitude=3)
    add(site, "beacon", 3, place=HERE)
    add(site, "tracker", 450, latitude=51.0, longitude=4.0)
    add(site, "thermostat", 450)
    add(site, "meter", 450)
    set_sensor(site, "thermostat", place=HERE.lower(), since=NOON + timedelta(days=400))
    set_sensor(site, "meter", degrees=(52, 5))
    with pytest.raises(ChirpfixError, match="--since"):
        set_sensor(site, "meter", degrees=(53, 5))
    assert taught_by(site) == {
        "beacon": 3,
        "tracker": 450,
        "thermostat": 50,
        "meter": MAX_MESSAGES_PER_SENSOR,
    }
    assert taught_by(site, window_days=9.5) == {"beacon": 3, "tracker": 10, "thermostat": 10, "meter": 10}
    labels = site_survey(site, False)[0].table.select("device", "place", "latitude").unique().rows()
    assert {("thermostat", HERE, 50), ("meter", None, 52)} < set(labels) and len(labels) == 4
    with pytest.raises(ChirpfixError, match="sensor thermostat"):
        remove_place(site, site.place_numbers()[HERE])
    remove_sensor(site, "meter")
    assert "meter" not in taught_by(site)
    if not database_url:
        cli(
            "learning",
            "sensor",
            "meter",
            "--at",
            "-33.9,151.2",
            "--since",
            "2028-01-01 12:00",
            cwd=site.folder,
        )
        meter, _ = json.loads(cli("learning", "list", "--json", cwd=site.folder).stdout)
        assert (meter["latitude"], meter["since"][:13]) == (-33.9, "2028-01-01T12")


def test_the_window_keeps_old_fixes_where_no_new_ones_come_from(site):
    add(site, "drive", 3, latitude=51.0305, longitude=4.0005)
    add(site, "old", 3, latitude=51.0004, longitude=4.0004)
    add(site, "new", 100, latitude=51.0005, longitude=4.0005)
    assert taught_by(site, window_days=9.5) == {"drive": 3, "new": 10}
    set_included(site, ["new"], False)
    assert taught_by(site, window_days=9.5) == {"drive": 3, "old": 3}


def test_only_a_better_model_goes_live(site, model):
    install_model(site)
    os.utime(site.model_path, (START - 60, START - 60))
    # Since the model was trained, every gateway has been moved to where another one was.
    usual = FLOOR.survey(10, days=[1, 2, 3])
    moved = replace(usual, gateways=[*usual.gateways[1:], usual.gateways[0]])
    import_messages(site, moved)
    site.places.rename(site.place_numbers()[HERE], "A/A501/door")
    quick = load_recipe("default").model_copy(update={"steps": (300, 300)})

    verdict = retrain(site, 90, recipe=quick)
    assert verdict.replaced and "144 held-out messages" in verdict.reason
    assert site.previous_model_path.read_bytes() == DEMO_MODEL.read_bytes()
    new = chirpfix.load(site.model_path)
    assert new.card.messages == len(moved) - 144

    held_out = site.messages()[-144:]
    assert not compare(site, new, model, held_out).replaced
    assert not compare(site, new, new, held_out).replaced
    site.labels.clear(held_out.table["message"].cast(pl.Int64)[60:], LABEL_COLUMNS, "file")
    assert "Too few" in retrain(site, 90).reason


@asynchronous
async def test_the_schedule_outlives_a_restart(site, monkeypatch):
    started = []
    monkeypatch.setattr(BackgroundTraining, "start", lambda _, window_days: started.append(window_days))
    site.configure(retraining={"every_days": 7, "window_days": 30})
    async with running(site):
        await until(lambda: started)
    async with running(site, START + 6 * 86400) as rig:
        await rig.service.maintenance.do_chores()
        assert started == [30]
        rig.clock.advance(86400)
        await rig.service.maintenance.do_chores()
        assert started == [30, 30]


@asynchronous
@pytest.mark.parametrize("killed", ["training", "server"])
async def test_a_killed_retraining_is_reported_and_tried_again(site, monkeypatch, killed):
    runs = []

    async def follow(*_):
        runs.append(1)
        if len(runs) > 1:
            return 0
        return -signal.SIGKILL if killed == "training" else await asyncio.Future()

    monkeypatch.setattr(BackgroundTraining, "_follow", follow)
    site.configure(retraining={"every_days": 7})
    async with running(site) as rig:
        await until(lambda: runs and (killed == "server" or not rig.service.trainer.last.running))
    async with running(site, START + 60) as rig:
        await rig.service.maintenance.do_chores()
        assert not rig.service.trainer.last.running
        assert "tries again" in rig.service.warnings()["retraining"]
        rig.clock.advance(3600)
        await rig.service.maintenance.do_chores()
        await until(lambda: not rig.service.trainer.last.running)
        assert len(runs) == 2 and "retraining" not in rig.service.warnings()


def test_a_model_belongs_to_a_site_by_its_numbers(site, model):
    def check(**changes):
        check_model_belongs(site, DEMO_MODEL, model.table, replace(model.card, **changes))

    for place in site.places.all():
        site.places.rename(place.number, f"Fifth floor/{place.path}")
    check()
    for name in ("gateways", "places"):
        numbers = getattr(model.card, name)
        with pytest.raises(ChirpfixError, match="not trained on this site"):
            check(**{name: dict(zip(numbers, reversed(numbers.values()), strict=True))})
