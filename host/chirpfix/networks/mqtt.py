"""Connecting to an MQTT broker, and reconnecting whenever the connection is lost."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiomqtt

from chirpfix.core.errors import ChirpfixError

_MIN_RETRY_S, _MAX_RETRY_S = 0.25, 15
_BAD_LOGIN = (134, 135)  # MQTT 5's codes, into which the client translates those of 3.1.1


def stop_if_cancelled() -> None:
    """aiomqtt waits with `wait_for`, which before Python 3.12 can swallow a cancellation."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


@asynccontextmanager
async def mqtt_connection(url: str, tls: ssl.SSLContext, **options: Any) -> AsyncIterator[aiomqtt.Client]:
    """A connected client. MQTT errors in the block, also from a task group, become a ChirpfixError."""
    parts = urlsplit(url)
    secure = parts.scheme == "mqtts"
    port = parts.port or (8883 if secure else 1883)
    context = tls if secure else None
    try:
        async with aiomqtt.Client(str(parts.hostname), port, tls_context=context, **options) as client:
            stop_if_cancelled()
            yield client
    except* aiomqtt.MqttError as errors:
        error = errors.exceptions[0]
    else:
        return
    refused = isinstance(error, aiomqtt.MqttCodeError) and error.rc in _BAD_LOGIN
    raise ChirpfixError(f"{url}: {'the broker refuses this user or password' if refused else error}")


async def keep_connected(
    connect: Callable[[], AbstractAsyncContextManager[aiomqtt.Client]],
    use: Callable[[aiomqtt.Client], Awaitable[None]],
    on_state: Callable[[str | None], None],
) -> None:
    """Connect and `use` the client until the connection fails, then retry with back-off, until cancelled.

    `on_state` is called with None after each connection, and with the error after each failure.
    """
    retry_s = _MIN_RETRY_S
    while True:
        try:
            async with connect() as client:
                retry_s = _MIN_RETRY_S
                on_state(None)
                await use(client)
        except ChirpfixError as error:
            on_state(str(error))
        stop_if_cancelled()
        await asyncio.sleep(retry_s)
        retry_s = min(2 * retry_s, _MAX_RETRY_S)
