"""Running the service together with its HTTP API."""

import asyncio
import ipaddress
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import uvicorn
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.service import Service
from chirpfix.service.garbage_collection import limit_pauses
from chirpfix.site import Site
from chirpfix.site.folder import SECRETS_FILE
from chirpfix.web.app import make_app
from chirpfix.web.invitation import invitation, link, note_served_address, reachable_hosts, url_of
from chirpfix.web.page import Screens

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 500
_FIRST_REQUEST_TIMEOUT_S = 10

Address = tuple[str, int]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn's own would end the process before the last messages are stored


class _Connection(asyncio.Protocol):
    """Passes a connection on to uvicorn, and closes it if no request's headers arrive in time.

    uvicorn has no timeout for the first request, so phones that leave the network would use up the limit.
    """

    def __init__(self, **options: Any) -> None:
        self._http = AutoHTTPProtocol(**options)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._timeout = asyncio.get_running_loop().call_later(_FIRST_REQUEST_TIMEOUT_S, transport.close)
        self._received = b""
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if not self._timeout.cancelled():
            self._received += data  # uvicorn limits the size of a request's headers
            if b"\n\r\n" in self._received or b"\n\n" in self._received:
                self._timeout.cancel()
                self._received = b""
        self._http.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timeout.cancel()
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


@asynccontextmanager
async def serving_http(
    service: Service, address: Address, screens: Screens | None = None
) -> AsyncIterator[Address]:
    """Serve the page and the API of a running service, with `screens` beside the plan.

    Args:
        service: A service that has been entered with `async with`.
        address: The host and port to listen on. Port 0 picks a free one.
        screens: For each device name, a function that returns its screen as PNG.

    Yields:
        The host and port that were bound.

    Example:
        async with Service(site) as service, serving_http(service, ("127.0.0.1", 0)) as (host, port):
            print(f"http://{host}:{port}/#token={site.token}")
    """
    try:
        listener = socket.create_server(
            address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        )
    except OSError as error:
        raise ChirpfixError(f"cannot serve HTTP on {address[0]}:{address[1]}: {error.strerror}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        config = uvicorn.Config(
            make_app(service, screens),
            access_log=False,  # a URL may hold the token
            log_config=None,
            log_level="error",
            lifespan="off",
            http=_Connection,
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS + 1,  # uvicorn counts the connection that it refuses
            timeout_graceful_shutdown=3,
        )
        server = _Server(config)
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield host, port
        finally:
            server.should_exit = True
            service.roster.close()
            await task


async def serve(site: Site, udp: Address, http: Address, *, invite: bool = False) -> None:
    """Serve until interrupted or terminated. Unless `invite` asks, the token is shown only on a terminal."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with Service(site, udp) as service, serving_http(service, http) as (host, port):
        limit_pauses()
        if listening := service.source.address:
            log.info("Gateways: udp://%s:%d", *listening)
        if not site.model_path.exists():
            log.info("No model yet: messages are stored, and located once one is trained.")
        with suppress(DatabaseUnavailable):  # the service reports that already
            await asyncio.to_thread(note_served_address, site, host, port)
        log.info("HTTP: %s", url_of(host, port))
        if not (sys.stdout.isatty() or invite):
            log.info(
                "Requests need the http_token in %s. `chirpfix token add NAME --role admin` prints a link.",
                site.folder / SECRETS_FILE,
            )
        elif ipaddress.ip_address(host).is_loopback:
            print("Open", link(url_of(host, port), site.token), flush=True)
        else:
            print(invitation(reachable_hosts(host), port, site.token, site.read_token), flush=True)
        waits = [asyncio.ensure_future(stop.wait()), asyncio.ensure_future(service.broken())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
