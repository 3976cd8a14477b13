"""Turning button levels into presses. Polling every 20 ms is slower than a contact bounces."""

import time

from machine import Pin
from micropython import const

NEXT = 1  # a short press of the first button
ACT = 2  # a long press of it, or any press of another
WAKE = 3  # the press that lights a dark screen, and does nothing else

LONG_PRESS_MS = 600
_MAX_WAITING = const(8)


class Buttons:
    def __init__(self) -> None:
        self.presses: list[int] = []
        self._down_at = time.ticks_ms()
        self._is_down = self._is_handled = True  # one that is down at the start has woken the board

    def ignore_until_release(self) -> None:
        self._is_down = self._is_handled = True

    def poll(self, pins: "list[Pin]", lit: bool) -> None:
        first = not pins[0].value()
        down = first or (len(pins) > 1 and not all(pin.value() for pin in pins[1:]))
        press = 0
        if down and not self._is_down:
            self._down_at, self._is_handled = time.ticks_ms(), False
        if not self._is_handled:
            if not lit:
                press = WAKE
            elif not down:
                press = NEXT
            elif not first or time.ticks_diff(time.ticks_ms(), self._down_at) >= LONG_PRESS_MS:
                press = ACT
        self._is_down = down
        if press:
            self._is_handled = True
            if len(self.presses) < _MAX_WAITING:
                self.presses.append(press)
