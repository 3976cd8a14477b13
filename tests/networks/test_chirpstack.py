"""ChirpStack v4's events, on real Mosquitto."""

import asyncio
import base64
import json
from datetime import datetime

import aiomqtt
import pytest

from chirpfix.core.uplink import Reception
from chirpfix.networks.clock import VirtualClock
from tests.networks.rig import running, until

pytestmark = pytest.mark.anyio
APPLICATION, EUI = "0f0e0d0c-1111-4222-8333-444455556666", "70b3d57ed0000001"
PREFIX = f"application/{APPLICATION}/device/{EUI}"
TIME = "2027-01-15T08:00:00+00:00"
SENT = datetime.fromisoformat(TIME).timestamp()


def body(f_cnt, payload=b"", application=APPLICATION, **newer_fields):
    event = {
        "time": TIME,
        "deviceInfo": {"applicationId": application, "devEui": EUI, "deviceName": "Küche"},
        "fCnt": f_cnt,
        "fPort": 1,
        "data": base64.b64encode(payload).decode(),
        "rxInfo": [{"gatewayId": "aa00000000000001", "rssi": -88}],
        "txInfo": {"frequency": 867_100_000, "modulation": {"lora": {"spreadingFactor": 7}}},
    }
    return json.dumps(event | newer_fields).encode()


async def test_uplinks_and_answers_before_and_after_a_broker_restart(site, mosquitto):
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "mqtt": mosquitto.url})
    async with aiomqtt.Client("127.0.0.1", mosquitto.port) as server:
        await server.publish(f"{PREFIX}/event/up", body(0, b"?retained"), qos=1, retain=True)
    async with running(site, VirtualClock(SENT)) as source:
        # Only a server that sends `regionConfigId` is sure to accept `expiresAt`.
        for f_cnt, fields, expiry in (
            (1, {}, {}),
            (2, {"regionConfigId": "eu868"}, {"expiresAt": "2027-01-15T08:02:00+00:00"}),
        ):
            await until(lambda: source.fault is None and source.delivered)
            async with aiomqtt.Client("127.0.0.1", mosquitto.port) as server:
                await server.subscribe("application/+/device/+/command/down")
                await server.publish(f"{PREFIX}/event/up", body(f_cnt, b"?hi", **fields))
                command = await asyncio.wait_for(anext(server.messages), 60)
            assert command.topic.value == f"{PREFIX}/command/down"
            assert json.loads(command.payload) == {
                "devEui": EUI,
                "confirmed": False,
                "fPort": 9,
                "data": "aGk=",
                **expiry,
            }
            mosquitto.stop()
            await until(lambda: source.fault)
            mosquitto.start()
    assert [uplink.f_cnt for uplink in source.delivered] == [0, 1, 2]
    assert source.drops == {"downlink_no_route": 1}


async def test_chosen_applications_are_heard_and_a_txack_empties_the_queue(site, mosquitto):
    second, other = APPLICATION.replace("0f", "1f"), APPLICATION.replace("0f", "2f")
    options = {"server": "127.0.0.1", "mqtt": mosquitto.url, "application": [APPLICATION, second]}
    site.configure(network="chirpstack", network_options=options)
    async with (
        running(site, VirtualClock(SENT)) as source,
        aiomqtt.Client("127.0.0.1", mosquitto.port) as server,
    ):
        await until(lambda: source.fault is None)
        for f_cnt, application in enumerate((other, APPLICATION, second)):
            await server.publish(
                f"application/{application}/device/{EUI}/event/up", body(f_cnt, b"?x", application)
            )
        await until(lambda: len(source.delivered) >= 2)
        assert [uplink.f_cnt for uplink in source.delivered] == [1, 2]
        assert source.may_hold_downlink(EUI)
        ack = {"deviceInfo": {"devEui": EUI}, "queueItemId": other, "txInfo": {}}
        await server.publish(f"{PREFIX}/event/txack", json.dumps(ack))
        await until(lambda: not source.may_hold_downlink(EUI))
    assert not source.drops


async def test_the_broker_keeps_uplinks_while_we_are_stopped_and_old_ones_get_no_answer(site, mosquitto):
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "mqtt": mosquitto.url})
    async with running(site) as source:
        await until(lambda: source.fault is None)
    async with aiomqtt.Client("127.0.0.1", mosquitto.port) as server:
        for f_cnt in range(100):
            await server.publish(f"{PREFIX}/event/up", body(f_cnt, b"?hi"), qos=1)
    async with running(site, VirtualClock(SENT + 3600)) as source:
        await until(lambda: len(source.delivered) == 100)
    assert [uplink.f_cnt for uplink in source.delivered] == list(range(100))
    assert source.drops == {"downlink_no_route": 100}


async def test_webhooks(site):
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    async with running(site) as source:
        source.webhook(b"\x00", "status")
        source.webhook(body(1), "up")
        source.webhook(body(1), "up")
    (uplink,) = source.delivered
    assert (uplink.device, uplink.device_name) == (EUI, "Küche")
    assert uplink.receptions == [Reception("aa00000000000001", -88, 0)]
    assert (source.fault, source.drops) == (None, {"not_an_uplink": 1, "repeated_uplink": 1})


async def test_a_ghost_is_dropped_and_once_one_is_known_weak_uplinks_wait_for_their_original(site, clock):
    def post(f_cnt, rssi, frequency):
        heard = [{"gatewayId": "aa00000000000001", "rssi": rssi}]
        source.webhook(body(f_cnt, rxInfo=heard, txInfo={"frequency": frequency}))

    def delivered():
        return [(uplink.f_cnt, uplink.receptions[0].rssi) for uplink in source.delivered]

    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    ghost, original = (-97, 868_300_000), (-45, 868_500_000)
    async with running(site, clock) as source:
        for f_cnt, order in enumerate([(original, ghost), (ghost, original), (ghost,)]):
            for report in order:
                post(f_cnt, *report)
        assert delivered() == [(0, -45), (1, -45)]
        clock.advance(0.3)  # no original has come, so the device has only moved away
        assert delivered()[2:] == [(2, -97)]
        post(3, *ghost)
    assert (delivered()[3:], source.drops) == ([(3, -97)], {"ghost_uplink": 2})
