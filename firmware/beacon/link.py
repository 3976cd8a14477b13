"""Carrying out what the MAC asks of the radio: one transmission and its receive windows."""

import gc
import time

from micropython import const

from chirpfix_core.lorawan.airtime import airtime_us, symbol_us
from chirpfix_core.lorawan.frames import MAX_FRAME_BYTES
from chirpfix_core.lorawan.mac import Mac, Transmission, Window
from drivers.radio import Radio

from .hardware import Hardware
from .store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from _mpy_shed.time_mp import _TicksMs as Ticks

_MARGIN_MS = const(35)  # either side of a window, for waking late and for noticing the end of TX late
_DRIFT_MS_PER_S = const(15)  # light sleep is timed by an RC oscillator
_HEADER_SYMBOLS = const(21)  # from a frame's start until the radio flags its header
_POLL_MS = const(25)


class Link:
    def __init__(self, hardware: Hardware, radio: Radio, mac: Mac, store: Store) -> None:
        self._hardware = hardware
        self._radio = radio
        self._mac = mac
        self._store = store
        self.wait: Callable[[int], None] = time.sleep_ms  # may attend to the user, but must not be late

    def exchange(self, transmission: Transmission) -> None:
        mac, store = self._mac, self._store
        session = mac.session
        store.before_transmission(transmission.airtime_ms)
        gc.collect()  # now, not as a window opens
        ended_at = self._transmit(transmission)
        window = mac.sent(store.now_ms())
        while window:
            heard = self._receive(window, ended_at)
            window = mac.closed(store.now_ms(), heard[0] if heard else None, heard[2] if heard else 0)
        # A bare echo is not worth a write: replayed after a power cut, it would match no request.
        downlink = mac.downlink
        lasting = downlink is not None and bool(downlink.commands or downlink.confirmed or mac.fair_use)
        store.save(lasting or mac.session is not session)

    def _transmit(self, transmission: Transmission) -> "Ticks":
        radio = self._radio
        radio.configure(transmission.frequency_hz, transmission.sf, 125, False)
        self._hardware.light_led(True)
        try:
            radio.transmit(transmission.frame, transmission.power_dbm)
            self.wait(transmission.airtime_ms)
            radio.wait_until_sent()
            return time.ticks_ms()
        finally:
            radio.sleep()
            self._hardware.light_led(False)

    def _receive(self, window: Window, ended_at: "Ticks") -> "tuple[bytes, int, int] | None":
        radio, sf, bandwidth_khz = self._radio, window.sf, window.bandwidth_khz
        margin_ms = _MARGIN_MS + _DRIFT_MS_PER_S * window.delay_s
        starts_at = time.ticks_add(ended_at, 1000 * window.delay_s)
        closes_at = time.ticks_add(
            starts_at, margin_ms + _HEADER_SYMBOLS * symbol_us(sf, bandwidth_khz) // 1000
        )
        longest_ms = airtime_us(MAX_FRAME_BYTES, sf, bandwidth_khz) // 1000
        radio.configure(window.frequency_hz, sf, bandwidth_khz, True)  # now: later it would use up the margin
        radio.sleep()
        self.wait(_until(starts_at) - margin_ms - radio.wake_ms)
        radio.listen()
        while _until(closes_at) > 0:
            self.wait(_until(closes_at))
        while radio.is_receiving() and _until(closes_at) > -longest_ms:
            self.wait(_POLL_MS)
        heard = radio.take()
        radio.sleep()
        return heard


def _until(ticks: "Ticks") -> int:
    return time.ticks_diff(ticks, time.ticks_ms())
