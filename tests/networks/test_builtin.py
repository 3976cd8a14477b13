"""The built-in server, over real UDP."""

import random
import socket

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Reception
from chirpfix.networks.factory import open_source
from chirpfix.provision.gateway.concentrators import load_concentrator
from chirpfix.provision.gateway.forwarders import gain_table
from chirpfix.simulation.gateways import SimulatedGateway
from chirpfix_core.lorawan.regions import REGIONS
from tests.networks.rig import EUIS, HEARD, Node, built_in, packet, push, running, until

pytestmark = pytest.mark.anyio
NORTH = HEARD[:1]


@pytest.fixture
async def network(site, clock):
    async with built_in(site, clock) as network:
        yield network


@pytest.fixture
async def node(site, network):
    return await network.join(Node(site.devices.get("parcel")))


@pytest.mark.parametrize(
    ("region", "rx1"),
    [
        ("EU868", (868_300_000, 7, 125)),
        ("US915", (923_900_000, 7, 500)),
        ("AU915", (923_900_000, 7, 500)),
        ("AS923", (923_400_000, 7, 125)),
        ("AS923-2", (921_600_000, 7, 125)),
        ("AS923-3", (916_800_000, 7, 125)),
        ("AS923-4", (917_500_000, 7, 125)),
        ("IN865", (865_402_500, 7, 125)),
    ],
)
async def test_join_uplink_and_answer(site, network, region, rx1):
    node = Node(site.devices.get("parcel"))
    (sent,) = await network.send(node.join_request())
    assert sent.start - network.sent_at == pytest.approx(5, abs=2e-6)
    assert node.take_accept(sent.frame).cf_list == REGIONS[region].cf_list()

    sent = await network.ask(node)
    assert sent.start - network.sent_at == pytest.approx(1, abs=2e-6)
    assert (sent.frequency_hz, sent.sf, sent.bandwidth_khz) == rx1
    assert (sent.gateway, sent.inverted_iq, sent.crc) == (EUIS["north"], True, False)
    assert sent.power_dbm in [
        row["rf_power"] for row in gain_table(load_concentrator("rak831").gains_in(region), 2)
    ]
    (uplink,) = network.delivered
    assert (uplink.device, uplink.time, uplink.f_cnt, uplink.sf) == (node.eui, network.sent_at, 0, 7)
    assert (uplink.frequency_hz, uplink.port, uplink.payload) == (network.frequency_hz, 1, b"?hello")
    assert sorted(uplink.receptions) == [Reception(EUIS[name], rssi, snr) for name, rssi, snr in HEARD]
    assert not network.drops


async def test_a_ghost_copy_on_another_channel_does_not_misdirect_the_answer(network, node):
    frame = node.uplink(b"?x")
    network.gateways["north"].hear(frame, 867_500_000, 7, -112, -8)
    (sent,) = await network.send(frame, [("north", -25, 9)], pause=0)
    assert sent.frequency_hz == network.delivered[0].frequency_hz == 868_300_000
    assert network.delivered[0].receptions == [Reception(EUIS["north"], -25, 9)]


async def test_late_copies_and_replays_are_delivered_once(site, network, node):
    first, second = node.uplink(b"?1"), node.uplink(b"?2")
    assert await network.send(first, HEARD[:2])
    assert not await network.send(first, HEARD[2:], pause=0.1)
    assert await network.send(second)
    assert not await network.send(first)
    assert not await network.send(Node(site.devices.get("parcel")).join_request())  # the same DevNonce
    assert [len(uplink.receptions) for uplink in network.delivered] == [2, 3]
    assert network.drops == {"late_copy": 1, "replay": 2}
    await network.ask(node)


async def test_copies_that_waited_while_the_server_was_busy_are_merged(network, node):
    frame = node.uplink()
    network.gateways["north"].hear(frame, 868_100_000, 7, -70, 5)
    await network.gateways.settle()
    network.gateways["south"].hear(frame, 868_100_000, 7, -90, 5)
    network.clock.advance(1)  # the event loop has had no turn in which to read it
    assert len(network.delivered[0].receptions) == 2


async def test_a_burst_waits_in_order_and_past_the_limit_whole_uplinks_are_dropped(
    network, node, monkeypatch
):
    monkeypatch.setattr("chirpfix.networks.builtin.merging._FRAMES_PER_TURN", 4)
    monkeypatch.setattr("chirpfix.networks.builtin.merging._MAX_BACKLOG", 20)
    for frame in [node.uplink() for _ in range(25)]:
        for name, rssi, snr in HEARD:
            network.gateways[name].hear(frame, 868_100_000, 7, rssi, snr)
        await network.gateways.settle()
    network.clock.advance(1)
    assert [(each.f_cnt, len(each.receptions)) for each in network.delivered] == [(i, 3) for i in range(20)]
    assert network.drops["overloaded"] == 5


