"""Beacons that still run a released firmware must keep being served.

Each file in released/ is what that commit's firmware sent from a simulated board, and the answers with which
it showed the right room, and took settings and places. Never make them again.
"""

import json
from pathlib import Path

import pytest

from benchmarks.fleet_update import serving
from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.clock import VirtualClock
from chirpfix.provision.beacon.inventory import record_flashing
from chirpfix.provision.beacon.push import beacon_states, change_settings, push
from chirpfix.site.registers.updates import Package
from chirpfix_core.lorawan import frames
from tests.service.rig import Beacon
from tests.updates.rig import OLD_MODEL, START, retrain

pytestmark = pytest.mark.anyio
HELD = {"chip_id": "parcel", "board": "heltec-lora32-v2", "model": OLD_MODEL}


def recording(commit):
    return json.loads((Path(__file__).with_name("released") / f"{commit}.json").read_text())


async def replay(site, keys, uplinks):
    """Each uplink must get the very payload that it got then."""
    async with serving(site, VirtualClock(START)) as (service, gateways):
        for uplink in uplinks:
            payload, commands = bytes.fromhex(uplink["payload"]), bytes.fromhex(uplink["commands"])
            data = frames.Data(uplink["f_cnt"], uplink["port"], payload, commands)
            await gateways.idle_until(START + uplink["second"])
            frame = frames.build_data(keys, frames.UP, data)
            downlinks = await gateways.exchange(frame, uplink["hz"], 7, uplink["heard"])
            answers = [frames.open_data(keys, frames.DOWN, downlink.frame, 0) for downlink in downlinks]
            assert [[data.port, data.payload.hex()] for data in answers if data.port] == uplink["answers"]
            await service.settle()
        assert not service.drops


async def test_a_beacon_of_f7eea4a_gets_echoes_and_needs_flashing(site):
    beacon = Beacon(site, "parcel")
    site.devices.flashed("parcel", **HELD)
    retrain(site)
    (state,) = push(site)
    assert state.state == "needs flashing" and "USB once" in state.note
    with pytest.raises(ChirpfixError, match=r"parcel: .*USB once"):
        change_settings(site, ["parcel"], {"interval_s": 600})
    await replay(site, beacon.keys, recording("f7eea4a")["uplinks"])


async def test_a_beacon_of_614994f_gets_echoes_settings_and_a_package(site):
    beacon, recorded = Beacon(site, "parcel"), recording("614994f")
    device = record_flashing(
        site, "parcel", **HELD, places=b"", settings={"mode": "tracker", "interval_s": 60}
    )
    site.updates.queue_packages({device.number: Package(7, None, "new", bytes.fromhex(recorded["package"]))})
    change_settings(site, ["parcel"], {"burst": 5})
    await replay(site, beacon.keys, recorded["uplinks"])
    (state,) = beacon_states(site)
    assert (state.model, state.settings["burst"], state.pending_settings) == (OLD_MODEL, 5, {})
    assert site.updates.all()[device.number].places == "new"


def test_a_model_is_not_pushed_to_a_classic_esp32_that_would_install_it_untried(site):
    for name, board in {"classic": "heltec-lora32-v2", "own": "my-board", "s3": "heltec-lora32-v3"}.items():
        site.devices.add(name)
        record_flashing(site, name, chip_id=name, board=board, model=OLD_MODEL, places=b"", settings={})
    retrain(site)
    states = {state.name: (state.state, state.total_bytes > 0) for state in push(site)}
    refused = ("needs flashing", False)
    assert states == {"classic": refused, "own": refused, "s3": ("waiting", True)}
    with pytest.raises(ChirpfixError, match=r"classic: .*fall silent"):
        push(site, ["classic"])
    assert change_settings(site, ["classic"], {"burst": 5})[0].pending_settings == {"burst": 5}
