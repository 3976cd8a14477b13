"""A second process that reads the gateways' datagrams, which is a third of the work of an uplink.

It has no keys and no database, and passes on at once what it reads. So its crash loses one batch at most,
and no counter. The service keeps the socket too, so datagrams wait there until the process is back.

The service sends it lines of JSON: a list of the gateways to admit, or null to ask for a batch even if it is
empty. It sends back batches as lines of JSON, and ends when the service closes their connection or dies.
"""

import asyncio
import logging
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress

import orjson

from chirpfix.networks.builtin.semtech import Batch, DatagramReader
from chirpfix.networks.clock import Clock

log = logging.getLogger(__name__)

# After emptying the socket, let datagrams gather for this long. Waking for each costs more than reading it.
_GATHERING_S = 0.005
# The least time between two batches. The service needs less for each uplink when it takes many in a row.
_BATCH_S = 0.025
_RETRY_S = 1  # before starting a process again whose predecessor never got to work
_STOP_TIMEOUT_S = 5  # it takes milliseconds, unless the process has been suspended
_BUFFER_BYTES = 4 << 20  # two seconds of a busy site's batches, for while the service is held up
_MAX_LINE_BYTES = 1 << 28  # more than a batch of the largest datagrams


class ReceivingProcess:
    """The service's handle on the process."""

    def __init__(self, udp: socket.socket, admitted: list[str], on_batch: Callable[[Batch], None]) -> None:
        self.fault: str | None = None
        self._udp, self._admitted, self._on_batch = udp, admitted, on_batch
        self._writer: asyncio.StreamWriter | None = None
        self._has_worked = False  # whether the latest process has sent a batch
        self._is_asked = False  # whether it has been told something since its last batch

    def admit(self, euis: list[str]) -> None:
        self._admitted = euis
        self._tell(euis)

    def ask_for_batch(self) -> None:
        if not self._is_asked:
            self._tell(None)

    async def run(self) -> None:
        """Keep a process running. When cancelled, take what it has read, and wait until it has ended."""
        while True:
            self._has_worked = False
            try:
                cause = f"ended with status {await self._run_once()}"
            except OSError as error:
                cause = f"cannot be started: {error.strerror}"
            trouble = f"The process that receives the gateways' datagrams {cause}."
            if trouble != self.fault:
                log.warning("%s Starting it again.", trouble)
            if not self._has_worked:
                self.fault = trouble
                await asyncio.sleep(_RETRY_S)

    async def _run_once(self) -> int:
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            reader, writer = await asyncio.open_connection(sock=ours, limit=_MAX_LINE_BYTES)
            with closing(writer):
                self._writer = writer
                self._tell(self._admitted)
                shared = self._udp.fileno(), theirs.fileno()
                command = sys.executable, "-P", "-m", __name__, *map(str, shared)
                # In a session of its own, so that Ctrl-C reaches only the service, which then stops it.
                process = subprocess.Popen(command, pass_fds=shared, start_new_session=True)
                theirs.close()
                try:
                    await self._take_batches(reader)
                except asyncio.CancelledError:
                    self._writer = None
                    with suppress(TimeoutError, OSError):
                        writer.write_eof()
                        await asyncio.wait_for(self._take_batches(reader), _STOP_TIMEOUT_S)
                    raise
                finally:
                    process.kill()
                    process.wait()
        return process.returncode

    async def _take_batches(self, reader: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                self._on_batch(Batch(**orjson.loads(await reader.readuntil())))
                self._has_worked, self._is_asked, self.fault = True, False, None

    def _tell(self, message: list[str] | None) -> None:
        if self._writer and not self._writer.is_closing():
            self._is_asked = True
            self._writer.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))


def _receive(udp: socket.socket, service: socket.socket) -> None:
    udp.setblocking(False)
    reader, unread, sent_at = DatagramReader(udp, Clock()), b"", 0.0
    admitted: set[str] = set()
    selector = selectors.DefaultSelector()
    for each in udp, service:
        selector.register(each, selectors.EVENT_READ)
    while True:
        if any(key.fileobj is service for key, _ in selector.select()):
            if not (told := service.recv(1 << 16)):
                return
            *lines, unread = (unread + told).split(b"\n")
            for euis in map(orjson.loads, lines):
                if euis is not None:
                    admitted = set(euis)
            if unread:
                continue  # the rest of the line may admit the gateway whose datagram is next
        batch = Batch()
        while reader.read_into(batch, admitted) and time.monotonic() < sent_at + _BATCH_S:
            time.sleep(_GATHERING_S)
        service.sendall(orjson.dumps(batch, option=orjson.OPT_APPEND_NEWLINE))
        sent_at = time.monotonic()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # if both get one, this must still hand over its last batch
    with suppress(ConnectionError):  # the service has died
        _receive(*(socket.socket(fileno=int(number)) for number in sys.argv[1:]))
