"""Publishing each device's state on MQTT. Messages are retained, so a new subscriber knows at once."""

import asyncio
import logging
import re
import ssl
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import aiomqtt
import orjson

from chirpfix.networks.broker import mqtt_client, stop_if_cancelled
from chirpfix.service import home_assistant
from chirpfix.service.presence import DeviceState, Roster
from chirpfix.service.registry import Registry, device_id
from chirpfix.site import Site

log = logging.getLogger(__name__)

_RETRY_S = 1, 30


class Publisher:
    def __init__(self, site: Site, roster: Roster, registry: Registry) -> None:
        assert site.settings.mqtt
        self.fault: str | None = None
        self._settings = site.settings.mqtt
        self._password = site.secret("mqtt_password")
        self._roster = roster
        self._status_topic = f"{self._settings.topic}/status"
        # Those that the broker may still retain, having been removed while we were not connected.
        self._retained = {device_id(device) for device in registry.devices.values() if device.removed}

    async def run(self) -> None:
        """Publish until cancelled. Each connection begins with everything, in case the broker forgot it."""
        user, tls = urlsplit(self._settings.url).username, ssl.create_default_context()
        pause = _RETRY_S[0]
        while True:
            try:
                async with mqtt_client(
                    self._settings.url,
                    tls,
                    username=unquote(user) if user else None,
                    password=self._password,
                    will=aiomqtt.Will(self._status_topic, "offline", retain=True),
                ) as client:
                    log.info("Publishing positions to %s.", self._settings.url)
                    self.fault, pause = None, _RETRY_S[0]
                    await self._publish_while_connected(client)
            except* aiomqtt.MqttError as errors:
                if self.fault is None:
                    log.warning("%s: %s. Trying again.", self._settings.url, errors.exceptions[0])
                self.fault = f"{self._settings.url}: {errors.exceptions[0]}"
            stop_if_cancelled()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _RETRY_S[1])

    async def _publish_while_connected(self, client: aiomqtt.Client) -> None:
        try:
            stop_if_cancelled()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._publish_changes(client))
                async for _ in client.messages:  # none comes, but this notices a lost connection
                    pass
        except asyncio.CancelledError:
            with suppress(aiomqtt.MqttError):  # the broker sends no will after a clean goodbye
                await client.publish(self._status_topic, "offline", retain=True, timeout=1)
            raise

    async def _publish_changes(self, client: aiomqtt.Client) -> None:
        announced: dict[str, tuple[str, bool]] = {}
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
                    geographic = state.position.latitude is not None
                    if announced.get(state.id) not in ((state.name, geographic), (state.name, True)):
                        announced[state.id] = state.name, geographic
                        await self._announce(client, state, geographic)
                    # No age is sent: the broker retains the message, so an age would turn wrong.
                    await client.publish(self._state_topic(state.id), state.as_json(), retain=True)

    async def _announce(self, client: aiomqtt.Client, state: DeviceState, geographic: bool) -> None:
        if self._settings.discovery_prefix:
            topics = self._state_topic(state.id), self._status_topic
            entities = home_assistant.discovery(
                self._unique_id(state.id), state.name, *topics, geographic=geographic
            )
            for entity, config in entities.items():
                await client.publish(self._config_topic(state.id, *entity), orjson.dumps(config), retain=True)

    async def _withdraw(self, client: aiomqtt.Client, device: str) -> None:
        """An empty message deletes a retained one."""
        if self._settings.discovery_prefix:
            for entity in home_assistant.ENTITIES:
                await client.publish(self._config_topic(device, *entity), retain=True)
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
