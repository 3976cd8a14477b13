import asyncio
import json

import pytest

from chirpfix.provision.beacon.inventory import inventory
from chirpfix_core import payloads
from tests.service.rig import (
    FLOOR,
    START,
    Beacon,
    asynchronous,
    chirpstack_event,
    install_model,
    room,
    running,
)

HERE, THERE = "A/A501/1", "B/B503/4"
CROSSINGS = ["zone_entered", "zone_left"]


@pytest.fixture
def parcel(site):
    install_model(site)
    return Beacon(site, "parcel")


@asynchronous
async def test_a_crossing_raises_its_events_once_wherever_the_service_restarts(new_site, database_url):
    site = new_site(database_url)
    install_model(site)
    parcel = Beacon(site, "parcel")
    site.zones.add_place("Sector B", "b")
    now = START
    for place, count in [(HERE, 6), (THERE, 2), (THERE, 4), (THERE, 4), (HERE, 1), (HERE, 6), (HERE, 0)]:
        async with running(site, now) as rig:
            await rig.service.settle()
            await rig.rest(parcel, place, count)
            now = rig.clock.now()
            events, stays = await rig.get("events"), await rig.get("devices/parcel/stays")
    assert [event["text"] for event in events] == [
        "parcel moved from A/A501 to B/B503.",
        "parcel entered Sector B.",
        "parcel moved from B/B503 to A/A501.",
        "parcel left Sector B.",
    ]
    assert [event["id"] for event in events] == [1, 2, 3, 4]
    assert [stay["place"] for stay in stays] == ["A/A501", "B/B503", "A/A501"]
    # Both are dated back to the first message from the new room.
    assert stays[0]["end"] == stays[1]["start"] == events[1]["time"]
    assert events[1]["time"].startswith("2027-01-04T08:07:")
    assert stays[2]["end"] is None


@asynchronous
async def test_doubtful_strays_raise_nothing_and_a_new_zone_is_not_entered(site, parcel, monkeypatch):
    monkeypatch.setattr("chirpfix.service.history.sightings._CLEAR_NATS", 100)
    async with running(site) as rig:
        await rig.rest(parcel, HERE)
        zone = (await rig.http.post("/api/zones", json={"name": "Store", "place": room(HERE)})).json()
        assert [device["zones"] for device in await rig.get("devices", zone="store")] == [["Store"]]
        for strays in (1, 2, 3, 4):  # each run that breaks off makes the next one harder to believe
            await rig.rest(parcel, THERE, strays, seconds=300)
            await rig.rest(parcel, HERE, 3, seconds=300)
        assert await rig.get("events") == []
        await rig.rest(parcel, "A/A503/2", 5)
        assert await rig.events("kind", "zone") == [("moved", None), ("zone_left", "Store")]
        await rig.http.delete(f"/api/zones/{zone['number']}")
        await rig.rest(parcel, HERE, 20)
        assert await rig.events("kind", "zone", kind=CROSSINGS) == [("zone_left", "Store")]


@asynchronous
async def test_old_doubts_do_not_keep_a_zone_from_following_a_stay(site, parcel, monkeypatch):
    monkeypatch.setattr("chirpfix.service.history.sightings._CLEAR_NATS", 100)
    site.zones.add_place("Store", room(HERE))
    async with running(site) as rig:
        await rig.rest(parcel, THERE)
        for strays in (1, 2, 3):
            await rig.rest(parcel, HERE, strays, seconds=300)
            await rig.rest(parcel, THERE, 3, seconds=300)
        for place in ("A/A503/2", HERE, THERE):
            await rig.rest(parcel, place, 4, seconds=300)
        kinds = [event["kind"] for event in await rig.get("events")]
    assert kinds == ["moved", "moved", "zone_entered", "moved", "zone_left"]


@asynchronous
async def test_a_gps_fix_is_published_and_crosses_a_polygon_but_not_at_its_edge(site, parcel):
    square = [[4.40, 51.20], [4.41, 51.20], [4.41, 51.21], [4.40, 51.21], [4.40, 51.20]]
    site.zones.add_polygon("Yard", json.dumps({"type": "Polygon", "coordinates": [square]}))
    async with running(site) as rig:

        async def send(latitude, hdop_tenths=10):
            fix = payloads.GpsFix(round(latitude * 1e6), 4_405_000, hdop_tenths, 8)
            await rig.send(parcel, kind=payloads.SURVEY_GPS, gps=fix, seconds=60)
            return await rig.get("devices/parcel")

        found = await send(51.19)
        assert [found[name] for name in ("source", "latitude", "place", "x")] == ["gps", 51.19, None, None]
        for latitude in (51.2001, 51.1999, 51.2001, 51.1999):  # 11 m to either side
            assert (await send(latitude))["zones"] == ["Yard"]
        assert (await send(51.198))["zones"] == []
        assert await rig.events("kind", "latitude", kind=CROSSINGS) == [
            ("zone_entered", 51.2001),
            ("zone_left", 51.198),
        ]
        assert (await send(51.198, hdop_tenths=99))["source"] == "survey"
        assert [row["source"] for row in await rig.get("devices/parcel/history", limit=2)] == [
            "gps",
            "survey",
        ]


@asynchronous
async def test_a_polygon_along_a_wall_is_left_for_the_next_room_however_wide_the_radius(site, monkeypatch):
    monkeypatch.setattr("chirpfix.service.history.geofences._MARGIN_IN_RADII", 100)
    install_model(site)
    for path, (x, y) in FLOOR.points.items():
        site.places.add(path, x=x, y=y)
    outline = '{"type": "Polygon", "coordinates": [[[16, 10], [24, 10], [24, 17], [16, 17], [16, 10]]]}'
    site.zones.add_polygon("B503", outline, geographic=False)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        for place in ("B/B503/4", "B/B502/2"):
            await rig.rest(parcel, place, 12, seconds=300)
        assert await rig.events("kind", zone="B503") == [("zone_entered",), ("zone_left",)]


