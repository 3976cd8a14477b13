"""Running the service together with its HTTP API."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from chirpfix.core.errors import ChirpfixError
from chirpfix.service import Service
from chirpfix.site import Site
from chirpfix.site.folder import SECRETS_FILE
from chirpfix.web.app import make_app
from chirpfix.web.invitation import invitation, reachable_hosts, url_of
from chirpfix.web.page import Screens

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 500
_FIRST_REQUEST_WAIT_S = 10

Address = tuple[str, int]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn's own would end the process before the last messages are stored


class _Connection(H11Protocol):
    """uvicorn waits for ever for a first request, so phones that vanish would use up the connections."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patience = self.loop.call_later(_FIRST_REQUEST_WAIT_S, self._close_if_silent)

    def _close_if_silent(self) -> None:
        if not self.cycle:
            self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._patience.cancel()
        super().connection_lost(exc)


@asynccontextmanager
async def serving_http(
    service: Service, address: Address, screens: Screens | None = None
) -> AsyncIterator[Address]:
    """Serve the page and the API of a running service, with `screens` beside the plan.

    Gives the address bound, which has the port if 0 was asked for.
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
            make_app(service, on_loopback=ipaddress.ip_address(host).is_loopback, screens=screens),
            access_log=False,  # a URL may hold the token
            log_config=None,
            log_level="error",
            lifespan="off",
            http=_Connection,
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS + 1,  # the first that is refused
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
        gc.freeze()  # a collection that walks every imported module would make echoes late
        if listening := service.source.address:
            log.info("Gateways: udp://%s:%d", *listening)
        if not site.model_path.exists():
            log.info("No model yet: messages are stored, and located once one is trained.")
        log.info("HTTP: %s", url_of(host, port))
        if not ipaddress.ip_address(host).is_loopback:
            if sys.stdout.isatty() or invite:
                print(invitation(reachable_hosts(host), port, site.token), flush=True)
            else:
                log.info("Requests need the http_token in %s.", site.folder / SECRETS_FILE)
        waits = [asyncio.ensure_future(stop.wait()), asyncio.ensure_future(service.broken())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
