"""The server's end of the protocol of Semtech's UDP packet forwarder (its PROTOCOL.TXT, version 2)."""

import asyncio
import logging
import socket
import struct
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.clock import Clock

log = logging.getLogger(__name__)

VERSION = 2
PUSH_DATA, PUSH_ACK, PULL_DATA, PULL_RESP, PULL_ACK, TX_ACK = range(6)
HEADER_BYTES = 12  # version, token, kind, EUI
COUNTER_WRAP = 1 << 32  # of a gateway's microseconds, after 71.6 minutes
MAX_DATAGRAM_BYTES = 32_768  # the forwarder's own are at most 4.6 kB

# The forwarder programs a packet this long before it is due, and keeps as much between two (jitqueue.c).
LEAD_US = 32_500

_RECEIVE_BUFFER_BYTES = 4 << 20  # the default loses datagrams at 2,000 uplinks a second
_PATH_LIFETIME_S = 90  # a NAT has probably forgotten the way back by then
_MAX_STRANGERS_NAMED = 20
_SO_MEMINFO = 55


@dataclass(eq=False, slots=True)
class Gateway:
    eui: str
    seen: float | None = None  # since 1970
    address: Any = None  # of its last PULL_DATA: uplinks come from another socket
    pulled: float = 0.0  # monotonic

    def is_reachable(self, now: float) -> bool:
        return self.address is not None and now - self.pulled < _PATH_LIFETIME_S


class Forwarders:
    """The UDP socket. It answers registered gateways and ignores all others.

    `on_packet` takes each `rxpk`, and may raise KeyError, TypeError or ValueError if it is malformed.
    `on_refusal` takes the token and the error of a downlink that a gateway will not send.
    """

    def __init__(
        self,
        clock: Clock,
        drops: Counter[str],
        on_packet: Callable[[Gateway, Any], None],
        on_refusal: Callable[[Gateway, bytes, str], None],
    ) -> None:
        self._clock, self._drops, self._on_packet, self._on_refusal = clock, drops, on_packet, on_refusal
        self.gateways: dict[bytes, Gateway] = {}
        self._strangers: set[bytes] = set()

    def admit(self, euis: list[str]) -> None:
        """Serve these gateways from now on, and no others."""
        known = {gateway.eui: gateway for gateway in self.gateways.values()}
        self.gateways = {bytes.fromhex(eui): known.pop(eui, Gateway(eui)) for eui in euis}
        for removed in known.values():
            removed.address = None

    def listen(self, host: str, port: int) -> tuple[str, int]:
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
        asyncio.get_running_loop().add_reader(self._socket, self.read)
        return host, self._socket.getsockname()[1]

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()

    def read(self, most: int = 256) -> None:
        """Take what has arrived. asyncio's own transport would go round the loop for each datagram."""
        for _ in range(most):
            try:
                datagram, address = self._socket.recvfrom(MAX_DATAGRAM_BYTES + 1)
            except OSError:
                return
            try:
                self._take(datagram, address)
            except (ValueError, TypeError, KeyError, AttributeError):
                self._drops["malformed_datagram"] += 1

    def transmit(self, gateway: Gateway, token: bytes, packet: dict[str, Any]) -> None:
        self._send(b"%c%b%c%b" % (VERSION, token, PULL_RESP, orjson.dumps({"txpk": packet})), gateway.address)

    def count_overflows(self) -> None:
        """Ask the kernel how many datagrams it has dropped because we were too slow."""
        if sys.platform == "linux":
            with suppress(OSError, struct.error):
                if lost := struct.unpack("9I", self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))[
                    8
                ]:
                    self._drops["socket_overflow"] = lost

    def _take(self, datagram: bytes, address: Any) -> None:
        if len(datagram) > MAX_DATAGRAM_BYTES:
            self._drops["oversized_datagram"] += 1
            return
        if len(datagram) < HEADER_BYTES or datagram[0] != VERSION:
            raise ValueError
        kind, gateway = datagram[3], self.gateways.get(datagram[4:HEADER_BYTES])
        if kind not in (PUSH_DATA, PULL_DATA, TX_ACK):
            raise ValueError
        if gateway is None:
            self._turn_away(datagram[4:HEADER_BYTES], address)
            return
        gateway.seen = self._clock.now()
        if kind == PUSH_DATA:
            self._send(b"%b%c" % (datagram[:3], PUSH_ACK), address)
            packets = orjson.loads(datagram[HEADER_BYTES:]).get("rxpk", [])
            if not isinstance(packets, list):
                raise ValueError
            for packet in packets:
                try:
                    self._on_packet(gateway, packet)
                except (KeyError, TypeError, ValueError):
                    self._drops["malformed_packet"] += 1
        elif kind == PULL_DATA:
            gateway.address, gateway.pulled = address, self._clock.monotonic()
            self._send(b"%b%c" % (datagram[:3], PULL_ACK), address)
        elif report := datagram[HEADER_BYTES:].rstrip(b"\0"):
            error = orjson.loads(report)["txpk_ack"].get("error", "NONE")
            if error != "NONE":
                self._on_refusal(gateway, datagram[1:3], str(error))

    def _turn_away(self, eui: bytes, address: Any) -> None:
        self._drops["unknown_gateway"] += 1
        if eui not in self._strangers and len(self._strangers) < _MAX_STRANGERS_NAMED:
            self._strangers.add(eui)
            log.warning(
                "ignoring gateway %s at %s; `chirpfix gateway add --eui` would admit it",
                eui.hex(),
                address[0],
            )

    def _send(self, datagram: bytes, address: Any) -> None:
        try:
            self._socket.sendto(datagram, address)
        except OSError:
            self._drops["unsent_datagram"] += 1
