"""One wrong date, fix or position raises no alert, and keeps none from being raised."""

import json

import pytest

from chirpfix.core.uplink import Reception, Uplink
from tests.service.rig import START, Beacon, asynchronous, install_model, running

YARD = {
    "type": "Polygon",
    "coordinates": [[[4.4, 51.2], [4.41, 51.2], [4.41, 51.21], [4.4, 51.21], [4.4, 51.2]]],
}
INSIDE, OUTSIDE, FAR_AWAY = (51.205, 4.405), (51.22, 4.405), (48.85, 2.35)
CROSSINGS = ["zone_entered", "zone_left"]


async def drive(rig, fixes, times=None):
    """A tracker's uplinks, a minute apart. Returns its crossings."""
    rig.service.site.zones.add_polygon("Yard", json.dumps(YARD))
    await rig.service.settle()
    for f_cnt, (latitude, longitude) in enumerate(fixes):
        rig.clock.advance(60)
        time, fix = times[f_cnt] if times else rig.clock.now(), {"latitude": latitude, "longitude": longitude}
        rig.service.pipeline.handle(Uplink("van", time, [Reception("tower", -80, 9)], f_cnt, decoded=fix))
    return await rig.events("kind", kind=CROSSINGS)


@pytest.mark.parametrize("false_fix", [(0, 4.405), (51.205, 0), FAR_AWAY])
@asynchronous
async def test_one_false_fix_raises_no_exit_and_is_no_label(hooked, false_fix):
    async with running(hooked) as rig:
        assert await drive(rig, [INSIDE, false_fix, INSIDE, false_fix, INSIDE]) == [("zone_entered",)]
    assert hooked.messages(labelled_only=True).table["f_cnt"].to_list() == [0, 2, 4]


@asynchronous
async def test_a_jump_is_believed_when_the_next_fix_bears_it_out(hooked):
    async with running(hooked) as rig:
        assert await drive(rig, [INSIDE, FAR_AWAY, FAR_AWAY]) == [("zone_entered",), ("zone_left",)]


@asynchronous
async def test_one_uplink_dated_years_ahead_does_not_hide_the_exit_on_a_network_that_lags(hooked):
    lagging = START - 7200
    async with running(hooked) as rig:
        times = [lagging, START + 5 * 365 * 86400, lagging + 120]
        assert await drive(rig, [INSIDE, INSIDE, OUTSIDE], times) == [("zone_entered",), ("zone_left",)]
        assert (await rig.get("devices/van"))["f_cnt"] == 2


@pytest.mark.parametrize("rested", [6, 0])
@asynchronous
async def test_a_new_zone_does_not_trust_one_stray_position(site, rested, monkeypatch):
    monkeypatch.setattr("chirpfix.service.history.sightings._CLEAR_NATS", 100)  # a stray is no clear move
    install_model(site)
    parcel = Beacon(site, "parcel")
    outline = {"type": "Polygon", "coordinates": [[[14, 9], [30, 9], [30, 20], [14, 20], [14, 9]]]}
    async with running(site) as rig:
        await rig.rest(parcel, "A/A501/1", rested)
        await rig.send(parcel, "B/B503/4", seconds=3000)
        assert (await rig.get("devices/parcel"))["place"].startswith("B/B503")
        site.zones.add_polygon("Exit", json.dumps(outline), geographic=False)
        await rig.service.settle()
        await rig.send(parcel, "A/A501/1", seconds=3000)
        await rig.rest(parcel, "A/A501/1")
        assert await rig.events("kind", kind=CROSSINGS) == []
        await rig.rest(parcel, "B/B503/4")
        assert await rig.events("kind", kind=CROSSINGS) == [("zone_entered",)]


@asynchronous
async def test_editing_a_zone_raises_no_event_and_later_crossings_go_by_its_new_area(site):
    install_model(site)
    parcel, zone = Beacon(site, "parcel"), site.zones.add_place("Ward", "B")
    async with running(site) as rig:
        await rig.rest(parcel, "A/A501/1")
        site.zones.edit(zone.number, "Ward", site.zones.area_of_place("A"))
        assert (await rig.get("devices/parcel"))["zones"] == ["Ward"]
        site.zones.edit(zone.number, "Wing")
        assert (await rig.get("devices/parcel"))["zones"] == ["Wing"]
        for place in ("A/A501/1", "B/B503/4"):
            await rig.rest(parcel, place)
        assert await rig.events("kind", "zone", kind=CROSSINGS) == [("zone_left", "Wing")]


@asynchronous
async def test_a_date_that_jumps_ahead_reports_only_silent_devices_away(hooked):
    async with running(hooked) as rig:
        for f_cnt, names in enumerate([("van", "lost")] * 4 + [("van",)] * 5):
            for name in names:
                rig.service.pipeline.handle(
                    Uplink(name, rig.clock.now(), [Reception("tower", -80, 9)], f_cnt)
                )
            if f_cnt == 3:
                rig.clock.now = lambda: rig.clock.monotonic() + 365 * 86400
            await rig.service.settle()
            rig.clock.advance(600)
        assert await rig.events("device", kind="away") == [("lost",)]
