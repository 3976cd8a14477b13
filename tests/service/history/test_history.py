import csv
import io
import os

import polars as pl
import pytest

from chirpfix.cli.options import parse_time
from chirpfix.core.errors import ChirpfixError
from chirpfix.site.messages.export import export_csv
from tests.service.rig import (
    FLOOR,
    START,
    Beacon,
    asynchronous,
    chirpstack_event,
    install_model,
    room,
    running,
    until,
)
from tests.web.page.browser import plan_png

HERE, THERE = "A/A501/1", "B/B503/4"
DAY_S = 86400


@asynchronous
async def test_stays_occupants_and_the_path_by_api_and_command(new_site, database_url, cli):
    site = new_site(database_url)
    install_model(site)
    parcel, ladder = Beacon(site, "parcel"), Beacon(site, "=ladder")
    async with running(site) as rig:
        for place in [HERE] * 6 + [THERE] * 6:
            await rig.send(parcel, place, seconds=300)
            await rig.send(ladder, HERE, seconds=0)

        async def occupants(place, **times):
            return {stay["device"] for stay in await rig.get("stays", place=place, **times)}

        assert await occupants("a", at="2027-01-04T08:20") == {"parcel", "=ladder"}
        assert await occupants("A/A501/3") == {"=ladder"}
        assert await occupants("B", at="2027-01-04T09:20+01:00") == set()
        assert await occupants("B", at="2027-01-04T08:20", until="2027-01-04T08:40") == {"parcel"}
        assert "no place" in (await rig.http.get("/api/stays?place=C")).text
        assert len(await rig.get("devices/parcel/stays", after="2027-01-04T08:40")) == 1
        path = await rig.get("devices/parcel/history", smooth=True)
        assert [room(row["place"]) for row in path] == [room(HERE)] * 6 + [room(THERE)] * 6
        assert (await rig.http.patch("/api/devices/parcel", json={"name": "pump"})).status_code == 204

    if not site.database.is_sqlite:
        return  # the command makes the same queries

    def printed(*arguments):
        return list(csv.DictReader(io.StringIO(cli("history", *arguments, "--site", site.folder).stdout)))

    assert [
        (row["place"], row["start"][:16], row["end"][:16], row["former_name"]) for row in printed("pump")
    ] == [
        ("A/A501", "2027-01-04T08:05", "2027-01-04T08:35", "parcel"),
        ("B/B503", "2027-01-04T08:35", "", ""),
    ]
    fixes = printed("=ladder", "--fixes", "--before", "4.1.2027 8:12")
    assert [(row["device"], row["source"]) for row in fixes] == [("'=ladder", "survey")] * 2
    with pytest.raises(ChirpfixError, match="--after takes a time"):
        parse_time("--after", "soon")


@asynchronous
async def test_a_new_model_locates_the_latest_messages_at_once_and_the_past_on_request(site):
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.rest(parcel, HERE)
        await rig.rest(parcel, THERE, 10)
        assert (await rig.get("devices/parcel"))["status"] == "no_model"
        install_model(site)
        assert room((await rig.get("devices/parcel"))["place"]) == room(THERE)
        assert await rig.get("devices/parcel/stays") == []
        for _twice in range(2):
            assert (await rig.http.post("/api/relocation")).status_code == 202
            await until(lambda: not rig.service.relocation.progress.running)
            assert [stay["place"] for stay in await rig.get("devices/parcel/stays")] == [
                room(HERE),
                room(THERE),
            ]
        assert {row["status"] for row in await rig.get("devices/parcel/history")} == {"located"}
        assert await rig.get("events") == []
        await rig.rest(parcel, HERE)
        assert await rig.events("text") == [("parcel moved from B/B503 to A/A501.",)]
        assert [stay["end"] is None for stay in await rig.get("devices/parcel/stays")] == [False, False, True]


@asynchronous
async def test_a_model_that_came_while_the_service_was_stopped_is_new_whatever_its_date(site):
    for name, (x, y) in FLOOR.gateways.items():
        site.gateways.place(name, x=x, y=y)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.rest(parcel, HERE)
        assert (await rig.get("devices/parcel"))["source"] == "gateways"
    install_model(site)
    os.utime(site.model_path, (0, 0))
    async with running(site, START + 600) as rig:
        assert room((await rig.get("devices/parcel"))["place"]) == room(HERE)


@asynchronous
async def test_positions_history_and_zones_follow_a_rename_and_a_change_of_scale(site):
    plan = site.plans.add("Fifth floor", plan_png(5), width_m=26, x=-1, y=-1)
    for path, (x, y) in FLOOR.points.items():
        site.places.add(path, x=x, y=y, plan=plan.number)
    install_model(site)
    parcel, zones = Beacon(site, "parcel"), site.zones
    zones.add_place("Office", room(THERE))
    outline = '{"type": "Polygon", "coordinates": [[[16, 10], [24, 10], [24, 17], [16, 17], [16, 10]]]}'
    zones.add_polygon("Corner", outline, geographic=False, plan=plan.number)

    async def check(rig):
        for found in (await rig.get("devices/parcel"), (await rig.get("devices/parcel/history", limit=6))[0]):
            assert room(found["place"]) == "B/Study"
            assert 2 * 17 < found["x"] + 1 < 2 * 25
        assert (await rig.get("devices/parcel"))["zones"] == ["Office", "Corner"]
        assert [stay["place"] for stay in await rig.get("devices/parcel/stays")] == ["B/Study"]
        assert await rig.events("kind", "zone") == [("zone_entered", "Office"), ("zone_entered", "Corner")]

    async with running(site) as rig:
        await rig.rest(parcel, THERE)
        before = await rig.get("devices/parcel")
        site.plans.scale(plan.number, 52)
        for point in "4123":
            site.places.rename(site.places.find(f"B/B503/{point}").number, f"B/Study/{point}")
            assert site.places.find("B/Study/4").number in zones.get("Office").places
        assert (await rig.get("devices/parcel"))["x"] + 1 == pytest.approx(2 * (before["x"] + 1), abs=0.01)
        await check(rig)
    async with running(site, START + 400) as rig:
        await check(rig)
        await rig.rest(parcel, THERE)
        await check(rig)
    assert zones.get("Office").place == "B/Study"


