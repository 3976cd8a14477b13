"""A bare LoRaWAN device, and ways to run a source in a test."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager, suppress

from chirpfix.networks.factory import open_source
from chirpfix.simulation.gateways import SimulatedGateways
from chirpfix_core.lorawan import frames
from chirpfix_core.lorawan.crypto import Key
from chirpfix_core.lorawan.regions import REGIONS

START = 1_800_000_000.0
EUIS = {"north": "aa00000000000001", "south": "aa00000000000002", "attic": "aa00000000000003"}
HEARD = [("north", -70, 9.5), ("south", -95, 2.0), ("attic", -110, -6.5)]


class Node:
    """Follows a device's rules: it fails on a JoinNonce or a downlink counter that does not rise."""

    def __init__(self, device):
        self.eui, self.key = device.dev_eui, Key(bytes.fromhex(device.app_key))
        self.dev_nonce, self.join_nonce = -1, -1

    def join_request(self, dev_nonce=None):
        self.dev_nonce = self.dev_nonce + 1 if dev_nonce is None else dev_nonce
        request = frames.JoinRequest(bytes(8), bytes.fromhex(self.eui), self.dev_nonce)
        return frames.build_join_request(self.key, request)

    def take_accept(self, frame):
        accept = frames.open_join_accept(self.key, frame)
        assert accept.join_nonce > self.join_nonce
        self.join_nonce, self.f_cnt_up, self.f_cnt_down = accept.join_nonce, 0, 0
        self.keys = frames.derive_keys(self.key, accept, self.dev_nonce)
        return accept

    def uplink(self, payload=b"", port=1, **flags):
        self.f_cnt_up += 1
        return frames.build_data(self.keys, frames.UP, frames.Data(self.f_cnt_up - 1, port, payload, **flags))

    def take(self, frame):
        data = frames.open_data(self.keys, frames.DOWN, frame, self.f_cnt_down)
        self.f_cnt_down = data.f_cnt + 1
        return data


@asynccontextmanager
async def running(site, clock=None):
    """The site's source, with what it delivers in `.delivered`. A payload `?X` is answered with X."""
    source = open_source(site, ("127.0.0.1", 0), clock)
    source.delivered, source.answered = [], []

    def deliver(*uplinks):
        assert len({uplink.device for uplink in uplinks}) == len(uplinks)
        source.delivered.extend(uplinks)
        source.delivered_at = source.clock.now()
        answer(*(uplink for uplink in uplinks if not uplink.answered))
        if any(uplink.payload == b"crash" for uplink in uplinks):
            raise RuntimeError("the service has a bug")

    def answer(*uplinks):
        for uplink in uplinks:
            if uplink.payload.startswith(b"?"):
                source.answered.append(uplink)
                source.answer(uplink, 9, uplink.payload[1:])

    await source.start(deliver, answer)
    task = asyncio.create_task(source.run())
    await asyncio.sleep(0)
    try:
        yield source
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Network:
    """A built-in server on virtual time, with three gateways."""

    def __init__(self, site, source):
        self.source, self.clock, self.drops = source, source.clock, source.drops
        self.delivered, self.answered = source.delivered, source.answered
        self.frequency_hz = REGIONS[site.settings.region].join_channels()[1]
        self.gateways = SimulatedGateways(EUIS, source.address, site.settings.region, source.clock)

    async def send(self, frame, heard=HEARD, sf=7, pause=10):
        self.clock.advance(pause)
        self.sent_at = self.clock.now()
        return await self.gateways.exchange(frame, self.frequency_hz, sf, heard)

    async def join(self, node):
        (accept,) = await self.send(node.join_request())
        node.take_accept(accept.frame)
        return node

    async def ask(self, node, text=b"hello", **details):
        (answer,) = await self.send(node.uplink(b"?" + text), **details)
        assert node.take(answer.frame).payload == text
        return answer


@asynccontextmanager
async def built_in(site, clock):
    async with running(site, clock) as source:
        network = Network(site, source)
        try:
            yield network
        finally:
            network.gateways.close()


def packet(frame, **changes):
    radio = {"tmst": 5, "freq": 868.3, "stat": 1, "modu": "LORA", "datr": "SF7BW125", "rssi": -80, "lsnr": 5}
    return {**radio, "data": base64.b64encode(frame).decode(), **changes}


async def push(network, *packets):
    network.gateways["north"].push(json.dumps({"rxpk": packets}).encode())
    await network.gateways.exchange(b"", 0, 7, [])


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)
