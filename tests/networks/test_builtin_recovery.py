"""Beacons carry on after a crash, an old backup and a locked database. `Node` checks every number."""

import asyncio
import socket
import sqlite3
import subprocess
import sys
from contextlib import suppress

import pytest

from chirpfix.networks.clock import Clock, VirtualClock
from chirpfix.networks.ledger import Ledger
from chirpfix.simulation.gateways import SimulatedGateway
from chirpfix.site import Site, database
from chirpfix.site.backup import back_up, restore
from tests.networks.rig import EUIS, START, Node, built_in, until

pytestmark = pytest.mark.anyio
WEEK_S = 7 * 86_400

SERVER = """
import asyncio, sys
from chirpfix.networks.builtin import server
from chirpfix.networks.factory import open_source
from chirpfix.site import Site

async def serve():
    server.SYNC_S = 3600  # the kill comes before any counter is saved
    source = open_source(Site.open(sys.argv[1]), ("127.0.0.1", 0))
    await source.start(lambda uplink: source.answer(uplink, 9, b"before"))
    print(source.address[1], flush=True)
    await source.run()

asyncio.run(serve())
"""


def is_free(address):
    with socket.socket(type=socket.SOCK_DGRAM) as successor, suppress(OSError):
        successor.bind(address)
        return True
    return False


async def test_kill_9(site):
    node = Node(site.devices.get("parcel"))

    async def exchange(make_frame):
        async with asyncio.timeout(120):
            while True:  # a starved server may miss a window
                gateway.pull()
                gateway.hear(make_frame(), 868_100_000, 7, -60, 8)
                for _ in range(300):
                    await asyncio.sleep(0.02)
                    if sent := gateway.poll():
                        return sent[0].frame

    with subprocess.Popen([sys.executable, "-c", SERVER, site.folder], stdout=subprocess.PIPE) as process:
        try:
            address = "127.0.0.1", int(process.stdout.readline())
            gateway = SimulatedGateway(EUIS["north"], address, "EU868", Clock())
            node.take_accept(await exchange(node.join_request))
            for _ in range(2):
                assert node.take(await exchange(node.uplink)).payload == b"before"
            gateway.close()
        finally:
            process.kill()
    await until(lambda: is_free(address))  # the receiving process has ended too
    assert site.sessions.load()[node.eui].f_cnt_down == 0 < node.f_cnt_down
    async with built_in(site, VirtualClock(Clock().now())) as network:
        await network.ask(node)


async def test_restore_of_a_week_old_backup(site, clock, tmp_path):
    steady, rejoined, unborn = (Node(device) for device in site.devices.all())
    async with built_in(site, clock) as network:
        for node in steady, rejoined:
            await network.ask(await network.join(node))
        await network.source.synchronise()
        back_up(site, tmp_path / "old.backup")
        for _ in range(30):
            steady.f_cnt_up += 8000  # it passes its 16 bits more than three times
            await network.ask(steady, pause=WEEK_S / 30)
        for node in [rejoined, unborn] * 20:  # in quick succession, just before the restore
            await network.ask(await network.join(node), pause=0.1)

    with restore(tmp_path / "old.backup", tmp_path / "restored") as restored:
        async with built_in(restored, clock) as network:
            await network.ask(steady)
            assert network.delivered[0].f_cnt == steady.f_cnt_up - 1 > 240_000
            for node in rejoined, unborn:
                assert not await network.send(node.uplink(options=b"\x02"))  # so it knows to join again
                await network.ask(await network.join(node))


async def test_a_device_that_misses_its_join_accepts_keeps_its_old_session(site, clock):
    async with built_in(site, clock) as network:
        node = await network.join(Node(site.devices.get("parcel")))
        await network.ask(node)
        for attempts in (1, 2):
            for _ in range(attempts):
                assert await network.send(request := node.join_request())  # and lost
            await network.ask(node)
    async with built_in(site, clock) as network:
        await network.ask(node)
        assert not await network.send(request)
        old_frame = node.uplink(b"?x")
        await network.ask(await network.join(node))
        assert not await network.send(old_frame)
        assert network.drops == {"replay": 1, "unknown_device": 1}


