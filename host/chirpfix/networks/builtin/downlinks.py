"""Which gateway sends a downlink, and in which receive window."""

import binascii
import itertools
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from chirpfix.networks.airtime import account, allowance_us
from chirpfix.networks.builtin.forwarders import GatewayLink
from chirpfix.networks.builtin.latency import MAX_WAIT_S
from chirpfix.networks.builtin.merging import MergedFrame, strength
from chirpfix.networks.builtin.semtech import COUNTER_WRAP, LEAD_US
from chirpfix.networks.clock import Clock
from chirpfix.networks.ledger import Ledger
from chirpfix_core.lorawan.airtime import airtime_us
from chirpfix_core.lorawan.frames import DATA_OVERHEAD_BYTES
from chirpfix_core.lorawan.regions import Region

log = logging.getLogger(__name__)

_TRAVEL_S = 0.05  # to a gateway on a fast link and back
_HISTORY_S = 5  # longer than any uplink that a gateway may have missed while transmitting


class _Slot(NamedTuple):
    gateway: GatewayLink
    counter_us: int
    start: float  # monotonic
    length_us: int
    account: str
    allowance_us: int
    packet: dict[str, Any]


class _Booking(NamedTuple):
    slot: _Slot
    end: float
    token: int
    others: Iterator[_Slot]  # what to try if the gateway refuses


class Scheduler:
    def __init__(
        self,
        region: Region,
        clock: Clock,
        drops: Counter[str],
        airtime: Ledger,
        transmit: Callable[[GatewayLink, int, dict[str, Any]], None],
    ) -> None:
        self._region, self._clock, self._drops = region, clock, drops
        self._airtime, self._transmit = airtime, transmit
        self._bookings: deque[_Booking] = deque()
        self._tokens = itertools.count()
        self._refusals: set[tuple[str, str]] = set()

    def send(
        self, merged: MergedFrame, frame: bytes, delay_s: int, rx2_rate: int, background: bool = False
    ) -> bool:
        """Book the first slot that is free, in time and within its gateway's duty cycle."""
        return self._book(
            self._slots(merged, frame, delay_s, rx2_rate, background), "downlink_too_long", background
        )

    def refused(self, gateway: GatewayLink, token: int, error: str) -> None:
        for booking in self._bookings:
            if booking.token == token and booking.slot.gateway is gateway:
                self._bookings.remove(booking)
                self._airtime.refund(booking.slot.account, booking.slot.length_us)
                if error in ("TX_FREQ", "TX_POWER") and (gateway.eui, error) not in self._refusals:
                    self._refusals.add((gateway.eui, error))
                    sent = booking.slot.packet
                    log.warning(
                        "gateway %s cannot send on %s MHz at %s dBm (%s): check its global_conf.json",
                        gateway.eui,
                        sent["freq"],
                        sent["powe"],
                        error,
                    )
                self._book(booking.others, "downlink_refused")
                return

    def transmitting(self, merged: MergedFrame, frame_bytes: int) -> list[str]:
        """The EUIs of the gateways that missed a frame of this length because they were transmitting."""
        self._prune(merged.arrived)
        if not self._bookings:
            return []
        sf, khz, _ = self._region.uplink_rates[merged.rate]
        end = merged.ended
        start = end - airtime_us(frame_bytes, sf, khz) / 1e6
        busy = {
            booking.slot.gateway
            for booking in self._bookings
            if booking.slot.start < end and start < booking.end
        }
        return [gateway.eui for gateway in busy if gateway not in merged.copies]

    def _slots(
        self, merged: MergedFrame, frame: bytes, delay_s: int, rx2_rate: int, background: bool
    ) -> Iterator[_Slot]:
        """The window that takes less airtime first, and in each the gateways from the strongest down."""
        region, windows = self._region, []
        rx1, rx2 = region.rx1(merged.frequency_hz, merged.rate), (region.rx2_hz, rx2_rate)
        for delay, (hz, rate) in (delay_s, rx1), (delay_s + 1, rx2):
            sf, khz, max_payload = region.downlink_rates[rate]
            if (band := region.band_of(hz)) and len(frame) <= max_payload + DATA_OVERHEAD_BYTES:
                windows.append((airtime_us(len(frame), sf, khz, crc=False), delay, hz, sf, khz, band))
        strongest = sorted(merged.copies.items(), key=lambda item: strength(item[1]), reverse=True)
        for length_us, delay, hz, sf, khz, band in sorted(windows):
            packet = {
                "freq": hz / 1e6,
                "rfch": 0,
                "powe": 14 if band.one_in >= 100 else 27,  # the limits in Europe and AS923; others allow more
                "modu": "LORA",
                "datr": f"SF{sf}BW{khz}",
                "codr": "4/5",
                "ipol": True,
                "ncrc": True,
                "size": len(frame),
                "data": binascii.b2a_base64(frame, newline=False).decode(),
            }
            allowed_us = allowance_us(band, background=background)
            for gateway, copy in strongest:
                counter_us = (copy.counter_us + delay * 1_000_000) % COUNTER_WRAP
                charged, start = account(gateway.eui, band), merged.ended + delay
                yield _Slot(gateway, counter_us, start, length_us, charged, allowed_us, packet)

    def _book(self, slots: Iterator[_Slot], failure: str, background: bool = False) -> bool:
        now = self._clock.monotonic()
        self._prune(now)
        obstacles = set()
        for slot in slots:
            if obstacle := self._obstacle(slot, now):
                obstacles.add(obstacle)
                continue
            token = next(self._tokens) & 0xFFFF
            self._bookings.append(_Booking(slot, slot.start + slot.length_us / 1e6, token, slots))
            self._airtime.spend(slot.account, slot.length_us)
            self._transmit(slot.gateway, token, slot.packet | {"tmst": slot.counter_us})
            return True
        if background and "downlink_duty_cycle" in obstacles:
            return False  # this is how background downlinks are paced, so nothing has been dropped
        # Of several obstacles, name the one that was nearest to success.
        ranked = ("downlink_gateway_busy", "downlink_duty_cycle", "downlink_too_late", "downlink_no_gateway")
        self._drops[next((kind for kind in ranked if kind in obstacles), failure)] += 1
        return False

    def _obstacle(self, slot: _Slot, now: float) -> str | None:
        if not slot.gateway.takes_downlinks(now):
            return "downlink_no_gateway"
        if slot.start - now < LEAD_US / 1e6 + _TRAVEL_S + slot.gateway.latency.typical_s:
            return "downlink_too_late"
        if self._airtime.spent(slot.account) + slot.length_us > slot.allowance_us:
            return "downlink_duty_cycle"
        for booking in self._bookings:
            other = booking.slot
            if other.gateway is not slot.gateway:
                continue
            # A forwarder of protocol version 1 has no queue: a new downlink replaces the one that waits.
            would_replace = slot.gateway.version == 1 and booking.end > now
            if would_replace or _starts_during(slot, other) or _starts_during(other, slot):
                return "downlink_gateway_busy"
        return None

    def _prune(self, now: float) -> None:
        while self._bookings and self._bookings[0].end < now - _HISTORY_S - MAX_WAIT_S:
            self._bookings.popleft()


def _starts_during(slot: _Slot, other: _Slot) -> bool:
    """Compared in the gateway's own time, which is exact. The forwarder rounds a length to milliseconds."""
    return (slot.counter_us - other.counter_us) % COUNTER_WRAP <= other.length_us + LEAD_US + 1000