@asynchronous
async def test_a_low_battery_is_reported_once_until_it_is_replaced(site, parcel):
    for restart, levels in enumerate([(50, 21, 20, 24, 19), (18, None), (100, 15, None)]):
        async with running(site, START + 1000 * restart) as rig:
            for level in levels:
                await rig.send(parcel, battery_percent=level)
            events, low = (
                await rig.events("kind", "battery_percent"),
                await rig.get("devices", state="battery_low"),
            )
    assert events == [("battery_low", 20), ("battery_low", 15)]
    assert [device["battery_percent"] for device in low] == [15]
    assert [row.battery_percent for row in inventory(site)] == [15]


async def wait(rig, seconds):
    rig.clock.advance(seconds)
    await rig.service.settle()


@asynchronous
async def test_away_and_back_are_raised_for_silence_but_not_for_downtime_or_rare_senders(hooked):
    heard = [("west-stairs", -70, 9)]

    async def send(rig, name):
        await rig.post(
            chirpstack_event(heard, rig.clock.now(), round(rig.clock.now() - START), name, name * 16)
        )

    async with running(hooked) as rig:
        for _ in range(3):
            await send(rig, "a")
            await send(rig, "b")
            await wait(rig, 60)
    async with running(hooked, START + 86400) as rig:
        await wait(rig, 300)
        assert [device["presence"] for device in await rig.get("devices")] == ["away", "away"]
        await send(rig, "a")
        await wait(rig, 700)
        assert await rig.events("kind", "device") == [("away", "b")]
    async with running(hooked, START + 87400) as rig:
        await wait(rig, 1000)
        await send(rig, "b")
        assert await rig.events("kind", "device") == [("away", "b"), ("back", "b")]
        await send(rig, "c")
        await wait(rig, 3500)
        for _ in range(6):  # about hourly, with every other uplink lost
            await send(rig, "c")
            await wait(rig, 7300)
        assert await rig.get("events", device="c") == []
        await wait(rig, 86400)
        assert await rig.events("kind", device="c") == [("away",)]


@asynchronous
async def test_a_gateway_is_reported_down_once_across_a_restart_and_a_reboot_is_not(site, parcel):
    async with running(site) as rig:
        await rig.send(parcel)
        rig.gateways.pop("library").close()
        for count in range(20):
            await rig.send(parcel, without=["library"])
            if count == 10:
                assert await rig.events("kind", kind="gateway_down") == []
            await rig.service.settle()
        assert await rig.events("text", kind="gateway_down") == [("Gateway library is down.",)]
    for start, without in [(1000, ["library"]), (2000, [])]:
        async with running(site, START + start) as rig:
            for name in without:
                rig.gateways.pop(name).close()
            for _ in range(20):
                await rig.send(parcel, without=without)
                await rig.service.settle()
            events = await rig.events("kind", "gateway")
    assert events == [("gateway_down", "library"), ("gateway_up", "library")]


@asynchronous
async def test_with_all_gateways_down_health_fails_and_no_device_is_reported_away(site, parcel):
    async with running(site) as rig:
        await rig.send(parcel)
        assert (await rig.get("health"))["ok"]
        for _ in range(3):
            await wait(rig, 3000)
        response = await rig.http.get("/api/health")
        assert (response.status_code, response.json()["faults"]) == (
            503,
            {"gateways": "All gateways are down."},
        )
        assert set(await rig.events("kind")) == {("gateway_down",)}


@asynchronous
async def test_events_wait_for_a_locked_database_and_the_stream_resumes_by_id(new_site, monkeypatch):
    monkeypatch.setattr("chirpfix.site.database.LOCK_WAIT_S", 0.05)
    site = new_site()
    beacons = [Beacon(site, name) for name in "abc"]
    async with running(site) as rig:
        with site.database.writing():
            for beacon in beacons[:2]:
                await rig.send(beacon, battery_percent=5)
                assert await rig.get("events") == []
        assert await rig.events("id", "device") == [(1, "a"), (2, "b")]
        assert await rig.events("id", limit=1) == await rig.events("id", after=1) == [(2,)]
        async with rig.http.stream("GET", "/api/events/stream", headers={"last-event-id": "1"}) as response:
            events = (
                json.loads(line[5:]) async for line in response.aiter_lines() if line.startswith("data:")
            )
            assert (await anext(events))["device"] == "b"
            following = asyncio.ensure_future(anext(rig.service.events.follow(2)))
            await rig.send(beacons[2], battery_percent=5)
            assert (await anext(events))["id"] == (await following).id == 3


@asynchronous
async def test_a_move_is_believed_soon_where_only_the_room_is_sure(site, parcel, monkeypatch):
    between = [FLOOR.points[f"A/A503/{point}"] for point in (1, 2, 3, 4)]
    monkeypatch.setitem(FLOOR.points, "middle", tuple(sum(axis) / 4 for axis in zip(*between, strict=True)))
    async with running(site) as rig:
        await rig.rest(parcel, HERE)
        await rig.rest(parcel, "middle", 4, seconds=300)
        assert (await rig.get("devices/parcel"))["confidence"] < 0.9
        assert await rig.events("text") == [("parcel moved from A/A501 to A/A503.",)]
