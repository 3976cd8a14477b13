"""A GPS receiver that speaks NMEA 0183. Only its GGA sentences are read."""

import time

from machine import UART
from micropython import const

from chirpfix_core.payloads import GpsFix

_FRESH_MS = const(2500)
_MAX_SENTENCE = const(100)


class Gps:
    def __init__(self, uart: UART) -> None:
        self._uart = uart
        self._unfinished = b""
        self._fix: GpsFix | None = None
        self._fixed_at = time.ticks_ms()

    def poll(self) -> "GpsFix | None":
        """The present position. Call it often: a sentence is taken to be as new as its reading."""
        if self._uart.any():
            lines = (self._unfinished + (self._uart.read() or b"")).split(b"\n")
            self._unfinished = lines.pop()[-_MAX_SENTENCE:]
            for line in lines:
                if line[3:7] == b"GGA,":
                    self._fix, self._fixed_at = parse_gga(line.strip()), time.ticks_ms()
        if self._fix and time.ticks_diff(time.ticks_ms(), self._fixed_at) > _FRESH_MS:
            self._fix = None
        return self._fix


def parse_gga(sentence: bytes) -> "GpsFix | None":
    """None if it is damaged, or its position is not measured (none yet, or dead reckoning)."""
    checksum = 0
    for byte in sentence[1:-3]:
        checksum ^= byte
    try:
        fields = sentence.decode().split(",")
        if int(sentence[-2:].decode(), 16) != checksum or not 1 <= int(fields[6]) <= 5:
            return None
        latitude, longitude = _microdegrees(fields[2], fields[3]), _microdegrees(fields[4], fields[5])
        return GpsFix(latitude, longitude, int(float(fields[8]) * 10 + 0.5), int(fields[7]))
    except (ValueError, IndexError):
        return None


def _microdegrees(text: str, hemisphere: str) -> int:
    """From dddmm.mmmmm, without floats."""
    whole, fraction = text.split(".")
    degrees, minutes = divmod(int(whole), 100)
    value = degrees * 1_000_000 + (minutes * 1_000_000 + int((fraction + "000000")[:6]) + 30) // 60
    return -value if hemisphere in ("S", "W") else value
