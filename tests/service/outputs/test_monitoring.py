"""Traccar, Prometheus and the disk warning. Traccar is a stand-in that answers as its OsmAnd decoder does."""

import json
import shutil
from contextlib import closing
from urllib.parse import parse_qsl

from prometheus_client.parser import text_string_to_metric_families

from chirpfix.service.outputs import postponed, traccar
from tests.service.receiver import Receiver
from tests.service.rig import START, Beacon, asynchronous, chirpstack_event, running, until

VAN, STRANGER = "00000000000000aa", "00000000000000bb"


def fix(second, eui=VAN):
    event = chirpstack_event([("roof", -90, 5)], START + second, second, f"tag-{eui[-2:]}", eui)
    return event | {"fPort": 1, "object": {"latitude": 51.5, "longitude": 4 + second / 1000}}


@asynchronous
async def test_traccar_gets_each_position_once_even_if_it_is_down_across_a_restart(
    hooked, monkeypatch, caplog
):
    monkeypatch.setattr(traccar, "RETRY_S", 0.05)
    with closing(Receiver()) as server:
        server.status = lambda body: 200 if f"id={VAN}" in body else 400
        hooked.configure(traccar={"url": f"http://127.0.0.1:{server.port}"})
        async with running(hooked, START + 10) as rig:
            for event in (fix(1), fix(2, STRANGER), fix(3)):
                await rig.post(event)
            await until(lambda: "traccar" in rig.service.warnings())
        async with running(hooked, START + 10) as rig:
            await until(lambda: "traccar" in rig.service.warnings())
            server.start()
            await until(lambda: len(server.accepted) == 2 and "traccar" not in rig.service.warnings())
            assert (await rig.get("health"))["drops"] == {"traccar_unknown_device": 1}
        async with running(hooked, START + 10) as rig:
            hooked.erasures.erase(hooked.devices.get(VAN).number)  # which frees the newest id
            await rig.service.settle()
            await rig.post(fix(4))
            await until(lambda: len(server.accepted) >= 3)
    reports = [dict(parse_qsl(body)) for body in server.accepted]
    assert [(report["lat"], report["lon"], report["timestamp"], report["source"]) for report in reports] == [
        ("51.5", f"4.00{second}", f"{(START + second) * 1000:.0f}", "gps") for second in (1, 3, 4)
    ]
    assert f"no device with the identifier {STRANGER}" in caplog.text


@asynchronous
async def test_traccar_gets_no_more_of_an_erased_device_and_all_of_the_others(hooked):
    with closing(Receiver()) as server:
        server.may_answer.clear()
        server.start()
        hooked.configure(traccar={"url": f"http://127.0.0.1:{server.port}"})
        async with running(hooked, START + 10) as rig:
            for second in (1, 2, 3):  # with no wait in between, so that they are one batch
                rig.service.source.webhook(json.dumps(fix(second)).encode(), "up")
            await until(lambda: server.arrived)
            hooked.erasures.erase(hooked.devices.get(VAN).number)
            await rig.service.settle()
            for second in (4, 5):  # they take the ids of the erased ones
                await rig.post(fix(second, STRANGER))
            await rig.service.settle()
            server.may_answer.set()
            await until(lambda: "lon=4.005" in "".join(server.accepted))
    assert [dict(parse_qsl(body))["lon"] for body in server.accepted] == ["4.001", "4.004", "4.005"]


@asynchronous
async def test_a_position_that_traccar_refuses_holds_up_no_other_and_is_sent_again(hooked, monkeypatch):
    def longitudes():
        return [dict(parse_qsl(body))["lon"] for body in server.accepted]

    with closing(Receiver()) as server:
        server.status = lambda body: 500 if "lon=4.001" in body or "lon=4.002" in body else 200
        server.start()
        hooked.configure(traccar={"url": f"http://127.0.0.1:{server.port}"})
        async with running(hooked, START + 10) as rig:
            for second in (1, 2, 3):
                await rig.post(fix(second))
            await until(lambda: server.accepted and hooked.state.unforwarded(1) == [])
            assert "refused 2 positions" in rig.service.warnings()["traccar"]
        monkeypatch.setattr(postponed, "FIRST_PAUSE_S", 0)
        server.status = lambda body: 500 if "lon=4.001" in body else 200
        async with running(hooked, START + 10) as rig:
            await until(lambda: "traccar" not in rig.service.warnings())
            assert (await rig.get("health"))["drops"] == {"traccar_refused": 1}
    assert longitudes() == ["4.003", "4.002"]


@asynchronous
async def test_metrics_and_the_disk_warning(site, monkeypatch):
    async def metrics():
        await rig.service.settle()
        families = text_string_to_metric_families((await rig.http.get("/metrics")).text)
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    def leave_free(size):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=size))

    usage, pump = shutil.disk_usage(site.folder), Beacon(site, "pump")
    site.gateways.add('the "old" mast')
    async with running(site) as rig:
        leave_free(5 * 10**9)
        await rig.send(pump)
        values = await metrics()
        assert (
            values["chirpfix_uplinks_total",]
            == values["chirpfix_stored_total",]
            == values["chirpfix_ok",]
            == 1
        )
        assert values["chirpfix_devices", "present"] == values["chirpfix_gateway_up", 'the "old" mast'] == 1
        assert ("chirpfix_warning", "disk") not in values

        leave_free(9 * 10**8)
        assert (await metrics())["chirpfix_warning", "disk"] == 1
        health = await rig.get("health")
        assert health["ok"] and "only 0.9 GB free" in health["warnings"]["disk"]
