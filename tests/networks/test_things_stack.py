"""The Things Stack: a mock of it, behind real Mosquitto with TLS."""

import asyncio
import json

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Reception
from chirpfix.networks.options import SECRET
from tests.networks.rig import EUIS, START, Node, running, until
from tests.networks.things_mock import KEY, USER, uplink_event

pytestmark = pytest.mark.anyio
EUI = "70b3d57ed0000001"
HEARD = [(EUIS["north"], -70, 9.5), (EUIS["south"], -101, 0)]


def counters(source):
    return [uplink.f_cnt for uplink in source.delivered]


def body(f_cnt, payload=b"", device_id="parcel"):
    return json.dumps(uplink_event(device_id, EUI, START, f_cnt, HEARD, 1, payload)).encode()


@pytest.fixture
async def source(site, things, clock):
    things.adopt(site)
    async with running(site, clock) as source:
        await until(lambda: source.fault is None and things.storage_requests)
        clock.advance(1)
        yield source


async def test_an_answer_normally_goes_with_the_same_uplink_and_then_leaves_the_queue(site, things, source):
    node = Node(site.devices.get("parcel"))
    node.take_accept(things.exchange(node.join_request(), 868_100_000, 7, HEARD)[0].frame)
    received = things.receive(node.uplink(b"?echo"), 868_100_000, 7, HEARD)
    await until(lambda: things.commands)
    assert source.may_hold_downlink(node.eui)
    (sent,) = things.transmit(received)
    assert node.take(sent.frame).payload == b"echo"
    await until(lambda: not source.may_hold_downlink(node.eui))
    assert not source.drops


async def test_a_burst_of_downlinks_waits_out_the_rate_limit_and_a_refusal_is_refunded(things, source):
    things.downlink_statuses = [403, 429, 429]
    for f_cnt in range(5):
        things.publish("parcel", body(f_cnt, b"?%d" % f_cnt))
    await until(lambda: things.commands == 4)
    assert (things.queues["parcel"], source.downlinks_left(EUI)) == ([(9, b"4")], 6)
    assert (source.fault, source.drops) == (None, {"downlink_failed": 1})


async def test_several_applications_are_heard_answered_and_backfilled(site, things, mosquitto, clock):
    things.adopt(site)
    things.keys["tags"] = "NNSXS.THE.OTHER.KEY"
    things.restart_broker()
    site.configure(network_options=things.options | {"application": [USER, "tags@ttn"]})
    site.set_secret(SECRET, f"{KEY} NNSXS.THE.OTHER.KEY")
    async with running(site, clock) as source:
        await until(lambda: source.fault is None)
        things.publish("parcel", body(1, b"?ours"))
        event = uplink_event("cart", "70b3d57ed0000002", START, 2, HEARD, 1, b"?theirs", application="tags")
        things.publish("cart", json.dumps(event), user="tags@ttn")
        await until(lambda: things.commands == 2)
        assert (things.queues["parcel"], things.queues["cart"]) == ([(9, b"ours")], [(9, b"theirs")])
        things.events.append(
            uplink_event("cart", "70b3d57ed0000002", START - 500, 0, HEARD, application="tags")
        )
        assert [uplink.f_cnt async for uplink in source.backfill(START - 600)] == [0]


async def test_an_answer_that_misses_its_uplink_goes_with_the_next(site, things, source):
    node = Node(site.devices.get("parcel"))
    node.take_accept(things.exchange(node.join_request(), 868_100_000, 7, HEARD)[0].frame)
    assert not things.exchange(node.uplink(b"?echo"), 868_100_000, 7, HEARD)
    await until(lambda: things.commands)
    (late,) = things.exchange(node.uplink(), 868_100_000, 7, HEARD)
    answer = node.take(late.frame)
    assert (answer.port, answer.payload) == (9, b"echo")
    assert source.delivered[0].device == node.eui
    assert source.delivered[0].receptions == [Reception(*heard) for heard in HEARD]
    assert source.downlinks_left(node.eui) == 9


async def test_a_new_echo_replaces_a_queued_one(things, source):
    things.publish("parcel", body(1, b"?old"))
    things.publish("parcel", body(2, b"?new"))
    await until(lambda: things.commands == 2)
    assert things.queues["parcel"] == [(9, b"new")]


