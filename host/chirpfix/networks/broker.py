"""A subscription on a network server's MQTT broker that outlives the broker's restarts."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiomqtt

from chirpfix.core.errors import ChirpfixError

KEEPALIVE_S = 30
_FIRST_PAUSE_S, _MAX_PAUSE_S = 0.25, 15
_BAD_LOGIN = (134, 135)  # MQTT 5's codes, into which the client translates those of 3.1.1


def stop_if_cancelled() -> None:
    """aiomqtt waits with `wait_for`, which before Python 3.12 can swallow a cancellation."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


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
        """Pass on each body and whether it was retained; and each fault, or None once connected."""
        pause = _FIRST_PAUSE_S
        while True:
            try:
                async with self._subscribed(on_message) as self._client:
                    on_state(None)
                    pause = _FIRST_PAUSE_S
                    await anext(self._client.messages)  # none is queued: this waits for the connection's end
            except ChirpfixError as error:
                on_state(str(error))
            finally:
                self._client = None
            stop_if_cancelled()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_S)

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

        try:
            async with mqtt_client(
                self.url,
                self._tls,
                username=self._user,
                password=self._password,
                keepalive=KEEPALIVE_S,
                queue_type=Unqueued,
            ) as client:
                granted = await client.subscribe(self._topic)
                stop_if_cancelled()
                if getattr(granted[0], "is_failure", False):
                    raise ChirpfixError(f"{self.url}: the broker does not let this user read {self._topic}")
                yield client
        except aiomqtt.MqttError as error:
            refused = isinstance(error, aiomqtt.MqttCodeError) and error.rc in _BAD_LOGIN
            cause = "the broker refuses this user or password" if refused else error
            raise ChirpfixError(f"{self.url}: {cause}") from None
