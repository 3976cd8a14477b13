"""Other lookups made from a trained one, so that the tests need not train."""

import struct
import zlib

from chirpfix_core import kernel, layout

_SETTINGS_AT = struct.calcsize(layout.FRAME)


def padded(table, size):
    """The same answers from a table of `size` bytes, to within a row, by way of rows that no cell uses."""
    plan = layout.make_work(table)
    row_bytes = plan[kernel.GATEWAYS] + 2
    rows = max(size - len(table), 0) // (2 * row_bytes) * 2
    end = plan[kernel.PROFILES_AT] + plan[kernel.PROFILES] * row_bytes
    content = bytearray(table[:end] + bytes(rows * row_bytes) + table[end:])
    return _sealed(content, kernel.PROFILES, plan[kernel.PROFILES] + rows)


def outdoors(table, latitude, longitude):
    """Without its places, and stretched over a kilometre from this corner."""
    plan = layout.make_work(table)
    start = 2 * plan[kernel.CELL_PLACE_AT]
    content = bytearray(table[:start] + table[start + 2 * plan[kernel.PLACED_CELLS] :])
    frame = (round(1e6 * longitude), round(1e6 * latitude), 14_000, 9_000, 1_000_000)
    struct.pack_into(layout.FRAME, content, 0, layout.MAGIC, layout.VERSION, layout.GEOGRAPHIC, *frame)
    return _sealed(content, kernel.PLACED_CELLS, 0)


def _sealed(content, setting, value):
    struct.pack_into("<H", content, _SETTINGS_AT + 2 * setting, value)
    body = bytes(content[: -layout.CRC_BYTES])
    return body + struct.pack("<I", zlib.crc32(body))
