"""Finding a board's serial port, and bringing the board to MicroPython's prompt."""

import errno
import time
from contextlib import suppress

import serial
from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.chips import Chip

_BRIDGE_VENDORS = (0x10C4, 0x1A86, 0x0403)  # of USB-serial chips: Silicon Labs, WCH and FTDI
_NATIVE_VENDORS = (0x303A, 0x2886)  # under which an ESP32-S3's own USB appears: Espressif and Seeed
_MICROPYTHON_PRODUCT = 0x4001  # on that port; the bootloader and Arduino's programs have other numbers
_INTERRUPT = b"\r\x03\x02"  # stop the program, and leave the raw REPL if an earlier attempt ended in it
_BOOT_S = 1.5  # an interrupt before then could stop MicroPython mounting its files
_PROMPT_TIMEOUT_S = 3.0
_FIRST_BOOT_TIMEOUT_S = 15.0
_REAPPEAR_TIMEOUT_S = 5.0


def find_port(chip: Chip | None = None) -> str:
    """The one port that can be a board with this chip, or with any."""
    vendors = _BRIDGE_VENDORS + (_NATIVE_VENDORS if chip is None or chip.has_usb else ())
    ports = sorted(port.device for port in comports() if port.vid in vendors)
    if len(ports) > 1:
        raise ChirpfixError(
            f"Several boards are plugged in: {', '.join(ports)}. Name one with --port (PORT= for make)."
        )
    if ports:
        return ports[0]
    if chip and any(port.vid in _NATIVE_VENDORS for port in comports()):
        raise ChirpfixError(
            f"The board that is plugged in has native USB, so it has no {chip.title}. "
            "Check --board (BOARD= for make)."
        )
    raise ChirpfixError(
        "No board found on USB. Plug it in with a cable that carries data, not only power, or name its "
        "port with --port (PORT= for make). An ESP32-S3 has no port while it sleeps: press its reset button."
    )


class Port:
    """A board's serial port. A chip's own USB port comes back under a new name when its firmware changes."""

    def __init__(self, name: str) -> None:
        self.name = name
        native = [port for port in comports() if port.device == name and port.vid in _NATIVE_VENDORS]
        self.is_native = bool(native)
        self._socket = _socket_of(native[0]) if native else None
        self._is_micropythons = any(port.pid == _MICROPYTHON_PRODUCT for port in native)

    def __str__(self) -> str:
        return self.name

    def open(self) -> serial.Serial:
        """esptool and mpremote report all of these faults alike, so we open the port first."""
        try:
            return serial.Serial(self.name, 115200, timeout=0.25, write_timeout=2, exclusive=True)
        except serial.SerialException as error:
            causes: dict[int | None, str] = {
                errno.ENOENT: "there is no such port. Check the cable; `mpremote devs` lists the ports",
                errno.EACCES: "permission denied. Run `sudo usermod -aG dialout $USER`, then log in again",
                errno.EBUSY: "another program is using it. Close any serial monitor",
            }
            causes[errno.EAGAIN] = causes[errno.EBUSY]
            raise ChirpfixError(f"Cannot open {self}: {causes.get(error.errno, error)}.") from None

    def lost(self) -> ChirpfixError:
        advice = "Press its reset button, check its cable," if self.is_native else "Check its cable"
        return ChirpfixError(
            f"Lost the board on {self}. {advice} and try again: its keys, counters and log are kept."
        )

    def can_be_opened(self) -> bool:
        try:
            self.open().close()
        except ChirpfixError:
            return False
        return True

    def follow(self) -> None:
        """Wait for a native port to be back in the same USB socket, and take its present name."""
        deadline = time.monotonic() + _REAPPEAR_TIMEOUT_S
        while self.is_native and time.monotonic() < deadline:
            for port in comports():
                if port.vid in _NATIVE_VENDORS and _socket_of(port) == self._socket:
                    self.name = port.device
                    if self.can_be_opened():  # it is listed a moment before it gets its permissions
                        return
            time.sleep(0.1)

    def answers(self, seconds: float = _PROMPT_TIMEOUT_S) -> bool:
        """Whether an interpreter gives its prompt. A port that is gone does not."""
        with suppress(ChirpfixError, OSError), self.open() as line:
            return _interrupt(line, seconds)
        return False

    def reach_prompt(self) -> bool:
        """Whether an interpreter answers. A silent board is reset first, since it may only be asleep."""
        with self.open() as line:
            try:
                if self.is_native:
                    return self._reach_native_prompt(line)
                if _interrupt(line, 0.5):
                    return True
                with suppress(OSError):  # a line without modem signals cannot reset the board
                    line.dtr, line.rts = False, True  # RTS alone pulls EN low
                    time.sleep(0.1)
                    line.rts = False
                time.sleep(_BOOT_S)
                return _interrupt(line, _PROMPT_TIMEOUT_S)
            except OSError:
                raise self.lost() from None

    def _reach_native_prompt(self, line: serial.Serial) -> bool:
        """This port has no reset line, and light sleep can leave it listed but dead."""
        with suppress(serial.SerialTimeoutException):  # a dead port may take no bytes either
            if _interrupt(line, _PROMPT_TIMEOUT_S):
                return True
        if self._is_micropythons:
            raise ChirpfixError(
                f"MicroPython on {self} does not answer, which happens after the board has slept. Press its "
                "reset button, and flash again within 30 seconds. If that fails, hold BOOT as you press it."
            )
        return False

    def await_first_prompt(self) -> bool:
        """Whether a MicroPython that has just been written answers, once it has made its file system."""
        time.sleep(_BOOT_S)
        deadline = time.monotonic() + _FIRST_BOOT_TIMEOUT_S
        while time.monotonic() < deadline:
            self.follow()
            if self.answers():
                return True
            time.sleep(0.1)
        return False


def _socket_of(port: ListPortInfo) -> str:
    """Such as "1-1.2". The part after the colon is the interface, which depends on the firmware."""
    return (port.location or "").partition(":")[0]


def _interrupt(line: serial.Serial, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        line.write(_INTERRUPT)
        if line.read_until(b">>> ").endswith(b">>> "):
            return True
    return False
