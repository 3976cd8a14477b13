from datetime import timedelta

import polars as pl
import pytest

from chirpfix.core.times import SteadyDate, to_micros
from chirpfix.site.labels.sources import set_included, set_sensor, training_messages
from chirpfix.site.labels.visits import Visit
from chirpfix.site.messages.imports import import_messages
from chirpfix.training.scoring.splits import default_split
from tests.service.conftest import model, new_site  # noqa: F401
from tests.service.rig import START, Beacon, asynchronous, install_model, running
from tests.site.messages.test_messages import NOON, heard

DAY = timedelta(days=1)
HERE, THERE = "A/A501/1", "B/B503/4"


def test_pruning_takes_only_old_messages_without_a_label(site, monkeypatch):
    monkeypatch.setattr("chirpfix.site.messages.retention.MESSAGES_PER_BATCH", 2)
    days = {"tag": range(8), "silent": range(3), "sensor": range(4), None: (0, 7)}
    rows = [{"device": name, "time": NOON + day * DAY, "f_cnt": day} for name in days for day in days[name]]
    rows[1]["place"] = "hall"
    import_messages(site, heard(*rows, {"device": "tag", "f_cnt": 99}))
    undone = Visit.new(site.devices.get("tag").number, 1, *[to_micros(NOON + 3 * DAY)] * 2)
    site.visits.put([undone._replace(undone=True)])
    set_sensor(site, "sensor", degrees=(51, 4), since=NOON + 2 * DAY)
    assert list(site.prune(to_micros(NOON + 6 * DAY))) == [2, 2, 2, 2, 1]
    kept = dict(site.messages().table.group_by("device").agg("f_cnt").rows())
    assert kept == {"tag": [1, 3, 6, 7, 99], "silent": [2], "sensor": [2, 3], None: [7]}


@asynchronous
async def test_the_service_prunes_by_the_setting_and_keeps_stays(new_site):  # noqa: F811
    site = new_site()
    install_model(site)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        for place in (HERE, THERE):
            await rig.rest(parcel, place)
        stays = await rig.get("devices/parcel/stays")
        rig.clock.advance(40 * 86400)
        await rig.service.maintenance.do_chores()
    assert (len(site.messages()), len(stays)) == (12, 2)

    site.configure(retention_days=30)
    async with running(site, START + 40 * 86400) as rig:
        await rig.service.maintenance.do_chores()  # so soon after the start, the date may be wrong
        assert len(site.messages()) == 12
        rig.clock.advance(3600)
        await rig.service.maintenance.do_chores()
        assert len(site.messages()) == 1
        kept = await rig.get("devices/parcel/stays")
    assert [(stay["place"], stay["start"]) for stay in kept] == [
        (stay["place"], stay["start"]) for stay in stays
    ]


def test_an_old_gps_trail_keeps_only_what_training_needs(site):
    fixes = [
        {"device": name, "time": NOON + day * DAY, "f_cnt": day, "rssi": -80.0 - day, "sf": 9}
        | {"latitude": latitude + day / 100, "longitude": 4.4}
        for name, latitude in (("van", 51), ("faulty", 52))
        for day in range(12)
    ]
    import_messages(site, heard(*fixes))
    set_included(site, ["faulty"], False)
    assert sum(site.prune(to_micros(NOON + 10 * DAY))) == 20
    left = site.messages(labelled_only=True).receptions()
    assert left.drop_nulls("device")["f_cnt"].to_list() == [10, 11] * 2
    old = left.filter(pl.col("device").is_null())
    assert old["time"].count() == old["f_cnt"].count() == 0
    kept = old.select("latitude", "longitude", "rssi", "sf").rows()
    assert sorted(kept) == [(51 + day / 100, 4.4, -80.0 - day, 9) for day in range(10)] != kept
    assert len(training_messages(site, window_days=5)) == 4

    import_messages(site, heard(*fixes))
    assert sum(site.prune(to_micros(NOON + 10 * DAY))) == 20
    assert len(site.messages()) == 14


def test_a_message_dated_in_the_future_is_pruned_with_those_around_it(site):
    days = [0, 2000, 1, 2]
    import_messages(site, heard(*({"device": "tag", "time": NOON + day * DAY, "f_cnt": day} for day in days)))
    list(site.prune(to_micros(NOON + 10 * DAY), future=to_micros(NOON + 40 * DAY)))
    assert site.messages().table["f_cnt"].to_list() == [2]


@asynchronous
async def test_a_clock_that_steps_a_year_ahead_prunes_nothing_even_after_a_restart(new_site):  # noqa: F811
    site = new_site()
    site.configure(retention_days=30)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.rest(parcel, HERE, seconds=3600)
        await rig.service.settle()
        rig.clock.now = lambda: rig.clock.monotonic() + 365 * 86400
        await rig.service.maintenance.do_chores()
    async with running(site, START + 366 * 86400) as rig:
        for days, left in ((29, 6), (2, 1)):
            rig.clock.advance(days * 86400)
            await rig.service.maintenance.do_chores()
            assert len(site.messages()) == left


@pytest.mark.parametrize("step_s", [1e8, -1e8])
def test_a_date_that_lasts_is_believed_in_the_end(step_s):
    date = SteadyDate(START)
    date.advance(START + step_s, 60, patience_s=100)
    assert date.time == START + 60
    date.advance(START + step_s + 60, 60, patience_s=100)
    assert date == SteadyDate(START + step_s + 60)


def test_a_site_whose_fixes_are_mostly_pruned_is_still_scored_on_later_times(site):
    fixes = [
        {"device": "van", "time": NOON + day * DAY, "latitude": 51 + day / 1e4, "longitude": 4.4}
        for day in range(1500)
    ]
    import_messages(site, heard(*fixes))
    list(site.prune(to_micros(NOON + 1200 * DAY)))
    split = default_split(survey := training_messages(site))
    assert split.name == "time"
    assert survey.table["time"].filter(split.held_out).to_list() == [fix["time"] for fix in fixes[1350:]]
