"""The real firmware and the real service, on the built-in server."""

import json
import struct

import pytest

from benchmarks.fleet_update import DEMO_TABLE, update_fleet
from chirpfix.core.updates import compress_contents, encode_package
from chirpfix.model.model_file import model_id, write_model
from chirpfix.networks.clock import VirtualClock
from chirpfix.provision.beacon.contents import site_places
from chirpfix.provision.beacon.push import change_settings, push
from chirpfix.simulation.board import SimulatedBoard
from chirpfix.simulation.flashing import flash_folder
from chirpfix.site import schema
from chirpfix.site.registers.roles import number_anchor
from chirpfix.site.registers.updates import Package
from chirpfix_core import layout
from tests.firmware.beacon.tables import for_listening, padded, sealed, with_cells
from tests.firmware.listen.rig import listen_model
from tests.updates.rig import OLD_MODEL, START, compressible, retrain, served, switched_on

pytestmark = pytest.mark.anyio
ECHO_FRAME_BYTES = 13 + 51 + 3  # at most, with a link check
LIT_S = 300


@pytest.fixture
def tracker(site, tmp_path):
    return flash_folder(site, tmp_path / "parcel", "parcel", mode="tracker", interval_s=60)


def fragments(running):
    return [downlink for downlink in running.fleet.downlinks if len(downlink.frame) > ECHO_FRAME_BYTES]


@pytest.mark.parametrize(("region", "beacons"), [("EU868", 2), ("US915", 1)])
async def test_beacons_get_a_model_through_loss_and_power_cuts(tmp_path, region, beacons):
    table = padded(compressible(2000), layout.BEACON_BYTES)
    outcome = await update_fleet(tmp_path, table, beacons, loss=0.2, cuts=4, region=region)
    assert len(outcome.finished_s) == beacons
    assert outcome.power_cuts == outcome.torn_writes == 4 * beacons
    assert outcome.starts > 3 * beacons and not outcome.mixed_starts
    assert len(outcome.reported_models) == 2 and model_id(table) in outcome.reported_models
    assert outcome.gateway_duty_share(region) < 1 and outcome.beacon_duty_share(region) < 1


async def test_a_transfer_carries_on_after_the_service_restarts(site, tracker):
    table, clock = retrain(site), VirtualClock(START)
    total = push(site)[0].total_bytes
    with SimulatedBoard(tracker, now_s=START) as board:
        async with served(site, board, clock) as first:
            await first.run_until(lambda state: state.received_bytes > total / 2, step_s=10)
        board.run(3 * 3600)  # by when it has given up, and sleeps between routine uplinks again
        silent = [sent for sent in board.transmissions if sent.start_s > board.now_s - 600]
        assert len(silent) <= 11 and {len(sent.frame) for sent in silent} <= {15, 16, 23}
        clock.advance(board.now_s - clock.now())
        async with served(site, board, clock) as second:
            assert (await second.run_until("up to date")).model == model_id(table)
            assert not second.service.drops
        assert board.read_file("lookup.bin") == table
    assert len(fragments(first) + fragments(second)) <= total // 213 + 2  # one may have been on the air
    assert site.devices.get("parcel").model == model_id(table)
    assert not site.database.rows(schema.packages.select())


def of_another_version():
    return sealed(DEMO_TABLE[:4] + struct.pack("<H", layout.VERSION + 1) + compressible()[6:])


def largest_for_listening():
    return for_listening(padded(compressible(), layout.BEACON_BYTES))


async def test_a_beacon_refuses_and_reports_what_it_cannot_run(site, tracker):
    def package(number, table):
        return encode_package(number, compress_contents(table, b"1\tElsewhere\n"))

    retrain(site)
    cases = [
        (package(1, of_another_version()), "cannot run this model"),
        (package(2, largest_for_listening()), "cannot run this model"),
        (package(3, bytes(1_000_000)), "too little memory"),
        (package(4, with_cells(DEMO_TABLE, 800, 32 * 1024)), "too little memory"),  # it starts, but only just
        (package(5, b"")[:-1] + b"?", "failed its checksum"),
    ]
    async with switched_on(site, tracker) as running:
        for number, (content, reason) in enumerate(cases, 1):
            wanted = {site.devices.get("parcel").number: Package(number, "another", "places", content)}
            site.updates.queue_packages(wanted)
            state = await running.run_until("failed")
            assert reason in state.note and state.model == OLD_MODEL
            assert running.board.read_file("lookup.bin") == DEMO_TABLE
            assert running.board.read_file("places.txt") == site_places(site)
        running.board.set_button(True)
        await running.run(5)
        assert running.board.screen_text()[:2] == ["Update refused", "The download was"]


