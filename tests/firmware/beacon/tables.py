"""Other lookups made from a trained one, so that the tests need not train."""

import struct
import zlib

from chirpfix.simulation import access_points as wifi
from chirpfix_core import kernel, layout
from chirpfix_core.access_points import number_of

_SETTINGS_AT = struct.calcsize(layout.FRAME)


def sealed(table):
    """An edited lookup with its checksum made right."""
    body = bytes(table[: -layout.CRC_BYTES])
    return body + struct.pack("<I", zlib.crc32(body))


def for_listening(table):
    edited = bytearray(table)
    edited[6] |= layout.LISTEN
    return sealed(edited)


def of_access_points(table):
    """With a simulated access point for each gateway, named by the gateway's number."""
    edited, plan = bytearray(table), layout.make_work(table)
    for row, number in enumerate(layout.read_u16s(table, plan[kernel.NUMBERS_AT], plan[kernel.GATEWAYS])):
        at = 2 * (plan[kernel.NUMBERS_AT] + row)
        struct.pack_into("<H", edited, at, number_of(wifi.address_of(str(number))))
    return sealed(edited)


def padded(table, size, filler=bytes):
    """The same answers from a table of `size` bytes, to within a row, by way of rows that no cell uses."""
    plan = layout.make_work(table)
    row_bytes = plan[kernel.GATEWAYS] + 2
    rows = max(size - len(table), 0) // (2 * row_bytes) * 2
    end = plan[kernel.PROFILES_AT] + plan[kernel.PROFILES] * row_bytes
    content = bytearray(table[:end] + filler(rows * row_bytes) + table[end:])
    return _with_setting(content, kernel.PROFILES, plan[kernel.PROFILES] + rows)


def outdoors(table, latitude, longitude):
    """Without its places, and stretched over a kilometre from this corner."""
    plan = layout.make_work(table)
    start = 2 * plan[kernel.CELL_PLACE_AT]
    content = bytearray(table[:start] + table[start + 2 * plan[kernel.PLACED_CELLS] :])
    frame = (round(1e6 * longitude), round(1e6 * latitude), 14_000, 9_000, 1_000_000)
    struct.pack_into(layout.FRAME, content, 0, layout.MAGIC, layout.VERSION, layout.GEOGRAPHIC, *frame)
    return _with_setting(content, kernel.PLACED_CELLS, 0)


def with_cells(table, cells, size):
    """About `size` bytes for the same gateways, with this many cells. Its weights are all zero."""
    plan = list(layout.make_work(table)[: kernel.SETTINGS])
    old = _sections_of(table)
    layers = layout.read_u16s(old[kernel.LAYERS_AT], 0, plan[kernel.LAYERS] * kernel.LAYER_WORDS)
    widths = [8] * (plan[kernel.LAYERS] - 1) + [cells]
    layers[:: kernel.LAYER_WORDS] = widths
    old[kernel.LAYERS_AT], old[kernel.WEIGHTS_AT] = struct.pack(f"<{len(layers)}H", *layers), b""
    plan[kernel.CELLS] = cells
    for word in (kernel.SURVEYED_CELLS, kernel.PLACED_CELLS):
        plan[word] = min(plan[word], cells)
    content = bytearray(table[:_SETTINGS_AT]) + struct.pack(f"<{len(plan)}H", *plan)
    for word, item, count in layout.sections(plan, widths):
        content += old[word][: item * count].ljust(item * count, b"\0")
    content += bytes(len(content) % 2 + layout.CRC_BYTES)
    return padded(_with_setting(content, kernel.CELLS, cells), size)


def _sections_of(table):
    plan = layout.make_work(table)
    widths = layout.read_u16s(table, plan[kernel.LAYERS_AT], plan[kernel.LAYERS] * kernel.LAYER_WORDS)
    sections = layout.sections(plan, widths[:: kernel.LAYER_WORDS])
    return {word: bytes(table[item * plan[word] :][: item * count]) for word, item, count in sections}


def _with_setting(content, setting, value):
    struct.pack_into("<H", content, _SETTINGS_AT + 2 * setting, value)
    return sealed(content)