async def test_a_burst_of_one_device_is_answered_in_the_order_of_its_counters(network, node):
    frames = node.uplink(confirmed=True), node.uplink(b"?echo")
    for frame, (name, rssi, snr) in zip(frames, HEARD, strict=False):
        network.gateways[name].hear(frame, 868_100_000, 7, rssi, snr)
        await network.gateways.settle()
    acknowledgement, echo = await network.send(b"", [], pause=0)
    assert (node.take(acknowledgement.frame).ack, node.take(echo.frame).payload) == (True, b"echo")
    assert not network.drops


async def test_wrong_keys_and_unknown_senders_get_nothing(site, network, node):
    frame = node.uplink(b"?x")
    impostor, unknown = Node(site.devices.get("trolley")), Node(site.devices.get("trolley"))
    impostor.key, unknown.eui = node.key, "0102030405060708"
    damaged, foreign = frame[:-1] + bytes([frame[-1] ^ 1]), frame[:4] + b"\x26" + frame[5:]
    for bad in (damaged, foreign, impostor.join_request(), unknown.join_request()):
        assert not await network.send(bad)
    outsider = SimulatedGateway("bb00000000000001", network.source.address, "EU868", network.clock)
    outsider.hear(frame, 868_100_000, 7, -30, 9)
    outsider.close()
    await network.send(b"", [])
    assert not network.delivered
    assert network.drops == {"bad_mic": 2, "unknown_device": 2, "unknown_gateway": 1}


async def test_link_check_is_answered_alone_or_with_the_echo(network, node):
    for payload in (b"", b"?" + bytes(51)):
        (sent,) = await network.send(node.uplink(payload, options=b"\x02"))
        answer = node.take(sent.frame)
        assert (answer.options, answer.payload) == (bytes((2, 17, 3)), payload[1:])
    assert not await network.send(node.uplink())


async def test_a_confirmed_uplink_is_acknowledged_again_but_not_forever(network, node):
    frame = node.uplink(confirmed=True)
    assert await network.send(frame)  # and lost
    assert not await network.send(frame, pause=0.3)
    (again,) = await network.send(frame, pause=4)
    assert node.take(again.frame).ack
    assert sum([len(await network.send(frame)) for _ in range(10)]) == 6
    assert len(network.delivered) == 1


async def test_the_gateways_clock_wraps_between_uplink_and_answer(network, node):
    network.gateways["north"].close()
    network.gateways["north"] = SimulatedGateway(
        EUIS["north"], network.source.address, "EU868", network.clock, counter_us=2**32 - 10_500_000
    )
    sent = await network.ask(node, heard=NORTH)
    assert sent.start - network.sent_at == pytest.approx(1, abs=2e-6)
    assert not network.gateways["north"].refusals


async def test_simultaneous_answers_use_other_gateways_then_rx2(site, network, node):
    nodes = [node] + [await network.join(Node(site.devices.get(name))) for name in ("trolley", "badge")]
    network.clock.advance(10)
    start = network.clock.now()
    for each in nodes:
        frame = each.uplink(b"?x")
        for name, rssi, snr in HEARD[:2]:
            network.gateways[name].hear(frame, 868_100_000, 7, rssi, snr)
    sent = await network.send(b"", [], pause=0)
    assert sorted((round(s.start - start), s.gateway, s.frequency_hz, s.sf) for s in sent) == [
        (1, EUIS["north"], 868_100_000, 7),
        (1, EUIS["south"], 868_100_000, 7),
        (2, EUIS["north"], 869_525_000, 9),
    ]
    assert not any(gateway.refusals for gateway in network.gateways.values())


async def test_a_transmitting_gateway_counts_as_down(site, network, node):
    other = await network.join(Node(site.devices.get("trolley")))
    sent = await network.ask(node)
    await network.send(other.uplink(), pause=sent.end + 0.02 - network.clock.now())
    await network.send(other.uplink(), HEARD[1:], pause=0)
    during, after = network.delivered[1:]
    assert (during.down, len(during.receptions)) == ((EUIS["north"],), 2)
    assert (after.down, len(after.receptions)) == ((), 2)


async def test_a_refused_downlink_goes_to_the_next_gateway(network, node, caplog):
    network.gateways["north"].powers_dbm = (20,)
    assert (await network.ask(node)).gateway == EUIS["south"]
    assert "TX_POWER" in caplog.text
    assert not await network.send(node.uplink(b"?x"), NORTH)
    assert network.drops == {"downlink_refused": 1}


async def test_duty_cycle_is_used_up_never_exceeded_and_outlives_a_restart(site, clock):
    sent = []
    async with built_in(site, clock) as network:
        node = await network.join(Node(site.devices.get("parcel")))
        while not network.drops and len(sent) < 800:
            sent += await network.send(node.uplink(b"?" + bytes(100)), NORTH, sf=9, pause=4)
        assert network.drops == {"downlink_duty_cycle": 1}
    for frequency_hz, allowance_s in ((868_300_000, 36), (869_525_000, 360)):
        used = sum(s.end - s.start for s in sent if s.frequency_hz == frequency_hz)
        assert allowance_s - 1 < used <= allowance_s
    async with built_in(site, clock) as network:
        assert not await network.send(node.uplink(b"?" + bytes(100)), NORTH, sf=9)
        await network.ask(node, bytes(100), heard=NORTH, sf=9, pause=3600)