@asynchronous
async def test_positions_and_stays_from_the_gateways_follow_a_change_of_scale(hooked):
    plan = hooked.plans.add("Fifth floor", plan_png(5), width_m=26, x=0, y=0)
    for name, x, y in (("one", 2, 2), ("two", 20, 2), ("three", 11, 14)):
        hooked.gateways.add(name)
        hooked.gateways.place(name, x=x, y=y, plan=plan.number)
    heard = [("one", -70, 9), ("two", -75, 9), ("three", -80, 9)]

    async def eastings():
        past, stays = await rig.get("devices/tag/history"), await rig.get("devices/tag/stays")
        export_csv(hooked, exported := io.BytesIO(), positions=True)
        in_file = pl.read_csv(exported.getvalue())["located_x"][0]
        return [(await rig.get("devices/tag"))["x"], past[0]["x"], in_file, *(stay["x"] for stay in stays)]

    async with running(hooked, START + 3600) as rig:
        for count in range(12):
            await rig.post(chirpstack_event(heard, START + 300 * count, count, "tag", "a" * 16))
        before = await eastings()
        hooked.plans.scale(plan.number, 52)
        assert len(before) == 4 and await eastings() == pytest.approx([2 * x for x in before], abs=0.01)


@asynchronous
async def test_an_uplink_stored_while_the_clock_was_ahead_is_not_present_for_ever(hooked):
    heard = [("west-stairs", -70, 9)]

    async def send(rig, name, f_cnt):
        await rig.post(chirpstack_event(heard, rig.clock.now(), f_cnt, name, name * 16))

    async with running(hooked) as rig:
        await send(rig, "a", 1)
    async with running(hooked, START + 30 * DAY_S) as rig:
        for name in "abc":
            await send(rig, name, 2)
    async with running(hooked, START + DAY_S) as rig:
        await send(rig, "c", 3)
    async with running(hooked, START + DAY_S + 6) as rig:
        found = {
            device["device"]: (device["presence"], device["f_cnt"]) for device in await rig.get("devices")
        }
        assert found == {"a": ("away", 2), "b": ("away", 2), "c": ("present", 3)}
        rig.clock.advance(-DAY_S)  # and a clock that is set back while it runs
        await rig.service.settle()
        rig.clock.advance(1000)
        assert (await rig.get("devices/c"))["presence"] == "stale"


@asynchronous
async def test_a_device_that_is_not_located_keeps_its_last_known_place(hooked):
    install_model(hooked)
    hz, heard = Beacon(hooked, "other").heard_at(HERE)
    async with running(hooked) as rig:
        await rig.post(chirpstack_event(heard, START - 60, 1, hz=hz))
        located = await rig.get("devices/tracker")
        for f_cnt in (2, 3):
            await rig.post(chirpstack_event([("elsewhere", -90, 5)], START - 10 + f_cnt, f_cnt))
    async with running(hooked) as rig:
        (found,) = await rig.get("devices", state="not_located", place="A", search="TRACK")
        assert (found["status"], located["last_known"]) == ("unheard", None)
        assert [found["last_known"][name] for name in ("place", "time")] == [
            located["place"],
            located["time"],
        ]
        assert await rig.get("devices", place="B") == await rig.get("devices", state="away") == []


@asynchronous
async def test_locating_again_keeps_the_stays_of_pruned_messages_and_bears_a_skewed_clock(hooked):
    install_model(hooked)
    beacon = Beacon(hooked, "other")
    async with running(hooked) as rig:
        for count, place in enumerate([HERE] * 8 + [THERE] * 8 + [HERE] * 8):
            rig.clock.advance(300)
            hz, heard = beacon.heard_at(place)
            await rig.post(chirpstack_event(heard, rig.clock.now() + 2, count, hz=hz))
        before = await rig.get("devices/tracker/stays")
        with hooked.database.writing() as connection:
            connection.exec_driver_sql("DELETE FROM messages WHERE f_cnt < 12")
            connection.exec_driver_sql(
                "UPDATE stays SET place = 24 WHERE start = (SELECT max(start) FROM stays)"
            )
        await rig.http.post("/api/relocation")
        await until(lambda: not rig.service.relocation.progress.running)
        after = await rig.get("devices/tracker/stays")
    assert [stay["place"] for stay in after] == [room(HERE), room(THERE), room(HERE)]
    assert (after[0], after[1]["start"]) == (before[0], before[1]["start"])
