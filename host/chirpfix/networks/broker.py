"""Subscriptions on a network server's MQTT broker that survive the broker's restarts."""

import asyncio
import hashlib
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiomqtt

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.mqtt import keep_connected, mqtt_connection, stop_if_cancelled

KEEPALIVE_S = 30
_MAX_CLIENT_ID = 23  # the length that MQTT 3.1.1 makes every broker accept

OnMessage = Callable[[aiomqtt.Message], None]


@dataclass(eq=False)
class Broker:
    """The broker must let the user read `uplink_topics`. `sent_topics` report downlinks, and are optional.

    With `session_seed`, the broker is asked to keep messages while we are away. Each site needs its own.
    """

    url: str
    uplink_topics: Sequence[str]
    sent_topics: Sequence[str]
    user: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext
    session_seed: str | None = field(default=None, repr=False)
    _client: aiomqtt.Client | None = field(default=None, init=False)

    @property
    def connected(self) -> bool:
        return self._client is not None

    async def check(self) -> None:
        """Log in and subscribe once."""
        async with self._subscribed(lambda _message: None):
            pass

    async def listen(self, on_message: OnMessage, on_state: Callable[[str | None], None]) -> None:
        """Pass on every message until cancelled. `on_state` is as in `keep_connected`."""
        await keep_connected(lambda: self._subscribed(on_message), self._wait_for_disconnect, on_state)

    async def publish(self, topic: str, body: bytes) -> None:
        if self._client is None:
            raise ChirpfixError(f"{self.url}: not connected")
        try:
            await self._client.publish(topic, body)
        except aiomqtt.MqttError as error:
            raise ChirpfixError(f"{self.url}: {error}") from None

    async def _wait_for_disconnect(self, client: aiomqtt.Client) -> None:
        self._client = client
        try:
            await anext(client.messages)  # no message is ever queued, so this only raises
        finally:
            self._client = None

    @asynccontextmanager
    async def _subscribed(self, on_message: OnMessage) -> AsyncIterator[aiomqtt.Client]:
        class Unqueued(asyncio.Queue[aiomqtt.Message]):
            """Handling each message as it is read leaves a backlog with the broker, not in our memory."""

            def put_nowait(self, message: aiomqtt.Message) -> None:
                on_message(message)

        login: dict[str, object] = {"username": self.user, "password": self.password}
        if self.session_seed:
            # A session keeps its subscriptions, so other topics need another one.
            digest = hashlib.sha256(repr((self.session_seed, self.uplink_topics)).encode()).hexdigest()
            login |= {"identifier": f"chirpfix{digest}"[:_MAX_CLIENT_ID], "clean_session": False}
        qos = 1 if self.session_seed else 0
        async with mqtt_connection(
            self.url, self.tls, **login, keepalive=KEEPALIVE_S, queue_type=Unqueued
        ) as client:
            results = await client.subscribe(
                [(topic, qos) for topic in (*self.uplink_topics, *self.sent_topics)]
            )
            stop_if_cancelled()
            for topic, result in zip(self.uplink_topics, results, strict=False):
                if getattr(result, "is_failure", False):
                    raise ChirpfixError(f"{self.url}: the broker does not let this user read {topic}")
            yield client
