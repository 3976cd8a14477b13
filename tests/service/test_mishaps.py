import socket
from contextlib import closing

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.clock import Clock
from chirpfix.simulation.gateways import SimulatedGateway
from chirpfix.site.backup import back_up, restore
from chirpfix.site.messages.live import Record, StoredPosition
from chirpfix_core import payloads
from tests.servers import wait_until
from tests.service.rig import START, Beacon, Served, asynchronous, running

WEEK_S = 7 * 86400


def send_until_stored(site, beacon, served, count):
    """Keep uplinks coming until the server has stored `count`. Gives its own figure at that moment."""
    with closing(SimulatedGateway(site.gateways.get("tower").eui, served.udp, "EU868", Clock())) as gateway:

        def send():
            for _ in range(5):
                gateway.hear(beacon.frame(), 868_100_000, 7, -80, 5)
            stored = served.health()["stored"]
            return stored >= count and stored

        return wait_until(send)


def test_a_killed_server_keeps_what_it_had_stored_and_a_stopped_one_everything(new_site, database_url):
    site = new_site(database_url)
    beacon = Beacon(site, "parcel")
    with Served(site) as served:
        stored = send_until_stored(site, beacon, served, 50)
        served.process.kill()
    kept = site.messages().table["f_cnt"].to_list()
    assert kept == list(range(len(kept)))
    assert len(kept) >= stored
    if site.database.is_sqlite:
        with site.database.reading() as connection:
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"

    first = beacon.f_cnt
    with Served(site) as served:
        assert served.http.get("/api/devices/parcel").json()["f_cnt"] == kept[-1]
        send_until_stored(site, beacon, served, 1)
        with served.http.stream("GET", "/api/stream"):
            served.process.terminate()
            assert served.process.wait() == 0
    assert site.messages().table["f_cnt"].to_list() == [*kept, *range(first, beacon.f_cnt)]
    assert "Traceback" not in served.log.read_text()


@asynchronous
async def test_a_locked_database_delays_storing_and_nothing_else(new_site, database_url, monkeypatch):
    monkeypatch.setattr("chirpfix.site.database.LOCK_WAIT_S", 0.05)
    site = new_site(database_url)
    beacon = Beacon(site, "parcel")
    lock = "UPDATE changes SET edits = edits" if site.database.is_sqlite else "LOCK TABLE messages"
    async with running(site) as rig:
        with site.database.writing() as connection:
            connection.exec_driver_sql(lock)
            for _ in range(3):
                assert len(await rig.send(beacon, kind=payloads.ECHO_REQUEST)) == 1
            health = await rig.get("health")
            assert (health["waiting"], health["stored"]) == (3, 0)
            assert "lock" in health["faults"]["database"]
            monkeypatch.setattr("chirpfix.service.uplinks.recorder.MAX_WAITING", 3)
            await rig.send(beacon)
            assert (await rig.get("devices/parcel"))["f_cnt"] == 3
        health = await rig.get("health")
        assert (health["ok"], health["stored"], health["drops"]) == (True, 3, {"store_backlog_full": 1})


@asynchronous
async def test_postgresql_may_restart(new_site, postgres):
    site = new_site(postgres.new_database())
    beacon = Beacon(site, "parcel")
    async with running(site) as rig:
        postgres.stop()
        try:
            await rig.send(beacon)
            assert postgres.password not in (await rig.get("health"))["faults"]["database"]
            assert (await rig.http.get("/api/devices/parcel/history")).status_code == 503
        finally:
            postgres.start()
        assert len(await rig.get("devices/parcel/history")) == 1


@asynchronous
async def test_stopping_with_messages_unstored_is_an_error(new_site, monkeypatch):
    monkeypatch.setattr("chirpfix.site.database.LOCK_WAIT_S", 0.05)
    site = new_site()
    beacon = Beacon(site, "parcel")
    with site.database.writing("labels"), pytest.raises(ChirpfixError, match="1 messages were not stored"):
        async with running(site) as rig:
            await rig.send(beacon)


@asynchronous
async def test_one_unstorable_message_takes_no_other_with_it(site):
    beacon = Beacon(site, "parcel")
    async with running(site) as rig:
        nameless = Record((" ", None), 0, 0, 7, None, b"", (), (), StoredPosition("no_model"), None)
        rig.service.recorder.add(nameless)
        await rig.send(beacon)
        health = await rig.get("health")
    assert (health["stored"], health["drops"]) == (1, {"unstorable_uplink": 1})


@asynchronous
async def test_a_beacon_carries_on_after_a_week_old_backup_is_restored(site, tmp_path):
    beacon = Beacon(site, "parcel")

    async def ask(rig):
        (downlink,) = await rig.send(beacon, kind=payloads.ECHO_REQUEST)
        assert (
            beacon.echo(downlink).f_cnt == (beacon.f_cnt - 1) & 0xFFFF
        )  # it refuses a counter that it has seen

    async with running(site) as rig:
        await ask(rig)
        await rig.service.settle()
        back_up(site, tmp_path / "site.backup")
        for _day in range(7):
            beacon.f_cnt += 14_400  # one uplink in six seconds
            await ask(rig)
    with restore(tmp_path / "site.backup", tmp_path / "new") as restored:
        async with running(restored, START + WEEK_S) as rig:
            assert (await rig.get("devices/parcel"))["presence"] == "away"
            await ask(rig)
        assert len(restored.messages()) == 2


def test_serve_names_what_keeps_it_from_starting(cli, site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for http, cause in [(f":{taken.getsockname()[1]}", "in use"), ("localhost:99999", "takes HOST:PORT")]:
            done = cli("serve", "--site", site.folder, "--udp", "127.0.0.1:0", "--http", http, check=False)
            assert done.returncode == 1
            assert cause in done.stderr
