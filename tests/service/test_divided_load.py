"""A large operator's arrangement: two `serve`, one ChirpStack broker and one PostgreSQL server."""

import asyncio
import json
import shutil
import time
from contextlib import ExitStack
from itertools import product

import aiomqtt
import numpy as np
import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.site import Site
from chirpfix_core import payloads
from tests.service.rig import FLOOR, Served, asynchronous, chirpstack_event, install_model, running, until

APPLICATIONS = {
    "north": "11111111-be03-4f38-aef3-f83d48582d97",
    "south": "22222222-be03-4f38-aef3-f83d48582d97",
}
POINTS = {"north": "A/A501/1", "south": "B/B503/4"}
DEVICES, TURNS = 5, 8


async def send_turns(chirpstack, turns, began):
    """Every device sends once in each turn, and asks for an echo in the last turn of all."""
    rng = np.random.default_rng(0)
    for turn, device, (part, application) in product(turns, range(DEVICES), APPLICATIONS.items()):
        eui = f"{application[:8]}{device:08x}"
        heard = FLOOR.hear(*FLOOR.points[POINTS[part]], frequency_mhz=868.1, sf=7, day=0, beacon=eui, rng=rng)
        kind = payloads.ECHO_REQUEST if turn == TURNS - 1 else payloads.PLAIN
        payload = payloads.encode_uplink(payloads.Uplink(kind))
        event = chirpstack_event(heard, began + 60 * turn, turn, f"{part}-{device}", eui, payload=payload)
        event["deviceInfo"]["applicationId"] = application
        await chirpstack.publish(f"application/{application}/device/{eui}/event/up", json.dumps(event))


@asynchronous
async def test_two_services_share_a_broker_and_a_database_server(new_site, postgres, mosquitto):
    mosquitto.restart("allow_anonymous true", "queue_qos0_messages true")
    sites = {part: new_site(postgres.new_database(), part) for part in APPLICATIONS}
    for part, site in sites.items():
        options = {"server": "127.0.0.1", "mqtt": mosquitto.url, "application": APPLICATIONS[part]}
        published = {"url": mosquitto.url, "topic": f"chirpfix/{part}", "discovery_prefix": ""}
        site.configure(network="chirpstack", network_options=options, mqtt=published)
        site.zones.add_place("Sector", POINTS[part][0])
        install_model(site)

    async def all_have(**wanted):
        for server in servers.values():
            await until(lambda server=server: wanted.items() <= server.health().items())

    began = time.time() - 60 * (TURNS - 1)
    with ExitStack() as stack:
        servers = {part: stack.enter_context(Served(site)) for part, site in sites.items()}
        async with aiomqtt.Client(mosquitto.host, mosquitto.port) as client:
            await client.subscribe([("chirpfix/+/events", 1), ("application/+/device/+/command/down", 0)])
            await all_have(ok=True)
            await send_turns(client, [0], began)
            await all_have(stored=DEVICES)
            servers["south"].process.terminate()
            assert servers["south"].process.wait() == 0
            await send_turns(client, range(1, TURNS - 1), began)
            servers["south"] = stack.enter_context(Served(sites["south"]))
            await all_have(ok=True)
            await send_turns(client, [TURNS - 1], began)
            entered, echoed = [], []
            async with asyncio.timeout(60):
                while min(len(entered), len(echoed)) < 2 * DEVICES:
                    message = await anext(client.messages)
                    body = json.loads(message.payload)
                    if message.topic.matches("application/#"):
                        echoed.append(body["devEui"])
                    elif body["kind"] == "zone_entered":
                        entered.append((message.topic.value, body["device"]))
        assert len(set(echoed)) == 2 * DEVICES
        everyone = product(APPLICATIONS, range(DEVICES))
        assert sorted(entered) == [(f"chirpfix/{part}/events", f"{part}-{i}") for part, i in everyone]
        await all_have(devices=DEVICES, waiting=0, drops={})
    for part, site in sites.items():
        stored = site.messages().table.select("device", "f_cnt").sort("device", "f_cnt").rows()
        assert stored == [(f"{part}-{i}", turn) for i, turn in product(range(DEVICES), range(TURNS))]


@asynchronous
async def test_one_database_is_not_served_from_two_folders(new_site, postgres, tmp_path):
    site = new_site(postgres.new_database())
    with Site.open(shutil.copytree(site.folder, tmp_path / "copy")) as copy:
        async with running(site) as rig:
            postgres.stop()
            postgres.start()
            await rig.service.settle()
            with pytest.raises(ChirpfixError, match="already being served from another folder"):
                async with running(copy):
                    pass
        async with running(copy) as rig:
            assert (await rig.get("health"))["ok"]
