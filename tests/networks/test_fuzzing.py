"""What arrives by radio or from a gateway may be anything."""

import asyncio
import base64
import json
import socket

from chirpfix.core.payloads import decode_record, decode_report
from chirpfix.networks.builtin import semtech
from chirpfix.networks.clock import VirtualClock
from chirpfix.site import Site
from chirpfix_core import pings, records, reports
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.lorawan.crypto import Key
from tests.damage import damaged, seeds, with_odd_value
from tests.networks.rig import EUIS, START, Node, built_in


def test_no_damaged_ping_or_record_passes_for_a_good_one():
    key = Key(bytes(range(16)))
    ping, record = pings.encode_ping(key, 7), records.encode_record(1, 2, 3, Fingerprint([(7, -80, 5)], 0, 7))
    for rng in seeds(300):
        frame, stored = damaged(ping, rng), damaged(record, rng)
        assert pings.anchor_of(key, frame) == (7 if frame == ping else 0)
        assert (decode_record(stored) is not None) == (stored == record)


def test_a_report_of_noise_is_refused_or_possible():
    opening = reports.encode_report(None, 0, 0, 0, (0, 0, 0, 0))[:2]
    noise = (
        opening + bytes([rng.randrange(64) & 0x33]) + rng.randbytes(reports.REPORT_BYTES - 3)
        for rng in seeds(500)
    )
    decoded = list(filter(None, map(decode_report, noise)))
    assert decoded
    for status, _, percent, (unit, latitude, _, _) in decoded:
        assert status <= 2
        assert percent <= 100
        assert unit != reports.MICRODEGREES or abs(latitude) <= 90e6


def test_the_server_outlasts_damaged_datagrams(tmp_path):
    async def run(site):
        escaped = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: escaped.append(context))
        async with built_in(site, VirtualClock(START)) as network:
            node = await network.join(Node(site.devices.get("parcel")))
            header = bytes((semtech.VERSION, 0, 0, semtech.PUSH_DATA)) + bytes.fromhex(EUIS["north"])
            radio = {
                "tmst": 1,
                "freq": 868.1,
                "stat": 1,
                "modu": "LORA",
                "datr": "SF7BW125",
                "lsnr": 5,
                "rssi": -90,
            }
            with socket.socket(type=socket.SOCK_DGRAM) as link:
                for rng in seeds(1000):
                    kind, frame = rng.randrange(3), node.uplink(b"hello", confirmed=True)
                    data = base64.b64encode(damaged(frame, rng) if kind == 0 else frame).decode()
                    body = {"rxpk": [radio | {"data": data}]}
                    datagram = header + json.dumps(with_odd_value(body, rng) if kind == 1 else body).encode()
                    link.sendto(damaged(datagram, rng) if kind == 2 else datagram, network.source.address)
                    await asyncio.sleep(0)
                    await asyncio.sleep(0)
                    network.clock.advance(10)
            await network.send(node.uplink(b"last"), pause=3600)
            assert network.delivered[-1].payload == b"last"
            assert {uplink.payload for uplink in network.delivered} == {b"hello", b"last"}
            assert {"malformed_datagram", "malformed_packet", "bad_mic"} <= set(network.drops)
        assert not escaped

    with Site.create(tmp_path / "site", "EU868") as site:
        for name, eui in EUIS.items():
            site.gateways.add(name, eui)
        site.devices.add("parcel")
        asyncio.run(run(site))
