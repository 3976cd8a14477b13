"""Powering up the board's parts and finding their chips."""

import time

from machine import I2C, SPI, Pin

from chirpfix_core.settings import BOARD_FILE
from drivers.ssd1306 import Ssd1306
from drivers.sx1276 import RadioError, Sx1276

from .fault import Fault
from .hardware import Hardware
from .settings import Settings, read_json


def open_board() -> Hardware:
    board = read_json(BOARD_FILE)
    if "vext" in board:
        Pin(board["vext"], Pin.OUT, value=0)
        time.sleep_ms(20)
    return Hardware(board)


def open_display(hardware: Hardware) -> "Ssd1306 | None":
    wiring = hardware.board["display"]
    if "reset" in wiring:
        reset = Pin(wiring["reset"], Pin.OUT, value=0)
        time.sleep_ms(1)
        reset.value(1)
        time.sleep_ms(1)
    try:
        return Ssd1306(_bus(hardware, "display"))
    except OSError:
        return None


def open_radio(hardware: Hardware, settings: Settings) -> Sx1276:
    if "pmu" in hardware.board:
        from drivers.axp import Axp

        try:
            hardware.pmu = Axp(_bus(hardware, "pmu"))
        except OSError:
            raise Fault("No power chip", "Check that BOARD names this board, and flash again.") from None
        hardware.close_gps()
        time.sleep_ms(20)
    pins = hardware.board["radio"]
    spi = SPI(1, baudrate=4_000_000, sck=Pin(pins["sck"]), mosi=Pin(pins["mosi"]), miso=Pin(pins["miso"]))
    cs, reset = Pin(pins["cs"], Pin.OUT, value=1), Pin(pins["reset"], Pin.OUT, value=1)
    try:
        return Sx1276(spi, cs, reset, settings.region.join_channels(settings.sub_band)[0])
    except RadioError:
        raise Fault("No radio", "Check BOARD and the wiring. The chip must be an SX1276 or RFM95W.") from None


def _bus(hardware: Hardware, part: str) -> I2C:
    """The ESP32's port has one object for each of its two buses, so parts on the same pins share one."""
    wiring = hardware.board[part]
    unit = 0 if wiring["sda"] == hardware.board["display"]["sda"] else 1
    return I2C(unit, sda=Pin(wiring["sda"]), scl=Pin(wiring["scl"]), freq=400_000)
