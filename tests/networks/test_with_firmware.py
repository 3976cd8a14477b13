"""The real firmware, on MicroPython, against the built-in server."""

import pytest

from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.contents import build_beacon_folder
from chirpfix.simulation.board import SimulatedBoard, host_target
from chirpfix.site.backup import back_up, restore
from chirpfix_core.lorawan.regions import REGIONS
from tests.networks.rig import HEARD, built_in

pytestmark = pytest.mark.anyio


async def carry(board, network, enough):
    """Pass the beacon's frames to and fro until `enough()`."""
    for _ in range(300):
        if enough():
            return
        uplink = board.next_transmission(7200)
        assert uplink, board.screen_text()
        for sent in await network.gateways.carry(uplink, HEARD):
            board.offer(sent.packet)
    raise AssertionError(network.drops)


@pytest.fixture
def folder(site, tmp_path):
    (folder := tmp_path / "beacon").mkdir()
    build_beacon_folder(
        folder, site, site.devices.get("parcel"), load_board("heltec-lora32-v2"), host_target()
    )
    return folder


@pytest.mark.parametrize("region", ["AS923-4", "IN865"])
async def test_a_beacon_joins_and_hops_over_the_channels_that_gateways_hear(site, clock, folder, region):
    channels = REGIONS[region].channels()
    with SimulatedBoard(folder, now_s=clock.now()) as board:
        async with built_in(site, clock) as network:
            await carry(board, network, lambda: len(network.delivered) == len(channels))
            assert sorted(uplink.frequency_hz for uplink in network.delivered) == sorted(channels)
            assert not network.drops


@pytest.mark.parametrize("region", ["EU868", "US915"])
async def test_a_beacon_joins_and_returns_to_a_server_that_forgot_it(site, clock, folder, tmp_path):
    back_up(site, tmp_path / "early.backup")
    with SimulatedBoard(folder, now_s=clock.now()) as board:
        async with built_in(site, clock) as network:
            await carry(board, network, lambda: len(network.delivered) == 6)
            assert not network.drops
            assert len(board.transmissions) == 7  # one join, and no doubt about it
        with restore(tmp_path / "early.backup", tmp_path / "restored") as restored:
            async with built_in(restored, clock) as network:
                await carry(board, network, lambda: network.delivered)
                assert set(network.drops) == {"unknown_device"}
