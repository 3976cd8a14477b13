"""How soon events come: after a move, after a message from outside, and after a silence."""

import zlib
from collections import Counter

import numpy as np
import pytest

from chirpfix.core.uplink import Reception, Uplink
from tests.service.rig import FLOOR, START, asynchronous, install_model, running

WARD, CAR_PARK = FLOOR.points["A/A501/1"], (-80, -45)
INTERVAL_S = 300
HOUR_S = 3600


@pytest.fixture
def ward(hooked):
    install_model(hooked)
    hooked.zones.add_place("Ward 1", "A")
    hooked.zones.add_place("Ward 2", "B")
    return hooked


async def turn(rig, names, spot, wait_s=INTERVAL_S):
    """Each device sends from `spot`, and then some time passes."""
    now = rig.clock.now()
    for name in names:
        rng = np.random.default_rng([zlib.crc32(name.encode()), round(now)])
        heard = FLOOR.hear(*spot, frequency_mhz=868.1, sf=7, day=7, beacon=name, rng=rng)
        receptions = [Reception(*reception) for reception in heard]
        rig.service.pipeline.handle(Uplink(name, now, receptions, round(now - START), 7, 868_100_000))
    await wait(rig, wait_s)


async def wait(rig, seconds):
    rig.clock.advance(seconds)
    await rig.service.settle()


async def presences(rig):
    return Counter(device["presence"] for device in await rig.get("devices"))


@asynchronous
async def test_a_clear_move_needs_one_message_and_a_doubtful_one_a_few(ward):
    pumps, moved = [f"pump-{number}" for number in range(20)], []
    async with running(ward) as rig:
        await rig.service.settle()
        for spot in [WARD] * 8 + [FLOOR.points["A/A503/2"]] * 3:
            await turn(rig, pumps, spot)
            moved.append(len(await rig.events("text", kind="moved")))
    assert moved[7] == 0 and moved[8] > 10 and moved[10] == 20


@pytest.mark.parametrize("gateways_placed", [False, True])
@asynchronous
async def test_one_message_from_outside_and_then_silence_is_an_exit(ward, gateways_placed):
    for name, (x, y) in FLOOR.gateways.items() if gateways_placed else ():
        ward.gateways.place(name, x=x, y=y)
    pumps = [f"pump-{number}" for number in range(10)]
    async with running(ward) as rig:
        await rig.service.settle()
        for _ in range(8):
            await turn(rig, pumps, WARD)
        assert len(await rig.get("devices", zone="Ward 1")) == 10
        before = rig.service.events.last_id
        await turn(rig, pumps, CAR_PARK, 2.5 * INTERVAL_S)
        left = [("zone_left", pump, "Ward 1") for pump in pumps]
        assert sorted(await rig.events("kind", "device", "zone", after=before)) == left
        assert await rig.get("devices", zone="Ward 1") == []
        await wait(rig, HOUR_S)
        away = await rig.events("text", "zones", kind="away", device="pump-0")
        assert away == [("pump-0 is no longer heard. It was in A/A501 (Ward 1).", ["Ward 1"])]
        assert len(await rig.get("events", after=before)) == 20


@asynchronous
async def test_an_exit_outlasts_a_restart_and_its_stay_is_found_again(ward):
    async with running(ward) as rig:
        await rig.service.settle()
        for spot in [WARD] * 6:
            await turn(rig, ["pump"], spot)
        rig.service.pipeline.handle(Uplink("pump", rig.clock.now(), [Reception("a-neighbour", -90, 5)], 9999))
        await wait(rig, 1)
    async with running(ward, START + 10 * INTERVAL_S) as rig:
        assert await rig.events("kind", kind="zone_left") == []  # it may have been heard meanwhile
        await wait(rig, 2.5 * INTERVAL_S)
        assert await rig.events("zone", kind="zone_left") == [("Ward 1",)]
        for count in (1, 2):
            stays = await rig.get("devices/pump/stays")
            assert [stay["end"] is None for stay in stays] == [False, True][:count]
            (await rig.http.post("/api/relocation")).raise_for_status()
            await rig.service.relocation.finish()
            assert await rig.get("devices/pump/stays") == stays
            for _ in range(4):
                await turn(rig, ["pump"], WARD)


@asynchronous
async def test_a_device_that_is_away_is_in_no_zone_but_has_not_left_it(ward):
    async with running(ward) as rig:
        await rig.service.settle()
        for wait_s in [INTERVAL_S] * 5 + [HOUR_S]:
            await turn(rig, ["pump"], WARD, wait_s)
        assert (await rig.get("devices/pump"))["zones"] == await rig.get("devices", zone="Ward 1") == []
        await turn(rig, ["pump"], WARD)
        assert (await rig.get("devices/pump"))["zones"] == ["Ward 1"]
        await wait(rig, HOUR_S)  # one absence does not slow its pace
        assert await rig.events("kind") == [("zone_entered",), ("away",), ("back",), ("away",)]


@pytest.mark.parametrize("repeats", [1, 2])
@asynchronous
async def test_meters_are_present_while_punctual_and_away_once_when_they_stop(hooked, repeats):
    meters, now = [f"meter-{number}" for number in range(5)], START
    for day in range(2):
        async with running(hooked, now) as rig:
            for half in range(2):
                for _ in range(repeats - 1 if day or half else 0):
                    await turn(rig, meters, WARD, 10)
                await turn(rig, meters, WARD, 12 * HOUR_S)
                assert not (day or half) or await presences(rig) == {"present": 5}
            assert await rig.get("events") == []
            now = rig.clock.now()
    async with running(hooked, now) as rig:
        for hours, presence in [(20, "stale"), (24, "away"), (100, "away")]:
            await wait(rig, hours * HOUR_S)
            assert await presences(rig) == {presence: 5}
        assert sorted(await rig.events("kind", "device")) == [("away", meter) for meter in meters]


@asynchronous
async def test_a_beacons_settings_give_its_pace_from_the_first_message(hooked):
    for name, settings in [("slow", {"interval_s": 6 * HOUR_S}), ("usual", {})]:
        hooked.updates.note_flashed(hooked.devices.add(name).number, b"", settings)
    async with running(hooked) as rig:
        await turn(rig, ["slow", "usual", "stranger"], WARD, 7 * HOUR_S)
        assert (await rig.get("devices/slow"))["presence"] == "present"
        assert await rig.events("kind", "device") == [("away", "usual")]
        await wait(rig, 20 * HOUR_S)
        assert sorted(await rig.events("device")) == [("slow",), ("stranger",), ("usual",)]
