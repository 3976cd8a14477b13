"""A subscription on a network server's MQTT broker that outlives the broker's restarts."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiomqtt

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.mqtt import keep_connected, mqtt_connection, stop_if_cancelled

KEEPALIVE_S = 30


def mqtt_client(url: str, tls: ssl.SSLContext, **options: Any) -> aiomqtt.Client:
    parts = urlsplit(url)
    secure = parts.scheme == "mqtts"
    port = parts.port or (8883 if secure else 1883)
    return aiomqtt.Client(str(parts.hostname), port, tls_context=tls if secure else None, **options)


class Broker:
    def __init__(
        self, url: str, topic: str, user: str | None, password: str | None, tls: ssl.SSLContext
    ) -> None:
        self.url, self._topic, self._user, self._password, self._tls = url, topic, user, password, tls
        self._client: aiomqtt.Client | None = None

    @property
    def connected(self) -> bool:
        return self._client is not None

    async def check(self) -> None:
        """Log in and subscribe once."""
        async with self._subscribed(lambda _body, _retained: None):
            pass

    async def listen(
        self, on_message: Callable[[bytes, bool], None], on_state: Callable[[str | None], None]
    ) -> None:
        """Pass each message's body and retain flag to `on_message`. `on_state` is as in `keep_connected`."""
        await keep_connected(lambda: self._subscribed(on_message), self._wait_for_disconnect, on_state)

    async def _wait_for_disconnect(self, client: aiomqtt.Client) -> None:
        self._client = client
        try:
            await anext(client.messages)  # no message is ever queued, so this only raises
        finally:
            self._client = None

    async def publish(self, topic: str, body: bytes) -> None:
        if self._client is None:
            raise ChirpfixError(f"{self.url}: not connected")
        try:
            await self._client.publish(topic, body)
        except aiomqtt.MqttError as error:
            raise ChirpfixError(f"{self.url}: {error}") from None

    @asynccontextmanager
    async def _subscribed(self, on_message: Callable[[bytes, bool], None]) -> AsyncIterator[aiomqtt.Client]:
        class Unqueued(asyncio.Queue[aiomqtt.Message]):
            """Handling each message as it is read leaves a backlog with the broker, not in our memory."""

            def put_nowait(self, message: aiomqtt.Message) -> None:
                on_message(message.payload, message.retain)

        login = {"username": self._user, "password": self._password}
        async with mqtt_connection(
            self.url, self._tls, **login, keepalive=KEEPALIVE_S, queue_type=Unqueued
        ) as client:
            granted = await client.subscribe(self._topic)
            stop_if_cancelled()
            if getattr(granted[0], "is_failure", False):
                raise ChirpfixError(f"{self.url}: the broker does not let this user read {self._topic}")
            yield client
