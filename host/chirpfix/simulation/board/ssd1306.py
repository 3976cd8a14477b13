"""An SSD1306 module of 128 by 64 pixels, driven by its I2C traffic."""

import numpy as np
from numpy.typing import NDArray

ADDRESS = 0x3C
_ARGUMENTS = {0x21: 2, 0x22: 2} | dict.fromkeys((0x20, 0x81, 0x8D, 0xA8, 0xD3, 0xD5, 0xD9, 0xDA, 0xDB), 1)


class Ssd1306:
    def __init__(self) -> None:
        self.connected = True
        self.reset()

    def reset(self) -> None:
        self._memory = bytearray(b"\x55" * 1024)  # whatever it woke up with
        self._settings = {0x20: b"\x02", 0x8D: b"\x10", 0x21: b"\x00\x7f", 0x22: b"\x00\x07"}
        self._on = self._inverted = self._columns_remapped = self._rows_remapped = False
        self._written = 0

    @property
    def is_lit(self) -> bool:
        return self._on and bool(self._settings[0x8D][0] & 0x04)

    def write(self, message: bytes) -> None:
        if message[0] == 0x40:
            self._store(message[1:])
        elif message[0] == 0x00:
            self._run_commands(message[1:])
        else:
            raise NotImplementedError("only whole messages of commands or of data are modelled")

    def pixels(self) -> NDArray[np.bool_]:
        """64 rows of 128, as the glass shows them."""
        pages = np.frombuffer(self._memory, np.uint8).reshape(8, 128)
        image = np.unpackbits(pages, axis=0, bitorder="little").astype(bool) ^ self._inverted
        # Modules have the glass upside down.
        image = image[:: 1 if self._rows_remapped else -1, :: 1 if self._columns_remapped else -1]
        return np.asarray(image & self.is_lit)

    def _run_commands(self, commands: bytes) -> None:
        while commands:
            command, count = commands[0], _ARGUMENTS.get(commands[0], 0)
            self._settings[command], commands = commands[1 : 1 + count], commands[1 + count :]
            if command in (0x21, 0x22):
                self._written = 0
            elif command in (0xAE, 0xAF):
                self._on = command == 0xAF
            elif command in (0xA6, 0xA7):
                self._inverted = command == 0xA7
            elif command in (0xA0, 0xA1):
                self._columns_remapped = command == 0xA1
            elif command in (0xC0, 0xC8):
                self._rows_remapped = command == 0xC8

    def _store(self, data: bytes) -> None:
        if self._settings[0x20] != b"\x00":
            return  # it was reset and not set up again, and would show only a strip of the picture
        (left, right), (top, bottom) = self._settings[0x21], self._settings[0x22]
        width, pages = right + 1 - left, bottom + 1 - top
        while data:
            page, column = divmod(self._written, width)
            run, data = data[: width - column], data[width - column :]
            start = 128 * (top + page % pages) + left + column
            self._memory[start : start + len(run)] = run
            self._written += len(run)
