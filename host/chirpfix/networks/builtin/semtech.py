"""The server's end of the protocol of Semtech's UDP packet forwarder (its PROTOCOL.TXT, versions 1 and 2)."""

import asyncio
import logging
import socket
import struct
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import arrival_time, gateway_position
from chirpfix.networks.builtin.latency import Latency
from chirpfix.networks.clock import Clock

log = logging.getLogger(__name__)

VERSION = 2
PUSH_DATA, PUSH_ACK, PULL_DATA, PULL_RESP, PULL_ACK, TX_ACK = range(6)
HEADER_BYTES = 12  # version, token, kind, EUI
COUNTER_WRAP = 1 << 32  # of a gateway's microseconds, after 71.6 minutes
MAX_DATAGRAM_BYTES = 32_768  # the forwarder's own are at most 4.6 kB

# The forwarder programs a packet this long before it is due, and keeps as much between two (jitqueue.c).
# That is for an SX1302. An SX1301 needs 10 ms less.
LEAD_US = 42_500

_RECEIVE_BUFFER_BYTES = 4 << 20  # the default loses datagrams at 2,000 uplinks a second
_TIMEOUT_S = 90  # a NAT has probably dropped its mapping by then
_FIRST_KEEP_ALIVE_S = 12  # forwarders send one every 5 or 10 s
_MAX_UNKNOWN_LOGGED = 20
_DATAGRAMS_PER_TURN = 1000
_PUSH_ACK, _PULL_ACK = bytes((PUSH_ACK,)), bytes((PULL_ACK,))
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
    version: int = VERSION
    position: tuple[float, float] | tuple[None, None] = (None, None)
    latency: Latency = field(default_factory=Latency)

    def is_alive(self, now: float) -> bool:
        if self.last_seen is None:  # its first keep-alive may be on the way
            return now - self.admitted < _FIRST_KEEP_ALIVE_S
        return now - self.last_seen < _TIMEOUT_S

    def takes_downlinks(self, now: float) -> bool:
        return self.address is not None and now - self.last_pull < _TIMEOUT_S


def signal_of(packet: Any) -> tuple[Any, Any]:
    """An `rxpk`'s RSSI and SNR. Gateways with several antennas list them in `rsig`; the strongest counts."""
    if antennas := packet.get("rsig"):
        return max((antenna["rssic"], antenna["lsnr"]) for antenna in antennas)
    return packet["rssi"], packet["lsnr"]


def arrival_of(packet: Any) -> int | None:
    """An `rxpk`'s fine timestamp: with several antennas, that of the strongest which has one."""
    if stamped := [antenna for antenna in packet.get("rsig") or () if "ftime" in antenna]:
        packet = max(stamped, key=itemgetter("rssic"))
    return arrival_time(packet["ftime"]) if "ftime" in packet else None


class Forwarders:
    """The UDP socket. It answers registered gateways and ignores all others.

    `on_packet` takes each `rxpk`, and may raise KeyError, TypeError or ValueError if it is malformed.
    `on_refusal` takes the token and the error of a downlink that a gateway will not send.
    """

    def __init__(
        self,
        clock: Clock,
        drops: Counter[str],
        on_packet: Callable[[GatewayLink, Any], None],
        on_refusal: Callable[[GatewayLink, bytes, str], None],
    ) -> None:
        self._clock, self._drops, self._on_packet, self._on_refusal = clock, drops, on_packet, on_refusal
        self.gateways: dict[bytes, GatewayLink] = {}
        self._unknown_logged: set[bytes] = set()
        self._gathering: asyncio.TimerHandle | None = None

    def admit(self, euis: list[str]) -> None:
        """Serve these gateways from now on, and no others."""
        now = self._clock.monotonic()
        known = {gateway.eui: gateway for gateway in self.gateways.values()}
        self.gateways = {bytes.fromhex(eui): known.pop(eui, GatewayLink(eui, now)) for eui in euis}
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
        self._watch()
        return host, self._socket.getsockname()[1]

    def close(self) -> None:
        if self._gathering:
            self._gathering.cancel()
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()

    def read(self, limit: int) -> bool:
        """Handle up to `limit` datagrams, and return whether that emptied the socket."""
        for _ in range(limit):
            try:
                datagram, address = self._socket.recvfrom(MAX_DATAGRAM_BYTES + 1)
            except OSError:
                return True
            try:
                self._handle(datagram, address)
            except (ValueError, TypeError, KeyError, AttributeError):
                self._drops["malformed_datagram"] += 1
        return False

    def transmit(self, gateway: GatewayLink, token: bytes, packet: dict[str, Any]) -> None:
        if gateway.version == 1:
            token = bytes(2)  # it has no TX_ACK, and so no token
        header = struct.pack("B2sB", gateway.version, token, PULL_RESP)
        self._send(header + orjson.dumps({"txpk": packet}), gateway.address)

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

    def _watch(self) -> None:
        asyncio.get_running_loop().add_reader(self._socket, self._on_readable)

    def _on_readable(self) -> None:
        if self.read(_DATAGRAMS_PER_TURN) and self._clock.gathering_s:
            loop = asyncio.get_running_loop()
            loop.remove_reader(self._socket)
            self._gathering = loop.call_later(self._clock.gathering_s, self._watch)

    def _handle(self, datagram: bytes, address: Any) -> None:
        if len(datagram) > MAX_DATAGRAM_BYTES:
            self._drops["oversized_datagram"] += 1
            return
        if len(datagram) < HEADER_BYTES or datagram[0] not in (1, VERSION):
            raise ValueError
        kind, gateway = datagram[3], self.gateways.get(datagram[4:HEADER_BYTES])
        if kind not in (PUSH_DATA, PULL_DATA, TX_ACK):
            raise ValueError
        if gateway is None:
            self._ignore_unknown(datagram[4:HEADER_BYTES], address)
            return
        gateway.last_seen = self._clock.monotonic()
        version_and_token, body = datagram[:3], datagram[HEADER_BYTES:]
        if kind == PUSH_DATA:
            self._send(version_and_token + _PUSH_ACK, address)
            self._handle_push(gateway, orjson.loads(body))
        elif kind == PULL_DATA:
            gateway.address, gateway.last_pull, gateway.version = address, gateway.last_seen, datagram[0]
            self._send(version_and_token + _PULL_ACK, address)
        elif report := body.rstrip(b"\0"):
            # Forwarders report success with no body, no error, "NONE", or (ChirpStack's) an empty error.
            error = orjson.loads(report)["txpk_ack"].get("error")
            if error and error != "NONE":
                self._on_refusal(gateway, datagram[1:3], str(error))

    def _handle_push(self, gateway: GatewayLink, message: Any) -> None:
        if isinstance(status := message.get("stat"), dict):
            position = gateway_position(status.get("lati"), status.get("long"))
            if position != (None, None):  # a GPS that has lost its fix has not moved
                gateway.position = position
        packets = message.get("rxpk") or []
        if not isinstance(packets, list):
            raise ValueError
        for packet in packets:
            try:
                self._on_packet(gateway, packet)
            except (KeyError, TypeError, ValueError):
                self._drops["malformed_packet"] += 1

    def _ignore_unknown(self, eui: bytes, address: Any) -> None:
        self._drops["unknown_gateway"] += 1
        if eui not in self._unknown_logged and len(self._unknown_logged) < _MAX_UNKNOWN_LOGGED:
            self._unknown_logged.add(eui)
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
