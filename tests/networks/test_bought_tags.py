"""Devices of LoRaWAN 1.0.2 and 1.0.3, and what the user is told about a device that is refused."""

import random
import struct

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


class AdrTag:
    """Takes a LinkADRReq as Semtech's stack does: whole or not at all, and power 15 only from 1.0.4 on."""

    def __init__(self, network, node, sf, knows_keep=False):
        self.network, self.node, self.sf, self.knows_keep = network, node, sf, knows_keep
        self.powers, self.answers, self.downlinks = set(), b"", 0

    async def send(self, region, snr, times=1, options=b""):
        for _ in range(times):
            frame = self.node.uplink(adr=True, options=options + self.answers)
            self.answers = b""
            for sent in await self.network.send(frame, [("north", -100, snr)], self.sf, pause=300):
                self.downlinks += 1
                self.received = commands.split(self.node.take(sent.frame).commands, frames.DOWN)
                self.take(
                    REGIONS[region], [body for kind, body in self.received if kind == commands.LINK_ADR]
                )
        return self.sf

    def take(self, region, block):
        if block:
            rate, power = divmod(block[-1][0], 16)
            accepted = power != 15 or self.knows_keep
            self.answers = bytes((commands.LINK_ADR, 7 if accepted else 3)) * len(block)
            if accepted:
                self.sf, self.masks = region.uplink_rates[rate][0], b"".join(body[1:] for body in block).hex()
                self.powers.add(power)


@pytest.mark.parametrize("region", REGIONS)
async def test_a_tag_with_adr_follows_its_link_at_constant_power(site, clock, region):
    slowest_sf = 12 if region in ("EU868", "IN865") else 10
    masks = {"US915": "02007000ff00", "AU915": "02007000ff00", "EU868": "ff0000", "IN865": "ff0000"}
    async with built_in(site, clock) as network:
        await join(network, node := Node(site.devices.get("parcel")), 40_000)
        tag = AdrTag(network, node, slowest_sf)
        assert await tag.send(region, snr=-2) == 9  # 10.5 dB above its limit
        assert tag.masks == masks.get(region, "030000")
        assert await tag.send(region, snr=8, times=19) == 9  # the weak uplink is still a recent one
        assert await tag.send(region, snr=8) == 7
        assert await tag.send(region, snr=-1, times=2) == 7
        assert await tag.send(region, snr=-14, times=3) == slowest_sf
        assert (tag.powers, tag.downlinks) == ({0}, 3)


@pytest.mark.parametrize("region", ["EU868", "US915"])
@pytest.mark.parametrize(("knows_keep", "power"), [(True, 15), (False, 0)])
async def test_a_counting_tag_is_told_to_keep_its_power_if_it_knows_how(
    site, clock, region, knows_keep, power
):
    async with built_in(site, clock) as network:
        tag = AdrTag(network, await network.join(Node(site.devices.get("parcel"))), 10, knows_keep)
        assert (await tag.send(region, snr=8, times=3), tag.powers) == (7, {power})


@pytest.mark.parametrize(("adr", "asked"), [(True, 3), (False, 0)])
async def test_a_tag_that_stays_slow_is_not_asked_for_ever(site, clock, adr, asked):
    async with built_in(site, clock) as network:
        tag = await network.join(Node(site.devices.get("parcel")))
        assert sum([len(await network.send(tag.uplink(adr=adr), sf=12)) for _ in range(6)]) == asked


@pytest.mark.parametrize("region", ["US915"])
async def test_a_tag_is_told_the_time_before_its_rate_if_both_do_not_fit(site, clock, region):
    async with built_in(site, clock) as network:
        tag = AdrTag(network, await network.join(Node(site.devices.get("parcel"))), 10, knows_keep=True)
        clock.advance(0.5)
        await tag.send(region, snr=8, options=bytes((commands.LINK_CHECK, commands.DEVICE_TIME)))
        assert [kind for kind, _ in tag.received] == [commands.LINK_CHECK, commands.DEVICE_TIME]
        seconds, fraction = struct.unpack("<IB", tag.received[1][1])
        assert seconds + fraction / 256 + 315_964_800 - 18 == pytest.approx(network.sent_at, abs=0.1)
        assert await tag.send(region, snr=8) == 7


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
