"""Resetting the concentrator through the kernel's GPIO character device (linux/gpio.h, version 2).

sysfs numbering changed in kernel 6.6, and gpioset's options with libgpiod 2. This interface is the same from
kernel 5.10 on, on every model of Pi.
"""

from __future__ import annotations

import errno
import fcntl
import os
import struct
import time
from pathlib import Path

from .system import SERVICE, Fault, GatewayConfig

CHIP_INFO = struct.Struct("32s32sI")  # name, label, lines
LINE_REQUEST = struct.Struct("I252x32sQ264xI24xi")  # offsets[0], consumer, config.flags, num_lines, fd
LINE_VALUES = struct.Struct("QQ")  # bits, mask
GET_CHIP_INFO = 0x8044B401
GET_LINE = 0xC250B407
SET_VALUES = 0xC010B40F
OUTPUT = 1 << 3
RESET_LINE_VARIABLE = "CHIRPFIX_RESET_LINE"  # the descriptor that the forwarder has inherited

# The header's chip is found by label: on a Pi 5 its number has changed between kernels.
_HEADER_LABELS = (b"pinctrl-rp1", b"pinctrl-bcm2711", b"pinctrl-bcm2835")
_STEP_SECONDS = 0.1


def header_chip(devices: Path) -> Path:
    for path in sorted(devices.glob("gpiochip*")):
        with path.open("rb", buffering=0) as chip:
            info = bytearray(CHIP_INFO.size)
            fcntl.ioctl(chip, GET_CHIP_INFO, info)
        if CHIP_INFO.unpack(info)[1].rstrip(b"\0") in _HEADER_LABELS:
            return path
    raise Fault(f"No GPIO chip in {devices} belongs to a Raspberry Pi's header.")


def request_lines(devices: Path, gateway: GatewayConfig) -> list[int]:
    """Power the board, and return the descriptors of its reset pin and of its enable pins.

    A pin is sure to keep its level only while its descriptor is open.
    """
    lines = [_request_line(devices, pin) for pin in (gateway.reset_pin, *gateway.enable_pins)]
    for line in lines[1:]:
        _set_level(line, 1)
    return lines


def pulse(line: int) -> None:
    for level in (0, 1, 0):
        _set_level(line, level)


def pulse_inherited() -> None:
    """For the forwarders' reset script. They hold the pin, so it cannot be requested a second time."""
    if RESET_LINE_VARIABLE not in os.environ:
        raise Fault(f"Only the forwarder can do this. Use `sudo systemctl restart {SERVICE}`.")
    pulse(int(os.environ[RESET_LINE_VARIABLE]))


def _request_line(devices: Path, pin: int) -> int:
    request = bytearray(LINE_REQUEST.pack(pin, b"chirpfix-gateway", OUTPUT, 1, 0))
    with header_chip(devices).open("rb", buffering=0) as chip:
        try:
            fcntl.ioctl(chip, GET_LINE, request)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            raise Fault(f"GPIO {pin} is held by another program or by SPI.") from None
    line: int = LINE_REQUEST.unpack(request)[-1]
    return line


def _set_level(line: int, level: int) -> None:
    fcntl.ioctl(line, SET_VALUES, LINE_VALUES.pack(level, 1))
    time.sleep(_STEP_SECONDS)
