"""The SSD1306, a 128 by 64 OLED on I2C. Every call raises OSError if it does not answer."""

from machine import I2C

WIDTH = 128
HEIGHT = 64
FRAME_PREFIX = b"\x40"  # says that the rest of an I2C message is pixels

_ADDRESSES = (0x3C, 0x3D)  # chosen by a solder bridge
_SET_UP = (
    b"\xae"  # off
    b"\x20\x00"  # horizontal addressing
    b"\x40\xa1\xc8"  # start at line 0, mirrored both ways as the modules are built
    b"\xa8\x3f\xd3\x00\xda\x12"  # 64 rows, no offset, alternating row pins
    b"\xd5\x80\xd9\xf1\xdb\x30\x81\xcf"  # clock, precharge, VCOMH, contrast
    b"\xa4\xa6"  # show the memory, not inverted
)
_WHOLE_SCREEN = b"\x21\x00\x7f\x22\x00\x07"
_ON = b"\x8d\x14\xaf"  # with the charge pump
_OFF = b"\xae\x8d\x10"


class Ssd1306:
    def __init__(self, i2c: I2C) -> None:
        self._i2c = i2c
        self._address = _ADDRESSES[0]
        try:
            self._command(_SET_UP)
        except OSError:
            self._address = _ADDRESSES[1]
            self._command(_SET_UP)

    def show(self, frame: bytearray) -> None:
        """Light the screen, which takes 23 ms at 400 kHz. `frame` is FRAME_PREFIX and MONO_VLSB pixels.

        They are one buffer because MicroPython would join two in a new kilobyte of heap for every frame.
        """
        self._command(_WHOLE_SCREEN)
        self._i2c.writeto(self._address, frame)
        self._command(_ON)

    def off(self) -> None:
        self._command(_OFF)

    def _command(self, commands: bytes) -> None:
        self._i2c.writeto(self._address, b"\x00" + commands)