async def test_registrations_and_removals_take_effect_while_serving(site, network, node):
    newcomer = Node(site.devices.add("new"))
    site.devices.remove("parcel")
    site.gateways.remove("attic")
    attic = network.gateways.pop("attic")
    await network.source.synchronise()
    assert not await network.send(node.uplink(b"?x"), NORTH)
    assert not await network.send(node.join_request(), NORTH)
    (accept,) = await network.send(newcomer.join_request(), NORTH)
    newcomer.take_accept(accept.frame)
    attic.hear(newcomer.uplink(), 868_100_000, 7, -50, 5)
    await network.send(b"", [])
    attic.close()
    assert not network.delivered
    assert network.drops == {"unknown_device": 2, "unknown_gateway": 1}
    assert set(network.source.gateways_seen()) == {EUIS["north"], EUIS["south"]}
    assert set(site.sessions.load()) == {newcomer.eui}


async def test_malformed_datagrams_are_counted_and_harm_nothing(network, node):
    header = b"\x02ab\x00" + bytes.fromhex(EUIS["north"])
    bodies = [b"", b"{", b"[]", b'{"rxpk":7}', b'{"rxpk":"abc"}', b"\xff\xfe", b"[" * 5000]
    datagrams = [b"", b"\x02", b"\x03" + header[1:], header[:3] + b"\x09" + header[4:]]
    datagrams += [header + body for body in bodies] + [header[:3] + b"\x05" + header[4:] + b"{}"]
    datagrams.append(
        header[:3] + b"\x05" + header[4:] + b'{"txpk_ack":{"error":%b}}' % (b"[" * 1020 + b"]" * 1020)
    )
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in [*datagrams, header + b" " * 60_000 + b"{}", header + b'{"stat":{"rxnb":0}}']:
            sender.sendto(datagram, network.source.address)
    await network.ask(node)
    assert network.drops == {"malformed_datagram": len(datagrams), "oversized_datagram": 1}


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"stat": -1}, "bad_crc"),
        ({"modu": "FSK", "datr": 50_000}, "outside_channel_plan"),
        ({"freq": 433.175}, "outside_channel_plan"),
        ({"rssi": 42}, "impossible_signal"),
        ({"tmst": 2**32}, "malformed_packet"),
        ({"data": "A"}, "malformed_packet"),
        ({"data": "QAAA"}, "malformed_frame"),
        ({"data": "4AAA"}, "not_an_uplink"),
    ],
)
async def test_a_bad_packet_spares_the_others_in_its_datagram(network, node, changes, kind):
    await push(network, packet(node.uplink(), **changes), packet(node.uplink(b"good")))
    assert [uplink.payload for uplink in network.delivered] == [b"good"]
    assert network.drops == {kind: 1}


async def test_any_value_in_any_field_is_delivered_or_counted(network, node):
    values = [None, True, -1, 0, 1e308, 2**64, "", "é", "x" * 900, [], [1], {}]
    packets = [packet(node.uplink(), **{field: value}) for field in packet(b"") for value in values]
    rng = random.Random(1)
    packets += [packet(node.uplink()[:5] + rng.randbytes(length)) for length in range(0, 300, 7)]
    for each in [*packets, *values]:
        await push(network, each)
    assert len(network.delivered) + network.drops.total() == len(packets) + len(values)
    await network.ask(node)


async def test_a_failing_consumer_loses_only_its_own_uplink(network, node):
    await push(network, packet(node.uplink(b"crash")), packet(node.uplink(b"next")))
    assert (len(network.delivered), network.drops) == (2, {"failed_to_handle": 1})


async def test_a_taken_port_is_named(site, network):
    with pytest.raises(ChirpfixError, match=f"UDP 127.0.0.1:{network.source.address[1]}: Address already"):
        await open_source(site, network.source.address).start(print)


async def test_it_takes_no_webhooks(network):
    with pytest.raises(ChirpfixError, match="takes no webhooks"):
        network.source.webhook(b"{}")


async def test_joins_on_real_time(site):
    async with running(site) as source:
        gateway = SimulatedGateway(EUIS["north"], source.address, "EU868", source.clock)
        node, sent = Node(site.devices.get("parcel")), []
        await gateway.settle()
        gateway.hear(node.join_request(), 868_100_000, 7, -60, 8)
        await until(lambda: sent.extend(gateway.poll()) or sent)
        gateway.close()
    assert node.take_accept(sent[0].frame).dev_addr == site.sessions.load()[node.eui].dev_addr
