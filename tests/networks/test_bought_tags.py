"""Devices of LoRaWAN 1.0.2 and 1.0.3, and what the user is told about a device that is refused."""

import random

import pytest

from chirpfix_core.lorawan import commands, frames, requests
from chirpfix_core.lorawan.regions import REGIONS
from chirpfix_core.lorawan.session import Session
from tests.networks.rig import Node, built_in

pytestmark = pytest.mark.anyio


async def join(network, tag, dev_nonce):
    request = tag.join_request(dev_nonce)
    (accept,) = await network.send(request)
    tag.take_accept(accept.frame)
    return request


async def test_random_nonces_join_and_no_join_can_be_replayed_even_after_a_restart(site, clock):
    tag, recorded = Node(site.devices.get("parcel")), []
    async with built_in(site, clock) as network:
        for dev_nonce in random.Random(1).sample(range(65_536), 20):
            recorded.append(await join(network, tag, dev_nonce))
            await network.ask(tag)
    async with built_in(site, clock) as network:
        for request in recorded:
            assert not await network.send(request)
        assert network.drops == {"replay": 20}
        await network.ask(tag)


async def test_a_counting_devices_unheard_request_cannot_be_played_later(site, clock):
    node = Node(site.devices.get("parcel"))
    unheard = node.join_request()
    async with built_in(site, clock) as network:
        await network.join(node)
        assert not await network.send(unheard)


async def test_a_tag_that_was_reset_joins_once_it_is_removed_and_added_again(site, clock):
    device = site.devices.get("parcel")
    async with built_in(site, clock) as network:
        await network.join(Node(device))
        assert not await network.send(Node(device).join_request())
        site.devices.remove("parcel")
        await network.source.synchronise()
        site.devices.add("parcel", dev_eui=device.dev_eui, app_key=device.app_key)
        await network.source.synchronise()
        await network.ask(await network.join(Node(device)))


@pytest.mark.parametrize("region", ["US915", "AU915"])
async def test_a_tag_that_ignores_the_join_accepts_mask_is_moved_to_our_sub_band(site, clock, region):
    tag = Node(site.devices.get("parcel"))
    async with built_in(site, clock) as network:
        await join(network, tag, 40_000)
        assert await network.send(tag.uplink())  # and lost
        (sent,) = await network.send(tag.uplink())
        session = Session(REGIONS[region], 2, tag.keys)
        session.mask = 2**64 - 1
        requests.apply(session, commands.split(tag.take(sent.frame).commands, frames.DOWN), b"", 16)
        assert (session.mask, session.answers.hex()) == (0xFF00, "03070307")
        assert not await network.send(tag.uplink(options=session.answers))


async def test_a_refused_device_is_named_with_the_reason_until_it_is_accepted(site, clock, caplog):
    parcel, trolley, unknown = (Node(site.devices.get(name)) for name in ("parcel", "trolley", "badge"))
    right_key, trolley.key, unknown.eui = trolley.key, parcel.key, "0102030405060708"
    async with built_in(site, clock) as network:
        await network.send(replayed := parcel.join_request())
        for frame in (replayed, trolley.join_request(), trolley.join_request(), unknown.join_request()):
            assert not await network.send(frame)
        refused = network.source.refused_devices()
        assert [(each.name, each.device, each.count) for each in refused] == [
            ("trolley", trolley.eui, 2),
            ("parcel", parcel.eui, 1),
            (None, unknown.eui, 1),
        ]
        for each, cause in zip(refused, ("AppKey", "DevNonce", "beacon add"), strict=True):
            assert cause in each.reason and caplog.text.count(cause) == 1
        trolley.key = right_key
        await network.join(trolley)
        assert [each.name for each in network.source.refused_devices()] == ["parcel", None]


async def test_the_neighbours_devices_do_not_crowd_out_our_own(site, clock):
    ours, neighbour = Node(site.devices.get("parcel")), Node(site.devices.get("badge"))
    ours.key = neighbour.key
    async with built_in(site, clock) as network:
        await network.send(ours.join_request())
        for number in range(60):
            neighbour.eui = f"{number:016x}"
            await network.send(neighbour.join_request())
        assert [each.name for each in network.source.refused_devices()] == ["parcel"] + [None] * 50
