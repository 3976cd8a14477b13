"""Gateways that speak Semtech UDP to a real server, and refuse what Semtech's forwarder v4.0.1 refuses."""

import asyncio
import base64
import itertools
import random
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from chirpfix.networks.builtin import semtech
from chirpfix.networks.builtin.latency import MAX_WAIT_S
from chirpfix.networks.builtin.merging import MERGE_S, TIMER_STEP_S
from chirpfix.networks.clock import Clock, VirtualClock
from chirpfix.provision.gateway.channel_plans import PLANS
from chirpfix.simulation.board import Packet
from chirpfix_core.lorawan.airtime import airtime_us

STOCK_POWERS_DBM = (-6, -3, 0, 3, 6, 10, 11, 12, 13, 14, 16, 20, 23, 25, 26, 27)
SX1301_LEAD_US = 32_500
_QUEUE_LENGTH = 32
_MAX_ADVANCE_US = 512_000_000
_DATAGRAM_BYTES = 999
_KEEP_ALIVE_S = 10


@dataclass(frozen=True)
class Transmission:
    """A downlink on the air. Its times are those of the clock's `now`."""

    gateway: str
    start: float
    end: float
    frequency_hz: int
    sf: int
    bandwidth_khz: int
    power_dbm: int
    inverted_iq: bool
    crc: bool
    frame: bytes

    @property
    def packet(self) -> Packet:
        """What to offer to a simulated board."""
        return Packet(
            self.frame, self.start, self.frequency_hz, self.sf, self.bandwidth_khz, self.inverted_iq, self.crc
        )


