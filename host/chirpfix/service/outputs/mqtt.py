"""Publishing devices and events on MQTT. A device's state is retained, so a new subscriber has it at once."""

import asyncio
import logging
import re
import ssl
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import aiomqtt
import orjson

from chirpfix.core.errors import DatabaseUnavailable
from chirpfix.networks.mqtt import keep_connected, mqtt_connection, stop_if_cancelled
from chirpfix.service.history.events import EventStream
from chirpfix.service.outputs import home_assistant
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.positions.presence import HeardDevices
from chirpfix.service.registry import Registry
from chirpfix.site import Site

log = logging.getLogger(__name__)

_READER = "mqtt"


class _Announcement(NamedTuple):
    """What Home Assistant has been told of a device. A device that is not chosen for it has no `name`."""

    name: str | None = None
    geographic: bool = False
    has_battery: bool = False


class Publisher:
    def __init__(self, site: Site, roster: HeardDevices, registry: Registry, events: EventStream) -> None:
        assert site.settings.mqtt
        self.fault: str | None = None
        self._settings = site.settings.mqtt
        self._password = site.secret("mqtt_password")
        self._site = site
        self._roster = roster
        self._registry = registry
        self._events = events
        self._status_topic = f"{self._settings.topic}/status"
        # Those that the broker may still retain, having been removed or erased while we were not connected.
        self._retained = {
            device.id
            for device in registry.devices.values()
            if device.removed or device.number in registry.erasures
        }
        saved = site.state.load_cursor(_READER)
        self._last_event = events.last_id if saved is None else saved
        site.state.save_cursor(_READER, self._last_event)

    async def run(self) -> None:
        """Publish until cancelled. Each connection begins with every device, in case the broker forgot."""
        user = urlsplit(self._settings.url).username
        connect = partial(
            mqtt_connection,
            self._settings.url,
            ssl.create_default_context(),
            username=unquote(user) if user else None,
            password=self._password,
            will=aiomqtt.Will(self._status_topic, "offline", retain=True),
        )
        await keep_connected(connect, self._publish_while_connected, self._on_state)

    def _on_state(self, fault: str | None) -> None:
        if fault is None:
            log.info("Publishing positions to %s.", self._settings.url)
        elif self.fault is None:
            log.warning("%s. Trying again.", fault)
        self.fault = fault

    async def _publish_while_connected(self, client: aiomqtt.Client) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._publish_changes(client))
                group.create_task(self._publish_events(client))
                async for _ in client.messages:  # none comes, but this notices a lost connection
                    pass
        except asyncio.CancelledError:
            with suppress(aiomqtt.MqttError):  # the broker sends no will after a clean goodbye
                await client.publish(self._status_topic, "offline", retain=True, timeout=1)
            raise

    async def _publish_events(self, client: aiomqtt.Client) -> None:
        """Events that were raised while the broker or the service was down are published afterwards."""
        while True:
            await self._events.wait_for_new(self._last_event)
            batch, last_id = await self._events.read_after(self._last_event)
            try:
                for event in batch:
                    body = orjson.dumps(self._events.describe(event), option=orjson.OPT_UTC_Z)
                    await client.publish(f"{self._settings.topic}/events", body, qos=1)
                    self._last_event = event.id
                    stop_if_cancelled()
                self._last_event = last_id
            finally:
                with suppress(DatabaseUnavailable):  # the next batch saves it
                    await asyncio.to_thread(self._site.state.save_cursor, _READER, self._last_event)

    async def _publish_changes(self, client: aiomqtt.Client) -> None:
        announced: dict[str, _Announcement] = {}
        await client.publish(self._status_topic, "online", retain=True)
        with self._roster.watching() as watcher:
            for device in self._retained - self._roster.states.keys():
                await self._withdraw(client, device)
            while True:
                stop_if_cancelled()
                for state in await watcher.changes():
                    if state.presence == "removed":
                        announced.pop(state.id, None)
                        await self._withdraw(client, state.id)
                        continue
                    self._retained.add(state.id)
                    if self._settings.discovery_prefix:
                        announced[state.id] = await self._announce(client, state, announced.get(state.id))
                    # No age is sent: the broker retains the message, so an age would turn wrong.
                    body = self._roster.as_json(state, with_age=False)
                    await client.publish(self._state_topic(state.id), body, retain=True)

    async def _announce(
        self, client: aiomqtt.Client, state: DeviceState, before: _Announcement | None
    ) -> _Announcement:
        """Tell Home Assistant what is new about a device, or have it forget one that is not chosen."""
        device = self._registry.devices.get(state.number or 0)
        choice = device.home_assistant if device else None
        if not (self._settings.discovery == "all" if choice is None else choice):
            if before != _Announcement():
                await self._withdraw_discovery(client, state.id)
            return _Announcement()
        geographic = state.position.latitude is not None or bool(before and before.geographic)
        now = _Announcement(state.name, geographic, state.history.battery_percent is not None)
        if now != before:
            topics = self._state_topic(state.id), self._status_topic
            entities = home_assistant.discovery(
                self._unique_id(state.id),
                state.name,
                *topics,
                geographic=geographic,
                has_battery=now.has_battery,
            )
            for entity, config in entities.items():
                await client.publish(self._config_topic(state.id, *entity), orjson.dumps(config), retain=True)
        return now

    async def _withdraw_discovery(self, client: aiomqtt.Client, device: str) -> None:
        for entity in home_assistant.ENTITIES:
            await client.publish(self._config_topic(device, *entity), retain=True)

    async def _withdraw(self, client: aiomqtt.Client, device: str) -> None:
        """An empty message deletes a retained one."""
        if self._settings.discovery_prefix:
            await self._withdraw_discovery(client, device)
        await client.publish(self._state_topic(device), retain=True)
        self._retained.discard(device)

    def _state_topic(self, device: str) -> str:
        return f"{self._settings.topic}/devices/{_topic_level(device)}"

    def _config_topic(self, device: str, component: str, entity: str) -> str:
        return f"{self._settings.discovery_prefix}/{component}/{self._unique_id(device)}/{entity}/config"

    def _unique_id(self, device: str) -> str:
        return f"{_topic_level(self._settings.topic)}_{_topic_level(device)}"


def _topic_level(text: str) -> str:
    """`text` in the few characters that Home Assistant allows in a topic. Different texts stay different."""
    return re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{ord(match[0]):x}_", text)