async def test_a_broker_restart_loses_and_repeats_nothing(things, source, clock):
    things.page_size, things.storage_lag_s, things.storage_statuses = 2, 30, [429]
    things.uplink("parcel", EUI, 0, HEARD)
    await until(lambda: source.delivered)
    things.stop_broker()
    await until(lambda: source.fault)
    for f_cnt in range(1, 7):
        clock.advance(20)
        things.uplink("parcel", EUI, f_cnt, HEARD, 1, b"?stale")
        await asyncio.sleep(0.02)  # a fetch that falls due during the outage must not close the gap
    await asyncio.to_thread(things.restart_broker)
    await until(lambda: source.fault is None and len(source.delivered) == 5)
    clock.advance(60)  # now the Storage Integration has the last two
    await until(lambda: len(source.delivered) == 7)
    things.uplink("parcel", EUI, 7, HEARD, 1, b"?fresh")
    await until(lambda: things.commands)
    assert counters(source) == list(range(8))
    assert (things.commands, things.queues["parcel"], source.fault) == (1, [(9, b"fresh")], None)


async def test_bad_and_repeated_messages_are_counted(things, source):
    oversized = body(1) + b" " * 2**20
    bad = [b"", b"\x0a\x24protobuf", b"[]", b"[" * 100_000, b'{"uplink_message":{}}']
    for message in [*bad, oversized, b"{}", body(2), body(2), body(3, b"crash"), body(4)]:
        things.publish("parcel", message)
    await until(lambda: 4 in counters(source))
    assert counters(source) == [2, 3, 4]
    once = dict.fromkeys(["oversized_message", "not_an_uplink", "repeated_uplink", "failed_to_handle"], 1)
    assert source.drops == {"malformed_message": len(bad), **once}


async def test_an_untrusted_certificate_is_refused(site, things, clock):
    things.adopt(site)
    site.configure(network_options={k: v for k, v in things.options.items() if k != "ca_file"})
    async with running(site, clock) as source:
        await until(lambda: "CERTIFICATE_VERIFY_FAILED" in (source.fault or ""))
        assert [uplink async for uplink in source.backfill(0)] == []
    assert things.storage_requests == 0


async def test_webhooks_are_answered_over_http_ten_times_a_day(site, things_without_broker, clock):
    things = things_without_broker
    things.adopt(site)
    async with running(site, clock) as source:
        for f_cnt in range(11):
            source.webhook(body(f_cnt, b"?%d" % f_cnt))
        await until(lambda: things.commands == 10)
        assert (things.queues["parcel"], source.drops) == ([(9, b"9")], {"downlink_over_budget": 1})
        with pytest.raises(ChirpfixError, match="not JSON"):
            source.webhook(b"<html>")
    clock.advance(86_000)
    async with running(site, clock) as source:
        assert (source.downlinks_left(EUI), source.downlinks_left("another")) == (0, 10)
        clock.advance(500)
        assert source.downlinks_left(EUI) == 10


async def test_downlinks_go_only_to_devices_of_our_application(site, things_without_broker, clock):
    things_without_broker.adopt(site)
    async with running(site, clock) as source:
        source.webhook(body(1, b"?x", "../../gateways"))
        source.webhook(body(2, b"?x").replace(b'"beacons"', b'"other"'))
        assert (counters(source), source.drops) == ([1, 2], {"downlink_no_route": 2})


async def test_backfill_is_tried_again_after_an_outage_but_not_a_refusal(site, things_without_broker, clock):
    things = things_without_broker
    things.adopt(site)
    for f_cnt in range(4):
        things.uplink("parcel", EUI, f_cnt, HEARD)
        clock.advance(1000)
    async with running(site, clock) as source:
        things.storage_statuses = [403, 503]
        for since in (START - 1, START + 1500):
            assert [uplink async for uplink in source.backfill(since)] == []
        clock.advance(60)
        await until(lambda: len(source.delivered) >= 2)
        assert (counters(source), source.drops["backfill_failed"]) == ([2, 3], 2)
        assert [uplink.f_cnt async for uplink in source.backfill(START + 500)] == [1]
