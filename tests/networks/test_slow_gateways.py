"""A gateway on a slow link counts like any other, and echoes still meet their receive window."""

import pytest

from tests.networks.rig import EUIS, HEARD, Node, built_in

pytestmark = pytest.mark.anyio


def heard_by(uplink):
    return {reception.gateway for reception in uplink.receptions}


@pytest.fixture
async def node(site, clock):
    """It joined before the server's last start, so no gateway's latency is known."""
    async with built_in(site, clock) as network:
        return await network.join(Node(site.devices.get("parcel")))


@pytest.fixture
async def network(site, clock, node):
    async with built_in(site, clock) as network:
        await network.gateways.settle()
        yield network


@pytest.mark.parametrize("slow", ["north", "attic"])
async def test_a_gateway_300_ms_late_counts_from_the_first_uplink(network, node, slow):
    network.gateways[slow].latency_s = 0.3
    for _ in range(8):
        sent = await network.ask(node)
        assert sent.start - network.sent_at == pytest.approx(1, abs=2e-6)
    assert [heard_by(uplink) for uplink in network.answered] == [set(EUIS.values())] * 8
    assert [heard_by(uplink) for uplink in network.delivered] == [set(EUIS.values())] * 8
    assert not network.drops


async def test_a_slow_gateway_is_awaited_before_its_first_keep_alive(site, clock, node):
    async with built_in(site, clock) as network:
        frame = node.uplink()
        for name in ("north", "attic"):
            network.gateways[name].hear(frame, 868_100_000, 7, -80, 5)
            await network.gateways[name].settle()
            clock.advance(0.3)
    assert heard_by(network.delivered[0]) == {EUIS["north"], EUIS["attic"]}


async def test_an_echo_waits_for_rx2_if_that_brings_another_gateway(network, node):
    network.gateways["north"].latency_s = 1.2
    await network.send(node.uplink())
    sent = await network.ask(node)
    assert sent.start - network.sent_at == pytest.approx(2, abs=2e-6)
    assert sent.gateway == EUIS["south"]  # the strongest could not send it in time
    assert heard_by(network.answered[0]) == set(EUIS.values())
    assert not any(gateway.refusals for gateway in network.gateways.values())


async def test_a_gateway_too_slow_for_any_window_is_down_for_the_echo_but_is_stored(network, node):
    network.gateways["attic"].latency_s = 2.5
    await network.send(node.uplink())
    assert network.drops == {"late_copy": 1}
    sent = await network.ask(node)
    assert sent.start - network.sent_at == pytest.approx(1, abs=2e-6)
    (early,), whole = network.answered, network.delivered[-1]
    assert (len(early.receptions), early.down) == (2, (EUIS["attic"],))
    assert (len(whole.receptions), whole.down, whole.answered) == (3, (), True)


async def test_the_wait_follows_each_gateways_link(network, node):
    async def wait_without_attic():
        await network.send(node.uplink(), HEARD[:2])
        return network.source.delivered_at - network.sent_at

    await network.send(node.uplink())
    assert await wait_without_attic() < 0.25
    network.gateways["attic"].latency_s = 0.3
    await network.send(node.uplink())
    assert 0.3 < await wait_without_attic() < 0.6
    network.gateways["attic"].latency_s = 0
    for _ in range(200):
        await network.send(node.uplink())
    assert await wait_without_attic() < 0.25


async def test_a_gateway_that_never_hears_anything_is_not_awaited_for_ever(network, node):
    for _ in range(51):
        await network.send(node.uplink(), HEARD[:2])
    assert network.source.delivered_at - network.sent_at < 0.25


async def test_an_answer_through_a_slow_gateway_takes_the_window_that_it_can_meet(network, node):
    network.gateways["north"].latency_s = 0.5
    await network.send(node.uplink())
    sent = await network.ask(node, heard=HEARD[:1])
    assert sent.start - network.sent_at == pytest.approx(2, abs=2e-6)
    assert not network.gateways["north"].refusals


async def test_uplinks_keep_their_order_and_none_is_lost_at_shutdown(site, clock, node):
    async with built_in(site, clock) as network:
        await network.gateways.settle()
        for gateways in (["north"], list(EUIS), ["north"]):
            frame = node.uplink()
            for name in gateways:
                network.gateways[name].hear(frame, 868_100_000, 7, -80, 5)
            await network.gateways.settle()
            clock.advance(0.25)
        assert not network.delivered
    assert [uplink.f_cnt for uplink in network.delivered] == [0, 1, 2]


async def test_a_late_copy_of_a_join_request_is_no_replay(network, node):
    network.gateways["attic"].latency_s = 0.3
    await network.join(node)
    assert (network.drops, network.source.refused_devices()) == ({"late_copy": 1}, [])
