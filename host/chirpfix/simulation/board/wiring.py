"""The chips of a board, reached only through the pins that its description gives them."""

import errno
import math
from typing import Any

from chirpfix.simulation.board import ssd1306, tbeam
from chirpfix.simulation.board.radio import Radio
from chirpfix.simulation.board.sx1262 import Sx1262
from chirpfix.simulation.board.sx1276 import Sx1276

_TCXO_SETTLES_S = 0.002


class Wiring:
    """A pin that floats is taken to drift to whichever level does the most harm."""

    def __init__(self, description: dict[str, Any], power_chip: str) -> None:
        self._board = description
        self.chip: str = description.get("chip", "esp32")
        self.button_pins: list[int] = description["buttons"]
        self.radio_pins: dict[str, Any] = description["radio"]
        is_sx1262 = self.radio_pins.get("chip") == "sx1262"
        self.radio: Radio = Sx1262(self.radio_pins.get("tcxo_volts")) if is_sx1262 else Sx1276()
        self.display = ssd1306.Ssd1306()
        self.pmu = tbeam.PowerChip(power_chip) if "pmu" in description else None
        self.battery_mv = 3900
        self.divider_on_level = 0  # of its enable pin, which a resistor pulls the other way
        self.adc_is_calibrated = True  # in the chip's eFuses
        self.gps_position: tuple[float, float] | None = None
        self.driven: dict[int, int] = {}  # the level of each output
        for name in ("tcxo_enable", "rx_enable"):
            if name in self.radio_pins:
                self.drive(-math.inf, self.radio_pins[name], None)

    @property
    def gps_is_fed_through_its_uart(self) -> bool:
        return bool(self.pmu and not self.pmu.feeds_gps and self.driven.get(self._board["gps"]["tx"]))

    def drive(self, now_s: float, pin: int, level: int | None) -> None:
        """With a `level` of None, the pin floats."""
        radio, pins = self.radio, self.radio_pins
        was_high = self.driven.pop(pin, None) == 1
        if level is not None:
            self.driven[pin] = level
        if pin == pins["cs"] and level is None:
            radio.float_cs(now_s)
        elif pin == pins["reset"] and not (level and was_high):
            radio.reset(now_s)
        elif pin == pins.get("tcxo_enable") and not (level and was_high):
            radio.catch_up(now_s)
            radio.clock_from_s = now_s + _TCXO_SETTLES_S if level else math.inf
        elif pin == pins.get("rx_enable") and not (level and was_high):
            radio.catch_up(now_s)
            radio.antenna_from_s = now_s if level else math.inf
        elif (pin == self._board["display"].get("reset") and not level) or (
            pin == self._board.get("vext") and level != 0
        ):
            self.display.reset()

    def float_pins(self, now_s: float, held: int = 0) -> dict[int, int]:
        """Let go of the outputs that are not in the bit mask `held`, and return the levels that they had."""
        floating = {pin: level for pin, level in self.driven.items() if not held >> pin & 1}
        for pin in floating:
            self.drive(now_s, pin, None)
        return floating

    def lose_power(self, now_s: float) -> None:
        self.radio.reset(now_s)
        self.display.reset()
        if self.pmu:
            self.pmu.reset()

    def spi(self, now_s: float, pins: int, is_selected: bool, outgoing: bytes) -> bytes:
        radio = self.radio_pins
        wired_pins = radio["sck"] | radio["mosi"] << 8 | radio["miso"] << 16
        if is_selected and pins == wired_pins and self._radio_works():
            return self.radio.transfer(now_s, outgoing)
        return bytes(len(outgoing))

    def radio_busy_s(self, now_s: float) -> float:
        """For how much longer the radio's BUSY line is high, unless it is given a command."""
        return max(self.radio.busy_until_s - now_s, 0) if self._radio_works() else 0

    def i2c(self, pins_and_address: int, message: bytes, length: int) -> tuple[int, bytes]:
        def reaches(part: str, address: int) -> bool:
            pins = self._board[part]
            return bool(pins_and_address == pins["sda"] | pins["scl"] << 8 | address << 16)

        if self.pmu and reaches("pmu", tbeam.PMU_ADDRESS):
            return 0, self.pmu.transfer(message, length, self.battery_mv)
        if reaches("display", ssd1306.ADDRESS) and self._display_works():
            self.display.write(message)
            return 0, b""
        return -errno.ENODEV, b""

    def level(self, pin: int) -> int:
        """Of an input that is neither a button nor BUSY."""
        return 1 - self.divider_on_level if pin == self._board.get("battery", {}).get("enable") else 1

    def microvolts(self, pin: int, max_mv: int) -> int:
        if not self.adc_is_calibrated:
            return -errno.EINVAL
        battery = self._board.get("battery")
        if not battery or pin != battery["pin"]:
            return 0
        if "enable" in battery and self.driven.get(battery["enable"]) != self.divider_on_level:
            return 0
        return round(1000 * min(self.battery_mv / float(battery["divider"]), max_mv))

    def uart(self, rx: int, baud: int) -> bytes:
        gps = self._board.get("gps")
        if gps and (rx, baud) == (gps["rx"], gps["baud"]) and (not self.pmu or self.pmu.feeds_gps):
            return tbeam.nmea_sentences(self.gps_position)
        return b""

    def _radio_works(self) -> bool:
        powered = not self.pmu or self.pmu.feeds_radio
        return self.radio.connected and powered and self.driven.get(self.radio_pins["reset"]) != 0

    def _display_works(self) -> bool:
        vext, reset = self._board.get("vext"), self._board["display"].get("reset")
        powered = vext is None or self.driven.get(vext) == 0
        return self.display.connected and powered and (reset is None or self.driven.get(reset) == 1)
