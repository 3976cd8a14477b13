"""An independent LoRaWAN implementation reads the frames of an update."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from chirpfix.model.model_file import model_id
from chirpfix.provision.beacon.push import change_settings, push
from chirpfix.simulation.flashing import flash_folder
from tests.updates.rig import retrain, switched_on

pytestmark = pytest.mark.anyio
READER = Path(__file__).parents[1] / "firmware" / "beacon" / "lora_packet.js"


async def test_lora_packet_agrees(site, tmp_path):
    node = shutil.which("node")
    if not node or subprocess.run([node, "-e", "require('lora-packet')"], capture_output=True).returncode:
        pytest.skip("needs node, and lora-packet where it finds it: npm install --no-save lora-packet")
    folder = flash_folder(site, tmp_path / "parcel", "parcel", mode="tracker", interval_s=60)
    device, table = site.devices.get("parcel"), retrain(site)
    push(site)
    package = site.updates.all()[device.number].package
    async with switched_on(site, folder) as running:
        await running.run_until("up to date")
        change_settings(site, ["parcel"], {"interval_s": 600})
        await running.run_until(lambda state: not state.pending_settings)
    request, *uplinks = [sent.frame for sent in running.board.transmissions]
    accept, *downlinks = [sent.frame for sent in running.fleet.downlinks]

    def payloads_on_port_208(frames):
        frames = [frame for frame in frames if frame[8 + frame[5] % 16 : -4][:1] == b"\xd0"]
        job = {"app_key": device.app_key, "request": request.hex(), "accept": accept.hex()}
        job["data"] = [(frame.hex(), 0) for frame in frames]
        theirs = json.loads(subprocess.check_output([node, READER], input=json.dumps(job), text=True))["data"]
        assert all(mic_is_right for mic_is_right, *_ in theirs)
        return [bytes.fromhex(payload) for *_, payload in theirs]

    wait, *fragments, settings = payloads_on_port_208(downlinks)
    assert (wait.hex(), settings.hex()) == ("130000", "120000025800000000")
    by_offset = {int.from_bytes(fragment[5:9]): fragment[9:] for fragment in fragments}
    assert b"".join(by_offset.values()) == package.content and list(by_offset)[:2] == [0, 213]
    assert payloads_on_port_208(uplinks)[-1] == bytes.fromhex(
        f"20 {package.id:08x} 03 00000000 {model_id(table)} 00000258 0000 02 00"
    )
