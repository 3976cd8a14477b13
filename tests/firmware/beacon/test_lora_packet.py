"""An independent LoRaWAN implementation reads what the firmware sent and took."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from chirpfix_core.lorawan import frames
from tests.firmware.beacon.network import APP_KEY, DEV_EUI, JOIN_EUI, Network

NEAR_THE_END_OF_16_BITS = """
import json
with open("state/beacon.json") as file:
    record = json.load(file)
record["f_cnt_up"] = record["session"][5] = 65_533
with open("state/beacon.json", "w") as file:
    json.dump(record, file)
import main
"""


@pytest.fixture(scope="module")
def lora_packet():
    node = shutil.which("node")
    if not node or subprocess.run([node, "-e", "require('lora-packet')"], capture_output=True).returncode:
        pytest.skip("needs node, and lora-packet where it finds it: npm install --no-save lora-packet")

    def read(board, network, data=()):
        request, accept = board.transmissions[0].frame.hex(), network.downlinks[0].frame.hex()
        job = json.dumps({"app_key": APP_KEY, "request": request, "accept": accept, "data": data})
        return json.loads(
            subprocess.check_output([node, Path(__file__).with_name("lora_packet.js")], input=job, text=True)
        )

    return read


def test_lora_packet_agrees(lora_packet, start):
    first = start(interval_s=10)
    network = Network(first, timing="ttn")
    first.run(20)
    theirs = lora_packet(first, network)
    assert theirs["request"] == [True, DEV_EUI, JOIN_EUI]
    assert theirs["accept"] == [True, "26010001", 5]

    network.answer = lambda uplink, _: network.send(uplink, bytes.fromhex(theirs["downlink"]))
    first.next_transmission(20)
    first.next_transmission(20)
    assert network.uplinks[-1][1].ack and network.uplinks[-1][1].commands[0] == 0x06
    first.cut_power()

    second = network.board = start({"program": NEAR_THE_END_OF_16_BITS}, interval_s=10)
    second.on_transmission, network.f_cnt_down, offered = first.on_transmission, 65_533, []

    def ask_for_status(uplink, _):
        offered.append(frames.Data(network.f_cnt_down, 9, bytes(range(40)), b"\x06"))
        network.send(uplink, network.data_frame(9, bytes(range(40)), b"\x06"))

    network.answer = ask_for_status
    second.run(80)
    assert network.uplinks[-1][1].f_cnt > 65_537 and offered[-1].f_cnt > 65_537
    assert all(data.commands[:1] == b"\x06" for _, data in network.uplinks[-5:])  # it took each downlink
    ours = network.uplinks + list(zip(network.downlinks[-len(offered) :], offered, strict=True))
    theirs = lora_packet(first, network, [(packet.frame.hex(), data.f_cnt) for packet, data in ours])
    assert theirs["data"] == [
        [True, data.f_cnt % 65_536, data.options.hex(), data.payload.hex()] for _, data in ours
    ]


@pytest.mark.parametrize("region", ["AS923", "IN865"])  # a join-accept without a channel list, and with one
def test_lora_packet_agrees_with_an_sx1262(lora_packet, start, region):
    board = start(board="heltec-lora32-v3", region=region, interval_s=10)
    network = Network(board, region)
    board.run(40)
    ours = network.uplinks
    theirs = lora_packet(board, network, [(packet.frame.hex(), data.f_cnt) for packet, data in ours])
    assert (theirs["request"], theirs["accept"]) == ([True, DEV_EUI, JOIN_EUI], [True, "26010001", 1])
    assert len(ours) >= 3
    assert theirs["data"] == [[True, data.f_cnt, data.options.hex(), data.payload.hex()] for _, data in ours]