class SimulatedGateway:
    """Nothing runs in the background: `pull` keeps the way open for downlinks, and `poll` takes them."""

    def __init__(
        self, eui: str, server: tuple[str, int], region: str, clock: Clock, counter_us: int | None = None
    ) -> None:
        """`counter_us` is where its 32-bit microsecond counter stands now."""
        self.eui = eui
        self.powers_dbm: tuple[int, ...] = STOCK_POWERS_DBM
        self.lead_us = SX1301_LEAD_US
        self.latency_s = 0.0  # of its link, each way. `SimulatedGateways.exchange` delays its uplinks by this
        self.version = semtech.VERSION
        self.success_ack = b""  # the body of a TX_ACK that reports no error
        self.refusals: list[str] = []
        self._eui, self._plan, self._clock = bytes.fromhex(eui), PLANS[region], clock
        if counter_us is None:
            counter_us = random.Random(eui).randrange(semtech.COUNTER_WRAP)
        self._offset_us = counter_us - round(clock.now() * 1e6)
        self._tokens = itertools.count()
        self._awaited = b""
        self._queue: list[Transmission] = []
        self._accepted: list[Transmission] = []
        self._up, self._down = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        for link in self._up, self._down:
            link.connect(server)
            link.setblocking(False)

    def hear(
        self, frame: bytes, frequency_hz: int, sf: int, rssi: float, snr: float, ended: float | None = None
    ) -> bool:
        """Forward a 125 kHz frame that ends now or has `ended`, unless we were sending or tuned elsewhere."""
        end = self._clock.now() if ended is None else ended
        frequency_hz = round(frequency_hz, -2)  # a radio's synthesiser is a few Hz off
        start = end - airtime_us(len(frame), sf) / 1e6
        transmitting = any(sent.start < end and start < sent.end for sent in self._queue)
        if transmitting or frequency_hz not in self._plan.channels_hz:
            return False
        packet = {
            "tmst": self._counter_us(end),
            "chan": self._plan.channels_hz.index(frequency_hz),
            "rfch": self._plan.tuning(frequency_hz)["radio"],
            "freq": frequency_hz / 1e6,
            "stat": 1,
            "modu": "LORA",
            "datr": f"SF{sf}BW125",
            "codr": "4/5",
            "lsnr": round(float(snr), 1),
            "rssi": round(rssi),
            "size": len(frame),
            "data": base64.b64encode(frame).decode(),
        }
        self.push(orjson.dumps({"rxpk": [packet]}))
        return True

    def push(self, body: bytes) -> None:
        """Send PUSH_DATA with any body."""
        self._send(self._up, self._token(), semtech.PUSH_DATA, body)

    def pull(self) -> None:
        """Send PULL_DATA, as the forwarder does every ten seconds."""
        self._awaited = self._token()
        self._send(self._down, self._awaited, semtech.PULL_DATA)

    def poll(self) -> list[Transmission]:
        """The downlinks accepted since the last call. Each is judged by the time at which it is read."""
        self._read()
        accepted, self._accepted = self._accepted, []
        return accepted

    async def settle(self) -> None:
        """Wait until the server has read all that we sent, and we all that it sent. Loopback keeps order."""
        async with asyncio.timeout(30):
            while True:
                refusals = len(self.refusals)
                self.pull()
                for tries in range(500):
                    await asyncio.sleep(0 if tries < 5 else 0.001)
                    self._read()
                    if not self._awaited:
                        break
                if not self._awaited and refusals == len(self.refusals):
                    return

    def close(self) -> None:
        self._up.close()
        self._down.close()

    def _read(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            while True:
                self._up.recv(4)
        with suppress(BlockingIOError, ConnectionError):
            while True:
                datagram = self._down.recv(_DATAGRAM_BYTES)
                header, token = datagram[0:4:3], datagram[1:3]
                if header == bytes((self.version, semtech.PULL_ACK)) and token == self._awaited:
                    self._awaited = b""
                elif header == bytes((self.version, semtech.PULL_RESP)):
                    self._take(token, datagram[4:])

    def _take(self, token: bytes, body: bytes) -> None:
        try:
            error = self._enqueue(orjson.loads(body)["txpk"])
        except (KeyError, TypeError, ValueError):
            self.refusals.append("malformed")  # the forwarder only logs these
            return
        if error:
            self.refusals.append(error)
        if self.version > 1:
            ack = orjson.dumps({"txpk_ack": {"error": error}}) if error else self.success_ack
            self._send(self._down, token, semtech.TX_ACK, ack)

    def _enqueue(self, packet: dict[str, Any]) -> str | None:
        """The checks of lora_pkt_fwd.c and jitqueue.c, in their order. Only class A is simulated."""
        rate = re.fullmatch(r"SF([789]|1[012])BW(125|250|500)", packet["datr"])
        frame = base64.b64decode(packet["data"] + "==")
        fixed = (packet["modu"], packet["codr"], packet["rfch"], packet["size"])
        if not rate or fixed != ("LORA", "4/5", 0, len(frame)):
            raise ValueError
        now = self._clock.now() + self.latency_s
        hz, power = round(packet["freq"] * 1e6), packet.get("powe", 0)
        sf, khz, crc = int(rate[1]), int(rate[2]), not packet.get("ncrc")
        ahead_us = (packet["tmst"] - self._counter_us(now)) % semtech.COUNTER_WRAP
        start = now + ahead_us / 1e6
        end = start + airtime_us(len(frame), sf, khz, crc) / 1e6
        self._queue = [sent for sent in self._queue if sent.end > now - 10]
        waiting, gap = [sent for sent in self._queue if sent.start > now], self.lead_us / 1e6
        if power not in self.powers_dbm:
            return "TX_POWER"
        if not self._plan.transmit_hz[0] <= hz <= self._plan.transmit_hz[1]:
            return "TX_FREQ"
        if len(waiting) >= _QUEUE_LENGTH:
            return "COLLISION_PACKET"
        if ahead_us <= self.lead_us:
            return "TOO_LATE"
        if ahead_us > _MAX_ADVANCE_US:
            return "TOO_EARLY"  # what a time in the past looks like, too
        if any(start <= sent.end + gap and sent.start <= end + gap for sent in waiting):
            return "COLLISION_PACKET"
        sent = Transmission(self.eui, start, end, hz, sf, khz, power, bool(packet.get("ipol")), crc, frame)
        self._queue.append(sent)
        self._accepted.append(sent)
        return None

    def _counter_us(self, time: float) -> int:
        return (round(time * 1e6) + self._offset_us) % semtech.COUNTER_WRAP

    def _token(self) -> bytes:
        return (next(self._tokens) & 0xFFFF).to_bytes(2)

    def _send(self, link: socket.socket, token: bytes, kind: int, body: bytes = b"") -> None:
        datagram = b"%c%b%c%b%b" % (self.version, token, kind, self._eui, body)
        for _ in range(2):  # the first try may only report that an earlier datagram found no server
            with suppress(ConnectionError):
                link.send(datagram)
                return


class SimulatedGateways(dict[str, SimulatedGateway]):
    """A site's gateways by name, on the virtual clock and the event loop of a built-in server."""

    def __init__(
        self, euis: Mapping[str, str], server: tuple[str, int], region: str, clock: VirtualClock
    ) -> None:
        super().__init__({name: SimulatedGateway(eui, server, region, clock) for name, eui in euis.items()})
        self._clock = clock
        self._keep_alive_at = clock.now()

    async def exchange(
        self, frame: bytes, frequency_hz: int, sf: int, heard: Iterable[tuple[str, float, float]]
    ) -> list[Transmission]:
        """Carry an uplink that ends now, heard as (gateway name, RSSI, SNR), and return its downlinks.

        The clock moves on by the time that the server waits for copies.
        """
        clock, ended = self._clock, self._clock.now()
        by_latency: dict[float, list[tuple[str, float, float]]] = {0.0: []}
        for name, rssi, snr in heard:
            by_latency.setdefault(self[name].latency_s, []).append((name, rssi, snr))
        for latency_s, copies in sorted(by_latency.items()):
            await self._run_timers(ended + latency_s)
            clock.advance(max(ended + latency_s - clock.now(), 0))
            for name, rssi, snr in copies:
                self[name].hear(frame, frequency_hz, sf, rssi, snr, ended)
            await self.settle()
        await self._run_timers(ended + MAX_WAIT_S + MERGE_S)
        return [sent for gateway in self.values() for sent in gateway.poll()]

    async def _run_timers(self, until: float) -> None:
        """Step through the server's timers, so that gateways take each downlink when it is sent."""
        while self._clock.next_due <= until:
            self._clock.advance(self._clock.next_due - self._clock.now() + TIMER_STEP_S)
            await self.settle()

    async def carry(self, uplink: Packet, heard: Iterable[tuple[str, float, float]]) -> list[Transmission]:
        """Exchange what a simulated board has begun to send, once it has ended."""
        await self.idle_until(uplink.end_s)
        return await self.exchange(uplink.frame, uplink.frequency_hz, uplink.sf, heard)

    async def idle_until(self, time: float) -> None:
        """Move the clock on, with the keep-alives without which the gateways would count as down."""
        while self._keep_alive_at < time:
            self._clock.advance(max(self._keep_alive_at - self._clock.now(), 0))
            await self.settle()
        self._clock.advance(max(time - self._clock.now(), 0))

    async def settle(self) -> None:
        """A downlink that one gateway refuses may go to another, so go round until none does."""
        self._keep_alive_at = self._clock.now() + _KEEP_ALIVE_S
        refusals = None
        while refusals != (refusals := sum(len(gateway.refusals) for gateway in self.values())):
            await asyncio.gather(*(gateway.settle() for gateway in self.values()))

    def close(self) -> None:
        for gateway in self.values():
            gateway.close()
