"""A model's lookup table, ready to locate fingerprints."""

import struct
from array import array

from . import kernel, layout
from .fingerprint import MAX_GATEWAY_NUMBER, NO_SNR, Fingerprint

LOCATED = kernel.LOCATED
UNKNOWN = kernel.UNKNOWN
UNHEARD = kernel.UNHEARD


class Fix:
    """`place` is the site's number or 0, `confidence` per mille, the rest grid steps; x is -1 for none."""

    def __init__(self, words: "array[int]") -> None:
        self.status = words[kernel.STATUS]
        self.place = words[kernel.PLACE]
        self.confidence = words[kernel.CONFIDENCE]
        self.x, self.y = _point(words[kernel.X], words[kernel.Y])
        self.radius = words[kernel.RADIUS]


class Lookup:
    """Raises ValueError for a table that it cannot run. One thread at a time may use it."""

    def __init__(self, table: "bytes | bytearray") -> None:
        self.table = table
        self.work = layout.make_work(table)
        frame = struct.unpack_from(layout.FRAME, table)
        flags: int = frame[2]
        self.geographic = bool(flags & layout.GEOGRAPHIC)
        self.listen = bool(flags & layout.LISTEN)
        self._origin: tuple[int, ...] = frame[3:5]
        self._span: tuple[int, ...] = frame[5:7]
        self._span_mm: int = frame[7]
        self.cells = self.work[kernel.CELLS]
        numbers = layout.read_u16s(table, self.work[kernel.NUMBERS_AT], self.work[kernel.GATEWAYS])
        self.rows = {number: row for row, number in enumerate(numbers)}
        self.has_access_points = bool(numbers) and max(numbers) > MAX_GATEWAY_NUMBER
        self.run = kernel.locate  # the host puts the compiled kernel here
        self._message = layout.words(kernel.MESSAGE_WORDS + len(numbers))
        self._fix = layout.words(kernel.FIX_WORDS)

    def locate(self, fingerprint: Fingerprint) -> Fix:
        return self.follow(fingerprint, kernel.UNTRACKED, self._fix)

    def follow(self, fingerprint: Fingerprint, elapsed_ms: int, track: "array[int]") -> Fix:
        """As `locate`, for a Tracker. Gateways that the model does not know are left out."""
        message = self._message
        # By number, so that an echo which lists a gateway twice cannot overrun the message.
        readings = dict.fromkeys(fingerprint.down, (kernel.DOWN_RSSI, NO_SNR))
        if self.has_access_points:
            # A failed scan says nothing about access points, nor a scan by itself about gateways.
            kinds = [heard[0] > MAX_GATEWAY_NUMBER for heard in fingerprint.readings]
            for number in self.rows:
                if (number > MAX_GATEWAY_NUMBER) not in kinds:
                    readings[number] = (kernel.DOWN_RSSI, NO_SNR)
        for number, rssi, snr in fingerprint.readings:
            readings[number] = (rssi, snr)
        end = kernel.MESSAGE_WORDS
        for number, (rssi, snr) in readings.items():
            if number in self.rows:
                message[end] = kernel.pack_reading(self.rows[number], rssi, snr)
                end += 1
        message[kernel.READINGS] = end - kernel.MESSAGE_WORDS
        message[kernel.CHANNEL] = fingerprint.channel
        message[kernel.SPREADING_FACTOR] = fingerprint.sf
        message[kernel.ELAPSED_MS] = elapsed_ms
        self.run(self.table, self.work, message, 1, self._fix, track)
        return Fix(self._fix)

    def cell(self, index: int) -> "tuple[int, int, int]":
        """A cell's place, x and y, as a Fix gives them."""
        place, x, y = (
            layout.read_u16s(self.table, self.work[section] + index, 1)[0]
            for section in (kernel.CELL_PLACE_AT, kernel.CELL_X_AT, kernel.CELL_Y_AT)
        )
        return (place if index < self.work[kernel.PLACED_CELLS] else 0,) + _point(x, y)

    def coordinates(self, x: int, y: int) -> "tuple[int, int]":
        """Microdegrees of latitude and longitude, or millimetres of x and y. It takes NumPy arrays too."""
        east = self._origin[0] + _scaled(x, self._span[0])
        north = self._origin[1] + _scaled(y, self._span[1])
        if self.geographic:
            return north, (east + 180_000_000) % 360_000_000 - 180_000_000
        return east, north

    def millimetres(self, steps: int) -> int:
        return _scaled(steps, self._span_mm)


def _scaled(steps: int, span: int) -> int:
    return (steps * span + kernel.GRID // 2) // kernel.GRID


def _point(x: int, y: int) -> "tuple[int, int]":
    return (-1, -1) if x == kernel.NOWHERE else (x, y)
