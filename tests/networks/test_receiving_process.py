"""The built-in server in real time, where a second process reads its socket."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager, closing

import psutil
import pytest

from chirpfix.networks.builtin import merging, receiving_process
from chirpfix.networks.clock import Clock
from chirpfix.simulation.gateways import SimulatedGateway, SimulatedGateways
from tests.networks.rig import EUIS, HEARD, Node, built_in, running, until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def node(site, clock):
    async with built_in(site, clock) as network:
        return await network.join(Node(site.devices.get("parcel")))


@asynccontextmanager
async def in_real_time(site):
    async with running(site) as source:
        with closing(SimulatedGateways(EUIS, source.address, "EU868", Clock())) as gateways:
            yield source, gateways


def receiver():
    (process,) = [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE and receiving_process.__name__ in child.cmdline()
    ]
    return process


def hear(gateways, frame, heard=HEARD):
    for name, rssi, snr in heard:
        gateways[name].hear(frame, 868_100_000, 7, rssi, snr)


def counters_and_copies(source):
    return [(uplink.f_cnt, len(uplink.receptions)) for uplink in source.delivered]


async def test_its_crash_loses_no_waiting_datagram_and_no_counter(site, node, caplog):
    async with in_real_time(site) as (source, gateways):
        await gateways.settle()
        hear(gateways, first := node.uplink())
        await until(lambda: source.delivered)
        hear(gateways, straddling := node.uplink(), HEARD[:1])
        await until(lambda: source._merger._open)
        receiver().suspend()
        hear(gateways, straddling, HEARD[1:])
        await asyncio.sleep(merging.MERGE_S + 0.1)  # the frame must not go on without the unread copies
        hear(gateways, node.uplink(b"?echo"))
        receiver().kill()
        await until(lambda: len(source.delivered) == 3)
        assert counters_and_copies(source) == [(0, 3), (1, 3), (2, 3)]
        assert source.answered[0].route.sent or source.drops == {"downlink_too_late": 1}  # if we are starved
        hear(gateways, first)
        await until(lambda: source.drops["late_copy"] + source.drops["replay"])
        assert (len(source.delivered), source.fault) == (3, None)
    assert caplog.text.count("ended with status -9") == 1


async def test_a_stop_takes_all_that_has_come_and_frees_the_port(site, node):
    async with in_real_time(site) as (source, gateways):
        await gateways.settle()
        process = receiver()
        process.terminate()  # as when every process of the user's gets one
        for _ in range(30):
            hear(gateways, node.uplink())
    assert counters_and_copies(source) == [(f_cnt, 3) for f_cnt in range(30)]
    assert not process.is_running()
    assert site.sessions.load()[node.eui].f_cnt_up == 30
    with socket.socket(type=socket.SOCK_DGRAM) as successor:
        successor.bind(source.address)


async def test_a_process_that_cannot_start_is_a_fault_until_it_can(site, node, monkeypatch):
    monkeypatch.setattr(receiving_process, "_RETRY_S", 0.01)
    python = sys.executable
    monkeypatch.setattr(sys, "executable", str(site.folder / "no-python"))
    async with in_real_time(site) as (source, gateways):
        hear(gateways, node.uplink())
        await asyncio.sleep(0.05)
        await source.synchronise()
        assert "cannot be started: No such file" in source.fault
        monkeypatch.setattr(sys, "executable", python)
        await until(lambda: source.delivered)
        await source.synchronise()
        assert (counters_and_copies(source), source.fault) == ([(0, 3)], None)


async def test_it_learns_of_new_gateways(site):
    async with in_real_time(site) as (source, _):
        eui = "bb00000000000001"
        with closing(SimulatedGateway(eui, source.address, "EU868", Clock())) as gateway:
            gateway.pull()
            await until(lambda: source.drops["unknown_gateway"])
            site.gateways.add("cellar", eui)
            await source.synchronise()
            await gateway.settle()
            await until(lambda: eui in source.gateways_seen())
