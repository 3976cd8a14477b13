"""Finding a board's serial port, and bringing the board to MicroPython's prompt."""

import errno
import time
from contextlib import suppress

import serial
from serial.tools.list_ports import comports

from chirpfix.core.errors import ChirpfixError

# The makers of the USB-serial chips on ESP32 boards: Silicon Labs, WCH and FTDI.
_BRIDGE_VENDORS = (0x10C4, 0x1A86, 0x0403)
_INTERRUPT = b"\r\x03\x02"  # stop the program, and leave the raw REPL if an earlier attempt ended in it
_BOOT_SECONDS = 1.5  # an interrupt before then could stop MicroPython mounting its files
_TIMEOUT_SECONDS = 3.0
_FIRST_BOOT_SECONDS = 15.0


def find_port() -> str:
    ports = sorted(port.device for port in comports() if port.vid in _BRIDGE_VENDORS)
    if not ports:
        raise ChirpfixError(
            "No board found on USB. Plug it in with a cable that carries data, not only power, "
            "or name its port with --port (PORT= for make)."
        )
    if len(ports) > 1:
        raise ChirpfixError(
            f"Several boards are plugged in: {', '.join(ports)}. Name one with --port (PORT= for make)."
        )
    return ports[0]


def cable_pulled(port: str) -> ChirpfixError:
    return ChirpfixError(
        f"Lost the board on {port}. Check its cable and try again: its keys, counters and log are kept."
    )


def open_port(port: str) -> serial.Serial:
    """esptool and mpremote report all of these faults alike, so we open the port first."""
    try:
        return serial.Serial(port, 115200, timeout=0.25, write_timeout=2, exclusive=True)
    except serial.SerialException as error:
        causes: dict[int | None, str] = {
            errno.ENOENT: "there is no such port. Check the cable; `mpremote devs` lists the ports",
            errno.EACCES: "permission denied. Run `sudo usermod -aG dialout $USER`, then log in again",
            errno.EBUSY: "another program is using it. Close any serial monitor",
        }
        causes[errno.EAGAIN] = causes[errno.EBUSY]
        raise ChirpfixError(f"Cannot open {port}: {causes.get(error.errno, error)}.") from None


def reach_prompt(port: str, just_reset: bool = False) -> bool:
    """Whether an interpreter answers. A silent board is reset first, since it may only be in deep sleep."""
    with open_port(port) as line:
        try:
            if not just_reset and _interrupt(line, 0.5):
                return True
            with suppress(OSError):  # a line without modem signals cannot reset the board
                line.dtr, line.rts = False, True  # RTS alone pulls EN low
                time.sleep(0.1)
                line.rts = False
            time.sleep(_BOOT_SECONDS)
            return _interrupt(line, _FIRST_BOOT_SECONDS if just_reset else _TIMEOUT_SECONDS)
        except OSError:
            raise cable_pulled(port) from None


def _interrupt(line: serial.Serial, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        line.write(_INTERRUPT)
        if line.read_until(b">>> ").endswith(b">>> "):
            return True
    return False
