"""Measuring the battery through a voltage divider, and turning its voltage into a percentage."""

import time

from machine import ADC, Pin
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DISCHARGE = ((3300, 0), (3600, 10), (3700, 35), (3800, 55), (3950, 75), (4150, 100))  # a LiPo's mV and %
_NO_BATTERY_MV = const(2500)
_FULL_MV = const(4200)
_LOW_RANGE_MV = const(1050)  # what the ADC can measure with 2.5 dB of attenuation


class Divider:
    def __init__(self, wiring: "dict[str, Any]") -> None:
        self._pin = wiring["pin"]
        self._ratio = wiring["divider"]
        self._switch = Pin(wiring["enable"], Pin.IN) if "enable" in wiring else None
        # Editions of one board differ in the level that connects the divider. A resistor holds the other.
        self._on_level = not self._switch.value() if self._switch else False

    def battery_mv(self) -> int:
        """0 if it cannot be measured."""
        attenuation = ADC.ATTN_2_5DB if _FULL_MV / self._ratio < _LOW_RANGE_MV else ADC.ATTN_11DB
        if self._switch:
            self._switch.init(Pin.OUT, value=self._on_level)
            time.sleep_ms(10)
        try:
            return int(ADC(Pin(self._pin), atten=attenuation).read_uv() * self._ratio / 1000)
        except OSError:
            return 0  # this chip has no calibration in its eFuses
        finally:
            if self._switch:
                self._switch.init(Pin.IN)


def percent_of(battery_mv: int) -> "int | None":
    """None without a battery."""
    if battery_mv < _NO_BATTERY_MV:
        return None
    for (low_mv, low), (high_mv, high) in zip(_DISCHARGE, _DISCHARGE[1:]):  # noqa: RUF007
        if battery_mv < high_mv:
            return max(low + (battery_mv - low_mv) * (high - low) // (high_mv - low_mv), 0)
    return 100
