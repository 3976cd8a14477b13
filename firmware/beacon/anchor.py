"""An anchor sends pings, with light sleep between them. It never joins a network, and saves nothing."""

import random
import time

from machine import WDT
from micropython import const

from chirpfix_core.lorawan.airtime import airtime_us
from chirpfix_core.lorawan.crypto import Key
from chirpfix_core.lorawan.mac import allowed_power_dbm
from chirpfix_core.pings import PAUSE_MS, PING_CHANNELS, PING_SF, PING_SYNC_WORD, encode_ping
from drivers.radio import Radio

from .boot.settings import Settings
from .hardware import Hardware
from .screen.canvas import Canvas
from .screen.layout import decimal, draw_footer, draw_lines, draw_title

_LIT_MS = const(30_000)  # it also stays awake for that long, so that flashing can reach it
_POLL_MS = const(50)


class Anchor:
    def __init__(
        self, settings: Settings, hardware: Hardware, canvas: Canvas, watchdog: WDT, radio: Radio
    ) -> None:
        self._settings = settings
        self._hardware = hardware
        self._canvas = canvas
        self._watchdog = watchdog
        self._radio = radio
        self._frame = encode_ping(Key(settings.ping_key), settings.anchor)
        self._hz, self._khz = PING_CHANNELS[settings.region.name]
        self._power_dbm = allowed_power_dbm(settings.region.max_eirp_dbm, settings.antenna_gain_db)
        self._lit_ms = self._pings = 0

    def run(self, attended: bool) -> None:
        self._lit_ms = _LIT_MS if attended else 0
        while True:
            self._watchdog.feed()
            if self._lit_ms:
                self._draw()
            self._pause(random.randrange(*PAUSE_MS))  # first, since it may have pinged just before a reset
            was_released = self._hardware.buttons[0].value()
            self._ping()
            if was_released and not self._hardware.buttons[0].value():  # too late to wake it
                self._lit_ms = _LIT_MS

    def _pause(self, ms: int) -> None:
        hardware = self._hardware
        until = time.ticks_add(time.ticks_ms(), ms)
        while ms > 0:
            if self._lit_ms:
                time.sleep_ms(min(ms, _POLL_MS))
                self._lit_ms = max(self._lit_ms - min(ms, _POLL_MS), 0)
                if not self._lit_ms:
                    self._canvas.off()
            elif hardware.light_sleep(ms):
                self._lit_ms = _LIT_MS
                self._draw()
            ms = time.ticks_diff(until, time.ticks_ms())

    def _ping(self) -> None:
        radio = self._radio
        radio.configure(self._hz, PING_SF, self._khz, False, PING_SYNC_WORD)
        try:
            radio.transmit(self._frame, self._power_dbm)
            time.sleep_ms(airtime_us(len(self._frame), PING_SF, self._khz) // 1000 + 1)
            radio.wait_until_sent()
            self._pings += 1
        finally:
            radio.sleep()

    def _draw(self) -> None:
        canvas, settings, battery = self._canvas, self._settings, self._hardware.battery_percent()
        canvas.clear()
        draw_title(canvas, settings.name, "" if battery is None else f"{battery}%")
        canvas.write_large(f"Anchor {settings.anchor}", 15)
        draw_lines(canvas, [f"{decimal(self._hz // 100_000, 1)} MHz, {self._power_dbm} dBm"], 35)
        draw_footer(canvas, f"Pings: {self._pings}")
        canvas.show()
