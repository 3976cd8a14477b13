import asyncio
import io
import logging
import time
from contextlib import closing
from unittest.mock import patch

import pytest

from chirpfix.service.outputs import notifications, postponed, receivers
from chirpfix.site.history.events import GatewayUp, StoredEvent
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
    ward, _ = (site.zones.add_place(*zone) for zone in (("Ward", "B"), ("Room", "B/B503")))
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


@asynchronous
async def test_a_receiver_that_takes_five_seconds_gets_each_alert_once(site, receiver):
    receiver.status = lambda _: time.sleep(5 if receiver.arrived == 1 else 0) or 200
    receiver.start()
    async with running(site) as rig:
        await add_rule(rig, receiver.url.removesuffix("?rto=60"))
        expected = await raise_events(rig, 1, 2)
        await until(lambda: rig.service.notifier.sender(1).last_event == 2)
        assert (receiver.sentences(), rig.service.notifier.warning()) == (expected, None)


@pytest.mark.parametrize("status", [400, 500])
@asynchronous
async def test_a_refused_alert_holds_up_no_other_and_is_sent_after_a_restart(site, receiver, status, log):
    receiver.status = lambda _: status if receiver.arrived == 1 else 200
    receiver.start()
    async with running(site) as rig:
        await add_rule(rig, receiver.url)
        first, *others = await raise_events(rig, 1, 2, 3)
        await until(lambda: receiver.sentences() == others)
        warning = (await rig.get("rules"))[0]["warning"]
        assert warning == f"1 alert will be sent again: it answered with the HTTP status {status}."
        assert warning in (await rig.get("health"))["warnings"]["notifications"]
    with patch.object(postponed, "FIRST_PAUSE_S", 0):
        for _ in range(2):
            async with running(site) as rig:
                await until(lambda: not rig.service.notifier.warning())
    assert receiver.sentences() == [*others, first]
    assert SECRET not in log.getvalue()


@asynchronous
async def test_an_unanswered_alert_is_sent_again_with_more_patience(site, receiver, monkeypatch):
    monkeypatch.setattr(postponed, "FIRST_PAUSE_S", 0)
    monkeypatch.setattr(receivers, "ANSWER_TIMEOUT_S", 0.3)

    def answer_slowly(_):
        is_first = receiver.arrived == 1
        time.sleep(0.5)
        return 400 if is_first else 200

    receiver.status = answer_slowly
    receiver.start()
    async with running(site) as rig:
        await add_rule(rig, receiver.url.replace("rto=60", "rto=0.3"))
        expected = await raise_events(rig, 1)
        await until(lambda: receiver.accepted and not rig.service.notifier.warning())
    assert (receiver.sentences(), receiver.arrived) == (expected, 2)


@asynchronous
async def test_postponed_alerts_are_limited_and_follow_a_test_unless_they_were_erased(
    site, receiver, monkeypatch
):
    monkeypatch.setattr(postponed, "MAX_POSTPONED", 2)
    pump, receiver.status = Beacon(site, "pump"), 500
    receiver.start()
    async with running(site) as rig:
        await add_rule(rig, receiver.url, ["battery_low", "gateway_up"])
        await rig.send(pump, battery_percent=5)
        expected = await raise_events(rig, 1, 2)
        await until(lambda: "2 alerts" in (rig.service.notifier.warning() or ""))
        site.erasures.erase(site.devices.get("pump").number)
        assert receiver.arrived == 2
        receiver.status = 200
        (await rig.http.post("/api/rules/1/test")).raise_for_status()
        await until(lambda: len(receiver.accepted) == 3 and not rig.service.notifier.warning())
    assert sorted(receiver.sentences()[1:]) == sorted(expected)


@asynchronous
async def test_an_alert_that_is_always_refused_is_given_up_with_a_warning(site, receiver, monkeypatch):
    monkeypatch.setattr(postponed, "FIRST_PAUSE_S", 0)
    receiver.status = 400
    receiver.start()
    async with running(site) as rig:
        await add_rule(rig, receiver.url)
        await raise_events(rig, 1)
        await until(lambda: "Gave up on 1 alert" in (rig.service.notifier.warning() or ""))
    assert receiver.arrived == postponed.MAX_TRIES


@asynchronous
async def test_a_rules_zone_limits_all_events_and_survives_removal_and_editing(site, receiver):
    install_model(site)
    pump, bed = Beacon(site, "pump"), Beacon(site, "bed")
    ward = site.zones.add_place("Ward", "B")
    receiver.start()
    async with running(site) as rig:
        await add_rule(rig, receiver.url, ["moved", "battery_low", "gateway_up"], zone=ward.number)
        path = f"/api/zones/{ward.number}"
        assert (await rig.http.delete(path)).json() == {"rules": ["Staff"]}
        assert "zone Ward was removed" in (await rig.get("rules"))[0]["warning"]
        assert "zone Ward was removed" in (await rig.http.post("/api/rules/1/test")).json()["detail"]
        (await rig.http.post("/api/zones", json={"name": "ward", "place": "A"})).raise_for_status()
        (await rig.http.put(path, json={"name": "Wing", "place": "B"})).raise_for_status()
        assert [(rule["zone_name"], rule["warning"]) for rule in await rig.get("rules")] == [("Wing", None)]

        for place in ("A/A501/1", "A/A503/2"):
            await rig.rest(bed, place, battery_percent=5)
        for place, percent in (("A/A501/1", 90), ("B/B503/4", 90), ("B/B503/4", 5), ("A/A501/1", 5)):
            await rig.rest(pump, place, battery_percent=percent)
        assert len(await rig.events("id", device="bed")) == 2
        last = await raise_events(rig, 1)
        await until(lambda: receiver.sentences()[-1:] == last)
    assert receiver.sentences()[:-1] == [
        "pump moved from A/A501 to B/B503.",
        "The battery of pump is down to 5%.",
        "pump moved from B/B503 to A/A501.",
    ]


@asynchronous
async def test_alerts_that_wait_are_not_sent_once_their_device_is_erased(site, receiver):
    pump = Beacon(site, "pump")
    async with running(site) as rig:
        await add_rule(rig, receiver.url, ["battery_low", "gateway_up"])
        await rig.send(pump, battery_percent=5)
        expected = await raise_events(rig, 1)
        await until(rig.service.notifier.warning)
        site.erasures.erase(site.devices.get("pump").number)
        await asyncio.sleep(0.3)  # a try that was under way has failed by then
        receiver.start()
        await until(lambda: receiver.accepted)
    assert receiver.sentences() == expected
