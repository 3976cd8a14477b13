import asyncio
import json
from contextlib import asynccontextmanager

import aiomqtt
import jinja2

from chirpfix.service.outputs.home_assistant import discovery
from tests.service.rig import START, Beacon, asynchronous, install_model, running, until


@asynccontextmanager
async def subscribed(broker, **login):
    """The latest body on each topic, kept up to date."""
    latest = {}

    async def collect():
        async for message in client.messages:
            latest[str(message.topic)] = message.payload.decode()

    async with aiomqtt.Client(broker.host, broker.port, **login) as client:
        await client.subscribe("#")
        task = asyncio.create_task(collect())
        yield latest
        task.cancel()


def render(template, state):
    return jinja2.Environment(undefined=jinja2.StrictUndefined).from_string(template).render(value_json=state)


@asynchronous
async def test_home_assistant_finds_a_device_and_follows_it_until_it_is_removed(site, mosquitto):
    login = {"username": "chirp", "password": "swordfish"}
    mosquitto.restart(*mosquitto.password_settings(*login.values()))
    site.configure(mqtt={"url": mosquitto.url.replace("//", "//chirp@")})
    site.set_secret("mqtt_password", login["password"])
    install_model(site)
    beacon = Beacon(site, "Küche/#")
    topic = f"chirpfix/devices/{beacon.eui}"
    async with subscribed(mosquitto, **login) as latest:
        async with running(site) as rig:
            await rig.send(beacon)
            state = json.loads(await until(lambda: latest.get(topic)))
            config = json.loads(latest[f"homeassistant/sensor/chirpfix_{beacon.eui}/place/config"])
            assert (config["device"]["name"], config["state_topic"]) == ("Küche/#", topic)
            assert latest[config["availability"][0]["topic"]] == "online"
            assert (
                render(config["value_template"], state) == (await rig.get(f"devices/{beacon.eui}"))["place"]
            )
            for presence, seconds in [("stale", 1000), ("away", 3000)]:
                rig.clock.advance(seconds)
                await rig.service.settle()
                await until(lambda presence=presence: json.loads(latest[topic])["presence"] == presence)
            assert render(config["value_template"], json.loads(latest[topic])) == "away"
        await until(lambda: latest["chirpfix/status"] == "offline")
        site.devices.remove(beacon.eui)
        async with running(site):
            await until(
                lambda: (
                    {name for name, body in list(latest.items()) if body} - {"chirpfix/events"}
                    == {"chirpfix/status"}
                )
            )


@asynchronous
async def test_what_happened_while_the_broker_was_away_is_published_afterwards(site, mosquitto):
    site.configure(mqtt={"url": mosquitto.url, "topic": "depot/1", "discovery_prefix": ""})
    beacon = Beacon(site, "parcel")
    topic = f"depot/1/devices/{beacon.eui}"
    async with running(site) as rig:
        await rig.send(beacon)
        async with subscribed(mosquitto) as latest:
            await until(lambda: topic in latest)
        mosquitto.stop()
        await until(lambda: "mqtt" in rig.service.faults())
        await rig.send(beacon)
        mosquitto.start()
        async with subscribed(mosquitto) as latest:
            assert json.loads(await until(lambda: latest.get(topic)))["f_cnt"] == 1
        assert latest.keys() == {"depot/1/status", topic}
        assert (await rig.get("health"))["ok"]


def test_the_tracker_is_on_the_map_only_while_it_is_located():
    tracker = discovery("id", "name", "state", "status", geographic=True, has_battery=False)[
        "device_tracker", "position"
    ]
    state = {"presence": "stale", "status": "located", "latitude": 51.2, "longitude": 4.4, "radius_m": 80}
    shown = {"latitude": 51.2, "longitude": 4.4, "gps_accuracy": 80}
    for change, attributes in [({}, shown), ({"presence": "away"}, {}), ({"status": "unknown"}, {})]:
        assert json.loads(render(tracker["json_attributes_template"], state | change)) == attributes
        available = render(tracker["availability"][1]["value_template"], state | change)
        assert available == ("online" if attributes else "offline")


@asynchronous
async def test_home_assistant_is_told_only_of_chosen_devices_and_of_their_batteries(site, mosquitto):
    site.configure(mqtt={"url": mosquitto.url, "discovery": "chosen"})
    chosen, other = Beacon(site, "chosen"), Beacon(site, "other")
    site.devices.choose_for_home_assistant(["chosen"], True)

    def announced():
        return {topic.split("/")[2] for topic, body in list(latest.items()) if "/config" in topic and body}

    async with subscribed(mosquitto) as latest, running(site) as rig:
        for beacon in (other, chosen):
            await rig.send(beacon, battery_percent=64)
        state = json.loads(await until(lambda: latest.get(f"chirpfix/devices/{chosen.eui}")))
        assert announced() == {f"chirpfix_{chosen.eui}"}
        config = json.loads(latest[f"homeassistant/sensor/chirpfix_{chosen.eui}/battery/config"])
        assert render(config["value_template"], state) == "64"
        for name, shown in [("chosen", False), ("other", True)]:
            await rig.http.patch(f"/api/devices/{name}", json={"home_assistant": shown})
        await until(lambda: announced() == {f"chirpfix_{other.eui}"})


@asynchronous
async def test_an_event_raised_while_the_broker_was_down_is_published_once_after_a_restart(site, mosquitto):
    site.configure(mqtt={"url": mosquitto.url})
    beacons = [Beacon(site, name) for name in "ab"]
    mosquitto.stop()
    async with running(site) as rig:
        await rig.send(beacons[0], battery_percent=5)
    mosquitto.start()
    async with aiomqtt.Client(mosquitto.host, mosquitto.port) as client:
        await client.subscribe("chirpfix/events")
        async with running(site, START + 100) as rig:
            assert json.loads((await anext(client.messages)).payload)["device"] == "a"
            await until(lambda: site.state.load_cursor("mqtt") == 1)
        async with running(site, START + 200) as rig:
            await rig.send(beacons[1], battery_percent=5)
            assert json.loads((await anext(client.messages)).payload)["device"] == "b"


@asynchronous
async def test_a_device_that_was_erased_while_the_service_was_stopped_leaves_the_broker(site, mosquitto):
    site.configure(mqtt={"url": mosquitto.url})
    beacon = Beacon(site, "parcel")
    async with subscribed(mosquitto) as latest:
        async with running(site) as rig:
            await rig.send(beacon)
            await until(lambda: latest.get(f"chirpfix/devices/{beacon.eui}"))
        site.erasures.erase(site.devices.get("parcel").number)
        async with running(site):
            await until(lambda: not any(body for topic, body in list(latest.items()) if beacon.eui in topic))