async def test_the_site_hears_of_a_model_that_was_set_aside_and_can_replace_it(site, tracker):
    (tracker / "lookup.bin").write_bytes(bytes(240_000))  # more than the heap, and leaves room in the flash
    async with switched_on(site, tracker, may_crash=True) as running:
        state = await running.run_until("failed")
        assert (
            state.model is None and "too little memory for this model, so it sends without one" in state.note
        )
        table = retrain(site)
        push(site)
        assert (await running.run_until("up to date")).model == model_id(table)


async def test_a_transfer_yields_to_echoes_and_installs_only_in_the_dark(site, tmp_path):
    folder = flash_folder(site, tmp_path / "parcel", "parcel", interval_s=60)
    table = retrain(site)
    push(site)
    async with switched_on(site, folder) as running:
        board, pipeline = running.board, running.service.pipeline

        async def press(seconds=0.15):
            for is_down, span_s in ((True, seconds), (False, 1)):
                board.set_button(is_down)
                await running.run(span_s)

        assert (await running.run(60)).state == "waiting" and pipeline.echoes >= 3  # it follows
        await press()
        await press(0.9)  # on the Status page, this sends a routine uplink
        await running.run_until("sending", step_s=5)
        await press()
        await press()  # the Position page again
        echoes, received = pipeline.echoes, (await running.run(10)).received_bytes
        assert (await running.run(45)).received_bytes == received and pipeline.echoes >= echoes + 3

        await press()
        await running.run_until("installing", step_s=10, limit_s=LIT_S - 20)
        assert len(board.starts) == 1 and board.screen_text()
        assert (await running.run_until("up to date")).model == model_id(table)
        assert not board.screen_text()


async def test_settings_reach_a_sleeping_tracker_and_outlast_a_power_cut(site, tmp_path):
    folder = flash_folder(
        site, tmp_path / "parcel", "parcel", mode="tracker", interval_s=7200, antenna_gain_db=5
    )
    async with switched_on(site, folder) as running:
        board = running.board
        await running.run(600)
        change_settings(site, ["parcel"], {"interval_s": 100, "burst": 30})
        assert (await running.run(6000)).pending_settings and board.is_deep_asleep
        state = await running.run_until(lambda state: not state.pending_settings, 300, 1800)
        assert state.settings == {"interval_s": 100, "burst": 30, "mode": "tracker", "report": False}
        for _ in range(2):
            await running.run(120)
            uplinks = running.service.pipeline.uplinks
            await running.run(500)
            assert running.service.pipeline.uplinks - uplinks in (4, 5, 6)
            board.cut_power()
            board.power_on()
        assert json.loads(board.read_file("settings.json"))["antenna_gain_db"] == 5


async def test_a_listening_beacon_is_updated_after_one_report(site, tmp_path):
    for gateway in site.gateways.all():
        number_anchor(site, site.devices.add(gateway.name))
    model = listen_model()
    model.save(site.model_path_for(True))
    folder = flash_folder(site, tmp_path / "parcel", "parcel", role="listen", mode="tracker")
    write_model(site.model_path_for(True), largest_for_listening(), model.card)
    assert "Hold its button" in push(site)[0].note
    async with switched_on(site, folder) as running:
        board = running.board
        await running.run(10)
        assert not board.transmissions
        for is_down in (True, False):
            board.set_button(is_down)
            await running.run(0.9)
        assert (await running.run_until("up to date")).model == model_id(largest_for_listening())
        await running.run(120)
        sent = len(board.transmissions)
        await running.run(7200)
        assert len(board.transmissions) == sent  # it is silent again
