"""The server's end of the protocol of Semtech's UDP packet forwarder (its PROTOCOL.TXT, versions 1 and 2).

The receiving process imports this, and must start within a receive window. So it needs no heavy library.
"""

import socket
import struct
from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import orjson

from chirpfix.core.uplink import arrival_time, gateway_position, is_signal
from chirpfix.networks.clock import Clock

VERSION = 2
PUSH_DATA, PUSH_ACK, PULL_DATA, PULL_RESP, PULL_ACK, TX_ACK = range(6)
HEADER_BYTES = 12  # version, token, kind, EUI
COUNTER_WRAP = 1 << 32  # of a gateway's microseconds, after 71.6 minutes
MAX_DATAGRAM_BYTES = 32_768  # the forwarder's own are at most 4.6 kB

# The forwarder programs a packet this long before it is due, and keeps as much between two (jitqueue.c).
# That is for an SX1302. An SX1301 needs 10 ms less.
LEAD_US = 42_500

_DATAGRAMS_PER_TURN = 1000
MAX_QUEUED_TURNS = 10  # about what the socket holds
_PUSH_ACK, _PULL_ACK = bytes((PUSH_ACK,)), bytes((PULL_ACK,))

# The gateway's EUI, the frame in base64, when it was read by the date and by the monotonic clock, and the
# fields of a `merging.Copy`.
Packet = tuple[str, str, float, float, tuple[float, float, int, float, str, int | None]]


@dataclass(slots=True)
class Batch:
    """What some datagrams said, by their gateways' EUIs. It holds plain values, so it can travel as JSON."""

    read_until: float = 0.0  # all that came before this monotonic time is in this batch or an earlier one
    packets: list[Packet] = field(default_factory=list)
    seen: dict[str, float] = field(default_factory=dict)  # monotonic
    pulls: dict[str, tuple[Any, int]] = field(default_factory=dict)  # the address and the protocol's version
    positions: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    refusals: list[tuple[str, int, str]] = field(default_factory=list)  # with a downlink's token, and why
    unknown: dict[str, str] = field(default_factory=dict)  # the hosts of gateways that are not admitted
    drops: dict[str, int] = field(default_factory=dict)

    def drop(self, kind: str) -> None:
        self.drops[kind] = self.drops.get(kind, 0) + 1


def pull_response(version: int, token: int, packet: dict[str, Any]) -> bytes:
    """The datagram that has a gateway send a downlink. Version 1 has no TX_ACK, and so no token."""
    header = struct.pack(">BHB", version, 0 if version == 1 else token, PULL_RESP)
    return header + orjson.dumps({"txpk": packet})


class DatagramReader:
    def __init__(self, udp: socket.socket, clock: Clock) -> None:
        self._udp, self._clock = udp, clock
        self._began = deque([0.0], MAX_QUEUED_TURNS)  # when each of the latest turns did

    def read_into(self, batch: Batch, admitted: Container[str]) -> bool:
        """Take a turn at reading, and return whether that emptied the socket.

        It acknowledges the datagrams of the gateways whose EUIs are `admitted`, and ignores all others.
        """
        self._began.append(self._clock.monotonic())
        for _ in range(_DATAGRAMS_PER_TURN):
            try:
                datagram, address = self._udp.recvfrom(MAX_DATAGRAM_BYTES + 1)
            except OSError:
                batch.read_until = self._began[-1]
                return True
            try:
                self._read_datagram(batch, datagram, address, admitted)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                batch.drop("malformed_datagram")
        # Under overload the socket is never empty, and frames must be handed on all the same.
        batch.read_until = self._began[0]
        return False

    def _read_datagram(self, batch: Batch, datagram: bytes, address: Any, admitted: Container[str]) -> None:
        if len(datagram) > MAX_DATAGRAM_BYTES:
            batch.drop("oversized_datagram")
            return
        if len(datagram) < HEADER_BYTES or datagram[0] not in (1, VERSION):
            raise ValueError
        kind, eui = datagram[3], datagram[4:HEADER_BYTES].hex()
        if kind not in (PUSH_DATA, PULL_DATA, TX_ACK):
            raise ValueError
        if eui not in admitted:
            batch.drop("unknown_gateway")
            batch.unknown[eui] = address[0]
            return
        batch.seen[eui] = self._clock.monotonic()
        version_and_token, body = datagram[:3], datagram[HEADER_BYTES:]
        if kind == PUSH_DATA:
            self._acknowledge(batch, version_and_token + _PUSH_ACK, address)
            self._read_push(batch, eui, orjson.loads(body))
        elif kind == PULL_DATA:
            batch.pulls[eui] = address, datagram[0]
            self._acknowledge(batch, version_and_token + _PULL_ACK, address)
        elif report := body.rstrip(b"\0"):
            # Forwarders report success with no body, no error, "NONE", or (ChirpStack's) an empty error.
            error = orjson.loads(report)["txpk_ack"].get("error")
            if error and error != "NONE":
                batch.refusals.append((eui, int.from_bytes(datagram[1:3]), str(error)))

    def _acknowledge(self, batch: Batch, datagram: bytes, address: Any) -> None:
        try:
            self._udp.sendto(datagram, address)
        except OSError:
            batch.drop("unsent_datagram")

    def _read_push(self, batch: Batch, eui: str, message: Any) -> None:
        if isinstance(status := message.get("stat"), dict):
            position = gateway_position(status.get("lati"), status.get("long"))
            if position != (None, None):  # a GPS that has lost its fix has not moved
                batch.positions[eui] = position
        packets = message.get("rxpk") or []
        if not isinstance(packets, list):
            raise ValueError
        for packet in packets:
            try:
                self._read_packet(batch, eui, packet)
            except (KeyError, TypeError, ValueError):
                batch.drop("malformed_packet")

    def _read_packet(self, batch: Batch, eui: str, packet: Any) -> None:
        if packet["stat"] != 1:
            batch.drop("bad_crc")
            return
        if packet["modu"] != "LORA":
            batch.drop("outside_channel_plan")
            return
        rssi, snr = _signal_of(packet)
        counter_us, mhz, rate = packet["tmst"], packet["freq"], packet["datr"]
        if snr is None or not is_signal(rssi, snr):
            batch.drop("impossible_signal")
            return
        is_counter = type(counter_us) is int and 0 <= counter_us < COUNTER_WRAP
        if not is_counter or type(mhz) not in (int, float) or type(rate) is not str:
            raise ValueError
        data = str.rstrip(packet["data"], "=")  # forwarders differ in whether they pad their base64
        copy = rssi, snr, counter_us, mhz, rate, _arrival_of(packet)
        batch.packets.append((eui, data, self._clock.now(), batch.seen[eui], copy))


def _signal_of(packet: Any) -> tuple[Any, Any]:
    """An `rxpk`'s RSSI and SNR. Gateways with several antennas list them in `rsig`; the strongest counts."""
    if antennas := packet.get("rsig"):
        return max((antenna["rssic"], antenna["lsnr"]) for antenna in antennas)
    return packet["rssi"], packet["lsnr"]


def _arrival_of(packet: Any) -> int | None:
    """An `rxpk`'s fine timestamp: with several antennas, that of the strongest which has one."""
    if antennas := packet.get("rsig"):
        stamped = (antenna for antenna in antennas if "ftime" in antenna)
        packet = max(stamped, key=itemgetter("rssic"), default=packet)
    return arrival_time(packet["ftime"]) if "ftime" in packet else None
