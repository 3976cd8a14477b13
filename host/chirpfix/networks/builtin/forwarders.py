"""The gateways' UDP socket, and what the server knows of each gateway's connection."""

import asyncio
import logging
import socket
import struct
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.builtin import semtech
from chirpfix.networks.builtin.latency import Latency
from chirpfix.networks.builtin.receiving_process import ReceivingProcess
from chirpfix.networks.clock import Clock

log = logging.getLogger(__name__)

_RECEIVE_BUFFER_BYTES = 4 << 20  # the default loses datagrams at 2,000 uplinks a second
_TIMEOUT_S = 90  # a NAT has probably dropped its mapping by then
_FIRST_KEEP_ALIVE_S = 12  # forwarders send one every 5 or 10 s
_MAX_UNKNOWN_LOGGED = 20
_SO_MEMINFO = 55
_MEMINFO = struct.Struct("9I")  # the last number counts dropped datagrams


@dataclass(eq=False, slots=True)
class GatewayLink:
    """What the server knows of one gateway's connection. Times are on the monotonic clock."""

    eui: str
    admitted: float
    last_seen: float | None = None
    address: Any = None  # of its last PULL_DATA: uplinks come from another socket
    last_pull: float = 0.0
    version: int = semtech.VERSION
    position: tuple[float, float] | tuple[None, None] = (None, None)
    latency: Latency = field(default_factory=Latency)

    def is_alive(self, now: float) -> bool:
        if self.last_seen is None:  # its first keep-alive may be on the way
            return now - self.admitted < _FIRST_KEEP_ALIVE_S
        return now - self.last_seen < _TIMEOUT_S

    def takes_downlinks(self, now: float) -> bool:
        return self.address is not None and now - self.last_pull < _TIMEOUT_S


class Forwarders:
    """A second process reads the socket, unless the clock is virtual: no other process could follow that.

    `on_packets` takes the packets of registered gateways.
    `on_refusal` takes the token and the error of a downlink that a gateway will not send.
    """

    def __init__(
        self,
        clock: Clock,
        drops: Counter[str],
        on_packets: Callable[[list[semtech.Packet]], None],
        on_refusal: Callable[[GatewayLink, int, str], None],
    ) -> None:
        self._clock, self._drops, self._on_packets, self._on_refusal = clock, drops, on_packets, on_refusal
        self.gateways: dict[str, GatewayLink] = {}
        self.read_until = 0.0  # every datagram that came before this monotonic time has been passed on
        self._unknown_logged: set[str] = set()
        self._process: ReceivingProcess | None = None

    @property
    def fault(self) -> str | None:
        return self._process.fault if self._process else None

    def listen(self, host: str, port: int) -> tuple[str, int]:
        """Datagrams wait in the socket until `run`."""
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind((host, port))
        except OSError as error:
            self._socket.close()
            raise ChirpfixError(
                f"cannot listen for gateways on UDP {host}:{port}: {error.strerror}"
            ) from None
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        self._reader = semtech.DatagramReader(self._socket, self._clock)
        return host, self._socket.getsockname()[1]

    def admit(self, euis: list[str]) -> None:
        """Serve these gateways from now on, and no others."""
        known, now = self.gateways, self._clock.monotonic()
        self.gateways = {eui: known.pop(eui, GatewayLink(eui, now)) for eui in euis}
        for removed in known.values():
            removed.address = None
        if self._process:
            self._process.admit(euis)

    async def run(self) -> None:
        """Receive until cancelled, and then take what still waits in the socket."""
        loop = asyncio.get_running_loop()
        try:
            if self._clock.is_real:
                self._process = ReceivingProcess(self._socket, list(self.gateways), self._take)
                await self._process.run()
            else:
                loop.add_reader(self._socket, self._read_here)
                await loop.create_future()
        finally:
            loop.remove_reader(self._socket)
            self._process = None
            self._read_here()

    def catch_up(self, wanted: float) -> None:
        """Have `read_until` reach `wanted`: at once, or with the receiving process's next batch."""
        if self._process is None:
            self._read_here()
        elif self.read_until < wanted:
            self._process.ask_for_batch()

    def close(self) -> None:
        self._socket.close()

    def transmit(self, gateway: GatewayLink, token: int, packet: dict[str, Any]) -> None:
        try:
            self._socket.sendto(semtech.pull_response(gateway.version, token, packet), gateway.address)
        except OSError:
            self._drops["unsent_datagram"] += 1

    def count_overflows(self) -> None:
        """Ask the kernel how many datagrams it has dropped because we were too slow."""
        if sys.platform == "linux":
            with suppress(OSError, struct.error):
                memory_info = self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size)
                *_, dropped = _MEMINFO.unpack(memory_info)
                if dropped:
                    if "socket_overflow" not in self._drops:
                        log.warning(
                            "Linux is dropping datagrams. Either net.core.rmem_max is below 4194304, "
                            "or more uplinks arrive than this server can handle."
                        )
                    self._drops["socket_overflow"] = dropped

    def _read_here(self) -> None:
        batch = semtech.Batch()
        for _ in range(semtech.MAX_QUEUED_TURNS):
            if self._reader.read_into(batch, self.gateways):
                break
        self._take(batch)

    def _take(self, batch: semtech.Batch) -> None:
        """A gateway may have been removed since the batch was read."""
        self._drops.update(batch.drops)
        for eui, time in batch.seen.items():
            if link := self.gateways.get(eui):
                link.last_seen, link.position = time, batch.positions.get(eui, link.position)
                if pull := batch.pulls.get(eui):
                    link.address, link.version, link.last_pull = tuple(pull[0]), pull[1], time
        for eui, token, error in batch.refusals:
            if link := self.gateways.get(eui):
                self._on_refusal(link, token, error)
        for eui, host in batch.unknown.items():
            if eui not in self._unknown_logged and len(self._unknown_logged) < _MAX_UNKNOWN_LOGGED:
                self._unknown_logged.add(eui)
                log.warning(
                    "ignoring gateway %s at %s; `chirpfix gateway add --eui` would admit it", eui, host
                )
        self._on_packets(batch.packets)
        self.read_until = max(self.read_until, batch.read_until)
