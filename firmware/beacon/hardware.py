"""The board's pins, LED, battery, GPS and sleep, wired as board.json says."""

import esp32
import machine
from machine import UART, Pin
from micropython import const

from .battery import Divider, percent_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from drivers.axp import Axp
    from drivers.gps import Gps
    from drivers.radio import Radio

_FIRST_WITHOUT_PULL_UP = const(34)  # on the original ESP32, where asking for one logs an error
# In a shorter gap, starting up again costs more than deep sleep saves. The S3's light sleep draws less.
_MIN_DEEP_SLEEP_MS = {"esp32": 150_000, "esp32s3": 480_000}
_DIG_ISO_REGISTER = {"esp32": 0x3FF48088, "esp32s3": 0x60008094}  # RTC_CNTL_DIG_ISO_REG
_AUTOHOLD = const(1 << 11)
_FORCE_UNHOLD = const(1 << 14)
_S3_FIRST_PAD_REGISTER = 0x60008484  # RTC_IO_TOUCH_PAD0_REG; those of GPIO 1 to 21 follow it
_PAD_PULL_UP = const(1 << 27)
_PAD_PULL_DOWN = const(1 << 28)


class Hardware:
    def __init__(self, board: "dict[str, Any]") -> None:
        self.board = board
        self._chip = board.get("chip", "esp32")
        self.min_deep_sleep_ms = _MIN_DEEP_SLEEP_MS[self._chip]
        self.pmu: Axp | None = None
        self.radio: Radio | None = None
        self.buttons = self._button_pins()
        self._outputs: dict[int, Pin] = {}
        self._gps_uart: UART | None = None
        self._divider = Divider(board["battery"]) if "battery" in board else None
        self._led = Pin(board["led"]["pin"], Pin.OUT) if "led" in board else None
        self.light_led(False)

    def output(self, number: int, level: int) -> Pin:
        """An output that keeps its level while the processor sleeps."""
        # A hold outlasts the deep sleep that it was for.
        pin = Pin(number, Pin.OUT, value=level, hold=False)  # type: ignore[call-arg]
        self._outputs[number] = pin
        return pin

    def open_gps(self) -> "Gps":
        from drivers.gps import Gps

        if self.pmu:
            self.pmu.power_gps(True)
        wiring = self.board["gps"]
        self._gps_uart = UART(1, baudrate=wiring["baud"], rx=wiring["rx"], tx=wiring["tx"], rxbuf=1024)
        return Gps(self._gps_uart)

    def close_gps(self) -> None:
        if self._gps_uart:
            self._gps_uart.deinit()
            self._gps_uart = None
        if "gps" in self.board:
            Pin(self.board["gps"]["tx"], Pin.IN)  # it idles high, and would feed the unpowered receiver
        if self.pmu:
            self.pmu.power_gps(False)

    def battery_percent(self) -> "int | None":
        gauge = self.pmu or self._divider
        return percent_of(gauge.battery_mv()) if gauge else None

    def light_led(self, on: bool) -> None:
        if self._led:
            self._led.value(on != self.board["led"].get("active_low", False))

    def light_sleep(self, ms: int) -> bool:
        """Sleep, and return whether the first button ended the sleep."""
        self._wake_on_button()
        self._hold_outputs(True)  # the S3 lets its pins float even in light sleep
        machine.lightsleep(max(ms, 1))  # 0 would mean for ever
        self._hold_outputs(False)
        self.buttons = self._button_pins()  # waking leaves the pin with the RTC
        return bool(machine.wake_reason() == machine.EXT0_WAKE)

    def deep_sleep(self, ms: int) -> None:
        """Never returns: the board starts afresh. The radio's pins are held, so that it stays asleep."""
        for number in (self.board.get("vext"), self.board["display"].get("reset")):
            if number in self._outputs:
                self._outputs.pop(number).init(Pin.IN)  # the screen loses its power
        self._wake_on_button()
        self._hold_outputs(True)
        # Pins that do not belong to the RTC need this too. It is what esp32.gpio_deep_sleep_hold does, which
        # some of MicroPython's images lack.
        register = _DIG_ISO_REGISTER[self._chip]
        machine.mem32[register] = machine.mem32[register] & ~_FORCE_UNHOLD | _AUTOHOLD
        machine.deepsleep(max(ms, 1))

    def _hold_outputs(self, hold: bool) -> None:
        for pin in self._outputs.values():
            pin.init(hold=hold)  # type: ignore[call-arg]

    def _wake_on_button(self) -> None:
        button = self.buttons[0]
        try:  # a button that something presses on must not keep the board awake
            esp32.wake_on_ext0(button if button.value() else None, esp32.WAKEUP_ALL_LOW)
        except ValueError:
            return  # only the RTC's pins can wake it
        if self._chip == "esp32s3":
            # In sleep the pad has the RTC's own pulls, which Pin does not set. Some pull down by default.
            register = _S3_FIRST_PAD_REGISTER + 4 * self.board["buttons"][0]
            machine.mem32[register] = machine.mem32[register] & ~_PAD_PULL_DOWN | _PAD_PULL_UP

    def _button_pins(self) -> "list[Pin]":
        pins = []
        for number in self.board["buttons"]:
            has_pull_up = self._chip != "esp32" or number < _FIRST_WITHOUT_PULL_UP
            pins.append(Pin(number, Pin.IN, Pin.PULL_UP if has_pull_up else -1))
        return pins
