"""Powering up the board's parts and finding their chips."""

import time

from machine import I2C, SPI, Pin

from chirpfix_core.settings import BOARD_FILE
from drivers.radio import Radio, RadioBus, RadioError
from drivers.ssd1306 import Ssd1306

from ..documents import read_json
from ..fault import Fault
from ..hardware import Hardware

_ANY_FREQUENCY_HZ = 868_100_000
_RADIO_START_TIMEOUT_MS = 1000  # as long as other drivers give an SX1262


def open_board() -> Hardware:
    hardware = Hardware(read_json(BOARD_FILE))
    if "vext" in hardware.board:
        hardware.output(hardware.board["vext"], 0)
        time.sleep_ms(20)
    return hardware


def open_display(hardware: Hardware) -> "Ssd1306 | None":
    wiring = hardware.board["display"]
    if "reset" in wiring:
        reset = hardware.output(wiring["reset"], 0)
        time.sleep_ms(1)
        reset.value(1)
        time.sleep_ms(1)
    try:
        return Ssd1306(_bus(hardware, "display"))
    except OSError:
        return None


def open_radio(hardware: Hardware, frequency_hz: int) -> Radio:
    """Reset the radio, calibrate it for the band of `frequency_hz`, and leave it asleep."""
    if "pmu" in hardware.board:
        _open_power_chip(hardware)
    pins = hardware.board["radio"]
    spi = SPI(1, baudrate=4_000_000, sck=Pin(pins["sck"]), mosi=Pin(pins["mosi"]), miso=Pin(pins["miso"]))
    bus = RadioBus(spi, hardware.output(pins["cs"], 1), hardware.output(pins["reset"], 1))
    expected, found = pins.get("chip", "sx1276"), _find_radio(bus, pins.get("busy"))
    if found and found != expected:
        raise Fault(
            "Wrong radio", f"This board has an {found.upper()}, not an {expected.upper()}. Check BOARD."
        )
    try:
        if not found:
            raise RadioError
        hardware.radio = _make_driver(hardware, found, bus, frequency_hz)
    except RadioError:
        raise Fault("No radio", f"Check BOARD and the wiring. No {expected.upper()} answers.") from None
    return hardware.radio


def power_down(hardware: Hardware) -> None:
    """After a fault, switch off what draws current. The radio may be in any state, so it is reset."""
    try:
        open_radio(hardware, _ANY_FREQUENCY_HZ)
    except Fault:
        pass  # that may be the very fault
    hardware.light_led(False)
    try:
        hardware.close_gps()
    except OSError:
        pass  # the power chip has stopped answering


def _find_radio(bus: RadioBus, busy_pin: "int | None") -> "str | None":
    """A radio may be slow to start, or miss a reset while its supply is still rising."""
    busy = None if busy_pin is None else Pin(busy_pin, Pin.IN)
    deadline = time.ticks_add(time.ticks_ms(), _RADIO_START_TIMEOUT_MS)

    def has_time() -> bool:
        return time.ticks_diff(deadline, time.ticks_ms()) > 0

    while True:
        bus.reset()
        while busy and busy.value() and has_time():
            time.sleep_ms(1)
        found = bus.identify()
        if found or not has_time():
            return found


def _make_driver(hardware: Hardware, chip: str, bus: RadioBus, frequency_hz: int) -> Radio:
    pins = hardware.board["radio"]

    def optional_output(name: str) -> "Pin | None":
        return hardware.output(pins[name], 0) if name in pins else None

    if chip == "sx1262":
        from drivers.sx1262 import Sx1262

        tcxo_mv = round(1000 * pins.get("tcxo_volts", 0))
        return Sx1262(bus, frequency_hz, Pin(pins["busy"], Pin.IN), tcxo_mv, optional_output("rx_enable"))
    from drivers.sx1276 import Sx1276

    return Sx1276(bus, frequency_hz, optional_output("tcxo_enable"))


def _open_power_chip(hardware: Hardware) -> None:
    from drivers.axp import Axp

    try:
        hardware.pmu = Axp(_bus(hardware, "pmu"))
    except OSError:
        raise Fault("No power chip", "Check that BOARD names this board, and flash again.") from None
    hardware.close_gps()
    time.sleep_ms(20)


def _bus(hardware: Hardware, part: str) -> I2C:
    """The ESP32's port has one object for each of its two buses, so parts on the same pins share one."""
    wiring = hardware.board[part]
    unit = 0 if wiring["sda"] == hardware.board["display"]["sda"] else 1
    return I2C(unit, sda=Pin(wiring["sda"]), scl=Pin(wiring["scl"]), freq=400_000)