@pytest.mark.parametrize("accept_arrives", [False, True])
async def test_either_session_works_after_a_join_and_a_restart(site, clock, accept_arrives):
    async with built_in(site, clock) as network:
        node = await network.join(Node(site.devices.get("parcel")))
        await network.ask(node)
        (accept,) = await network.send(node.join_request())
    if accept_arrives:
        node.take_accept(accept.frame)
    for _ in range(2):
        async with built_in(site, clock) as network:
            await network.ask(node)
    assert bool(site.sessions.load(pending=True)) != accept_arrives


async def test_setting_the_date_forgives_no_airtime_and_silences_no_gateway(site, tmp_path):
    class SetClock(VirtualClock):
        offset = 0

        def now(self):
            return super().now() + self.offset

    clock = SetClock(START)
    ledger = Ledger(tmp_path / "ledger.json", 3600, clock)
    ledger.spend("north", 5)
    async with built_in(site, clock) as network:
        await network.gateways.settle()
        clock.offset = WEEK_S
        assert set(network.source.gateways_seen().values()) == {clock.now()}
    assert ledger.spent("north") == 5
    await ledger.save()
    assert Ledger(tmp_path / "ledger.json", 3600, clock).spent("north") == 5
    clock.offset = -WEEK_S
    clock.advance(3700)
    assert ledger.spent("north") == 0


async def test_join_nonce_rises_although_the_date_is_lost(site, clock):
    node = Node(site.devices.get("parcel"))
    for each in clock, VirtualClock(1000.0):
        async with built_in(site, each) as network:
            await network.ask(await network.join(node))


async def test_a_device_that_never_asks_keeps_up_with_the_downlink_counter(site, clock):
    async with built_in(site, clock) as network:
        node = await network.join(Node(site.devices.get("parcel")))
        for _ in range(20):
            node.f_cnt_up += 4999
            for sent in await network.send(node.uplink()):
                before = node.f_cnt_down
                assert node.take(sent.frame).f_cnt - before < 16_384
        await network.ask(node)


async def test_a_clean_restart_refuses_replays(site, clock):
    async with built_in(site, clock) as network:
        node = await network.join(Node(site.devices.get("parcel")))
        await network.send(frame := node.uplink())
    async with built_in(site, clock) as network:
        await network.send(frame)
        assert (network.delivered, network.drops) == ([], {"replay": 1})


async def test_a_new_key_ends_the_old_session_for_good(site, clock):
    async with built_in(site, clock) as network:
        lost = await network.join(Node(site.devices.get("parcel")))
        session = site.sessions.load()[lost.eui]
        site.devices.remove("parcel")
        site.sessions.save([session])  # as the server may, just before it learns of the removal
        site.devices.add("parcel", dev_eui=lost.eui)
        await network.source.synchronise()
        assert not await network.send(lost.uplink(b"?x"))
    async with built_in(site, clock) as network:
        assert not await network.send(lost.uplink(b"?x"))


async def test_a_locked_database_stops_joins_only(site, clock, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_S", 0.05)
    with Site.open(site.folder) as impatient:
        async with built_in(impatient, clock) as network:
            node, other = (
                await network.join(Node(site.devices.get("parcel"))),
                Node(site.devices.get("badge")),
            )
            lock = sqlite3.connect(site.folder / "site.db", isolation_level=None)
            lock.execute("BEGIN IMMEDIATE")
            await network.ask(node)
            await network.source.synchronise()
            assert not await network.send(other.join_request())
            assert network.drops == {"join_not_saved": 1}
            lock.close()
            await network.join(other)
            await until(lambda: site.sessions.load()[node.eui].f_cnt_up == 1)
