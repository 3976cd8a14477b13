"""Packet forwarders other than Semtech's own, and what they add to the protocol."""

import json

import pytest

from chirpfix.core.uplink import Reception
from tests.networks.rig import EUIS, HEARD, Node, built_in, packet, push

pytestmark = pytest.mark.anyio


@pytest.fixture
async def network(site, clock):
    async with built_in(site, clock) as network:
        yield network


@pytest.mark.parametrize("ack", [{"error": ""}, {"error": "NONE"}, {"warn": "TX_POWER", "value": 14}, {}])
async def test_every_spelling_of_success_sends_once_and_counts_its_airtime(site, network, ack):
    for gateway in network.gateways.values():
        gateway.success_ack = json.dumps({"txpk_ack": ack}).encode()
    (sent,) = await network.send(Node(site.devices.get("parcel")).join_request())
    await network.source.synchronise()
    ((_, spent_us),) = json.loads((site.folder / "airtime.json").read_text())["accounts"].popitem()[1]
    assert spent_us == pytest.approx((sent.end - sent.start) * 1e6, abs=1)
    assert not network.drops


async def test_protocol_version_1_is_served_one_downlink_at_a_time(site, network):
    network.gateways["north"].version = 1
    node = await network.join(Node(site.devices.get("parcel")))
    assert (await network.ask(node)).gateway == EUIS["north"]
    (accept,) = await network.send(Node(site.devices.get("badge")).join_request())
    assert accept.gateway == EUIS["north"]
    assert (await network.ask(node, pause=1)).gateway == EUIS["south"]
    assert not network.drops


async def test_the_strongest_antenna_counts(site, network):
    node = await network.join(Node(site.devices.get("parcel")))
    antennas = [{"ant": 0, "rssic": -101, "lsnr": 1.5}, {"ant": 1, "rssic": -88, "rssis": -89, "lsnr": 7.0}]
    received = packet(node.uplink(), rsig=antennas)
    del received["rssi"], received["lsnr"]
    await push(network, received)
    assert network.delivered[0].receptions == [Reception(EUIS["north"], -88, 7.0)]


@pytest.mark.parametrize(
    "fields",
    [
        {"ftime": 999_999_999},
        {"rsig": [{"rssic": -101, "lsnr": 1.5, "ftime": 999_999_999}, {"rssic": -88, "lsnr": 7.0}]},
    ],
)
async def test_a_fine_timestamp_is_kept_though_a_stronger_copy_has_none(site, network, fields):
    node = await network.join(Node(site.devices.get("parcel")))
    plain = packet(node.uplink(), rssi=-50)
    await push(network, plain | {"rssi": -60} | fields, plain)
    ((_, rssi, *_, arrival_ns),) = network.delivered[0].receptions
    assert (rssi, arrival_ns) == (-50, 999_999_999)


async def test_copies_with_and_without_base64_padding_are_merged(site, network):
    node = await network.join(Node(site.devices.get("parcel")))
    padded = packet(node.uplink())
    assert padded["data"].endswith("=")
    network.gateways["south"].push(
        json.dumps({"rxpk": [padded | {"data": padded["data"].rstrip("=")}]}).encode()
    )
    await push(network, padded)
    assert len(network.delivered[0].receptions) == 2


async def test_a_gateways_position_comes_from_its_status(site, network):
    node = await network.join(Node(site.devices.get("parcel")))
    statuses = {
        "north": [{"lati": 51.2, "long": 4.4, "alti": 12}, {"rxnb": 0}],
        "south": [{"lati": 0.0, "long": 0.0}],
        "attic": [{"lati": 91, "long": 4.4}, {"lati": "51", "long": None}, None],
    }
    for name, _, _ in HEARD:
        for status in statuses[name]:
            network.gateways[name].push(json.dumps({"stat": status}).encode())
    await network.send(node.uplink())
    positions = {
        heard.gateway: (heard.latitude, heard.longitude) for heard in network.delivered[0].receptions
    }
    assert positions == dict.fromkeys(EUIS.values(), (None, None)) | {EUIS["north"]: (51.2, 4.4)}
    assert not network.drops


async def test_an_sx1302_takes_every_downlink_that_is_booked_close_to_another(site, network):
    north = network.gateways["north"]
    north.lead_us = 42_500
    nodes = [await network.join(Node(site.devices.get(name))) for name in ("parcel", "badge")]
    network.clock.advance(10)
    north.hear(nodes[0].uplink(b"?x"), 868_100_000, 7, -70, 5)
    await network.gateways.settle()
    assert len(await network.send(nodes[1].uplink(b"?x"), HEARD[:1], pause=0.08)) == 2
    assert not north.refusals
