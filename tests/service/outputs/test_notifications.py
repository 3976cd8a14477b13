import asyncio
import io
import logging
from contextlib import closing

import pytest

from chirpfix.service.outputs import notifications
from chirpfix.site.history.events import GatewayUp, StoredEvent
from chirpfix.site.registers.zones import Zones
from tests.service.receiver import SECRET, Receiver
from tests.service.rig import START, Beacon, asynchronous, install_model, running, until


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(notifications, "FIRST_RETRY_S", 0.05)
    monkeypatch.setattr(notifications, "MAX_RETRY_S", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def log(caplog):
    """All that a program's log would get. `caplog` itself also hears the loggers that do not pass on."""
    caplog.set_level(logging.DEBUG)
    logging.root.addHandler(handler := logging.StreamHandler(io.StringIO()))
    yield handler.stream
    logging.root.removeHandler(handler)


async def add_rule(rig, url, kinds=("gateway_down", "gateway_up"), **more):
    response = await rig.http.post("/api/rules", json={"name": "Staff", "url": url, "kinds": kinds, **more})
    assert response.status_code == 201, response.text
    return response.json()["number"]


async def raise_events(rig, *gateways, kind=GatewayUp):
    """Returns the sentences for these events."""
    events = [kind(int(START * 1e6), number) for number in gateways]
    rig.service.events.add(None, events)
    await rig.service.settle()
    return [rig.service.events.describe(StoredEvent(0, None, event))["text"] for event in events]


@asynchronous
async def test_a_real_crossing_reaches_only_the_rules_that_ask_for_it(site, receiver):
    install_model(site)
    pump, bed = Beacon(site, "pump"), Beacon(site, "bed")
    ward, _ = (Zones(site.database).add_place(*zone) for zone in (("Ward", "B"), ("Room", "B/B503")))
    receiver.start()
    async with running(site) as rig:
        await add_rule(rig, receiver.url, ["zone_entered", "gateway_up"], device="pump", zone=ward.number)
        for place in ("A/A501/1", "B/B503/4"):
            for beacon in (bed, pump):
                await rig.rest(beacon, place)
        assert len(await rig.events("id", kind="zone_entered")) == 4
        last = await raise_events(rig, 1)
        await until(lambda: receiver.sentences()[-1:] == last)
    assert receiver.sentences() == ["pump entered Ward.", *last]


@asynchronous
async def test_events_wait_for_a_receiver_through_a_restart_and_arrive_once(
    new_site, database_url, receiver, log
):
    site = new_site(database_url)
    async with running(site) as rig:
        await raise_events(rig, 3)  # before the rule, so it is not sent
        await add_rule(rig, receiver.url)
        expected = await raise_events(rig, 1, 2)
        await until(rig.service.notifier.warning)
        assert "cannot be reached" in (await rig.get("health"))["warnings"]["notifications"]
    receiver.status = 503
    receiver.start()
    async with running(site) as rig:
        await until(lambda: "503" in (rig.service.notifier.warning() or ""))
        receiver.status = 200
        expected += await raise_events(rig, 3)
        await until(lambda: len(receiver.accepted) == 3 and not rig.service.notifier.warning())
    async with running(site) as rig:
        expected += await raise_events(rig, 1)
        await until(lambda: len(receiver.accepted) >= 4)
    assert receiver.sentences() == expected
    assert "tried again later" in log.getvalue() and SECRET not in log.getvalue()


@asynchronous
async def test_a_hanging_receiver_holds_up_nothing_and_gets_its_message_once(site, receiver):
    install_model(site)
    pump = Beacon(site, "pump")
    receiver.may_answer.clear()
    receiver.start()
    with closing(Receiver()) as working:
        working.start()
        async with running(site) as rig:
            for url in [receiver.url] * 8 + [working.url]:  # more of them than the shared threads
                await add_rule(rig, url)
            expected = await raise_events(rig, 1)
            await until(lambda: receiver.arrived == 8 and working.sentences() == expected)
            await rig.send(pump)
            assert (await rig.get("devices"))[0]["status"] == "located"
            assert (await rig.get("health"))["stored"] == 1
            asyncio.get_running_loop().call_later(
                0.5, receiver.may_answer.set
            )  # while the service is stopping
        async with running(site) as rig:
            later = await raise_events(rig, 2)
            await until(lambda: receiver.sentences().count(*later) == 8)
    assert receiver.sentences() == expected * 8 + later * 8


@asynchronous
async def test_rules_are_checked_edited_and_never_show_their_url(site, receiver, log):
    async with running(site) as rig:
        rule = {"name": "Staff", "url": receiver.url, "kinds": ["gateway_up"]}
        for wrong, cause in (
            ({"url": f"nonsense://{SECRET}"}, "does not understand"),
            ({"url": ""}, "does not understand"),
            ({"url": f"{receiver.url}&template=notes.txt"}, "may not have a template"),
            ({"url": SECRET * 300}, "at most 2000"),
            ({"kinds": []}, "kinds"),
            ({"device": "nobody"}, "no device 'nobody'"),
            ({"zone": 7}, "no zone 7"),
        ):
            refused = await rig.http.post("/api/rules", json=rule | wrong)
            assert refused.is_client_error and cause in refused.text and SECRET not in refused.text

        with closing(Receiver()) as dead:
            path = f"/api/rules/{await add_rule(rig, dead.url)}"
            expected = await raise_events(rig, 1)
            assert "cannot be reached" in (await rig.http.post(f"{path}/test")).json()["detail"]
            receiver.start()
            (await rig.http.put(path, json=rule)).raise_for_status()
        await until(lambda: receiver.sentences() == expected)
        (await rig.http.put(path, json=rule | {"name": "Night shift", "url": ""})).raise_for_status()
        (await rig.http.post(f"{path}/test")).raise_for_status()
        assert receiver.sentences() == [*expected, 'This is a test of the rule "Night shift".']

        staff = {"headers": {"authorization": f"Bearer {site.read_token}"}}
        for shown in (await rig.http.get("/api/rules"), await rig.http.get("/api/rules", **staff)):
            assert shown.json()[0]["receiver"] == "JSON"
            assert SECRET not in shown.text and str(receiver.port) not in shown.text
        assert (await rig.http.post(f"{path}/test", **staff)).status_code == 403
        (await rig.http.delete(path)).raise_for_status()
        assert await rig.get("rules") == []
    assert SECRET not in log.getvalue()
