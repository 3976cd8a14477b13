"""The bytes of a lookup table (docs/reference/formats.md), and the checks that make one safe to run."""

import struct
from array import array
from binascii import crc32

from . import kernel

MAGIC = b"CFXL"
VERSION = 2
GEOGRAPHIC = 1
LISTEN = 2
# Magic, version, flags; origin and span of the grid (millimetres or microdegrees) and its span in
# millimetres; then the kernel's settings. All little-endian.
FRAME = "<4sHHqqqqq"
HEADER_BYTES = struct.calcsize(FRAME) + 2 * kernel.SETTINGS
CRC_BYTES = 4

BEACON_BYTES = 40 * 1024  # the largest table that leaves a beacon its heap
_BEACON_HEAP_BYTES = 50 * 1024  # for a table and its cells together
HEAP_PER_CELL_BYTES = 28  # 18 of scratch space and track, and the gaps that making those leaves
MAX_CELLS = 4096
MAX_GAIN = 511


def sections(settings: "list[int]", widths: "list[int]") -> "list[tuple[int, int, int]]":
    """The plan's word, the bytes per item and the number of items of each section, in the table's order."""
    cells = settings[kernel.CELLS]
    inputs = [
        settings[kernel.GATEWAYS] * settings[kernel.ROWS_PER_GATEWAY] + settings[kernel.CONTEXTS]
    ] + widths
    return [
        (kernel.LAYERS_AT, 2, len(widths) * kernel.LAYER_WORDS),
        (kernel.NUMBERS_AT, 2, settings[kernel.GATEWAYS]),
        (kernel.TERMS_AT, 2, settings[kernel.TERMS] * kernel.TERM_WORDS),
        (kernel.CONTEXTS_AT, 2, settings[kernel.CONTEXTS]),
        (kernel.GAINS_AT, 2, sum(widths[:-1])),
        (kernel.CELL_X_AT, 2, cells),
        (kernel.CELL_Y_AT, 2, cells),
        (kernel.CELL_PLACE_AT, 2, settings[kernel.PLACED_CELLS]),
        (kernel.ODDS_AT, 2, kernel.COSTS),
        (kernel.RADIUS_AT, 2, kernel.CURVE_KNOTS),
        (kernel.CONFIDENCE_AT, 2, kernel.CURVE_KNOTS),
        (kernel.SNR_LOSS_AT, 1, 64),
        (kernel.CELL_PROFILE_AT, 1, cells),
        (kernel.CELL_RARITY_AT, 1, cells),
        (kernel.PROFILES_AT, 1, settings[kernel.PROFILES] * (settings[kernel.GATEWAYS] + 2)),
        (kernel.WEIGHTS_AT, 1, sum((rows + 1) * width for rows, width in zip(inputs, widths))),
    ]


def table_bytes(settings: "list[int]", widths: "list[int]") -> int:
    size = HEADER_BYTES + sum(item * count for _, item, count in sections(settings, widths))
    return size + size % 2 + CRC_BYTES


def beacon_room(cells: int) -> int:
    """The most bytes that a table with this many cells may have, to run on every board and in every role."""
    return min(BEACON_BYTES, _BEACON_HEAP_BYTES - HEAP_PER_CELL_BYTES * cells)


def read_u16s(table: "bytes | bytearray", first: int, count: int) -> "list[int]":
    return list(struct.unpack_from(f"<{count}H", table, 2 * first))


def make_work(table: "bytes | bytearray") -> "array[int]":
    """The kernel's plan and scratch space for `table`. ValueError says why it cannot be run."""
    if len(table) < HEADER_BYTES + CRC_BYTES or bytes(table[:4]) != MAGIC:
        raise ValueError("not a chirpfix lookup")
    version = read_u16s(table, 2, 1)[0]
    if not 1 <= version <= VERSION:
        raise ValueError("a lookup of another version")
    if crc32(memoryview(table)[:-CRC_BYTES]) != struct.unpack_from("<I", table, len(table) - CRC_BYTES)[0]:
        raise ValueError("the lookup is damaged")
    plan = read_u16s(table, HEADER_BYTES // 2 - kernel.SETTINGS, kernel.SETTINGS)
    if version == 1:  # it had no cells outside the survey, and other settings in these two words
        plan[kernel.SURVEYED_CELLS] = plan[kernel.CELLS]
        plan[kernel.TRACK_RADII] = 96 << 8 | 128  # wide, since its radius was calibrated on surveyed spots
    layer_words = plan[kernel.LAYERS] * kernel.LAYER_WORDS
    _require(0 < 2 * layer_words < len(table) - HEADER_BYTES)
    layers = read_u16s(table, HEADER_BYTES // 2, layer_words)
    widths = [layers[i] for i in range(0, layer_words, kernel.LAYER_WORDS)]
    _require(table_bytes(plan, widths) == len(table) and widths[-1] == plan[kernel.CELLS])

    plan += [0] * (kernel.PLAN_WORDS - kernel.SETTINGS)
    at = HEADER_BYTES
    for word, item, count in sections(plan, widths):
        plan[word] = at // item
        at += item * count
    _check_contents(table, plan, layers)
    surveyed = plan[kernel.SURVEYED_CELLS]
    for middle, section in ((kernel.MIDDLE_X, kernel.CELL_X_AT), (kernel.MIDDLE_Y, kernel.CELL_Y_AT)):
        plan[middle] = sum(read_u16(table, plan[section] + cell) for cell in range(surveyed)) // surveyed
    # Room for the bias row, and for padding to four rows.
    longest = max([plan[kernel.MAX_HEARD] * plan[kernel.TERMS] + plan[kernel.CONTEXTS]] + widths) + 5
    for i, word in enumerate((kernel.INDICES_AT, kernel.VALUES_AT, kernel.SUMS_AT, kernel.HEARD_AT)):
        plan[word] = _whole_lines(kernel.PLAN_WORDS) + i * _whole_lines(longest)
    work = words(plan[kernel.HEARD_AT] + 2 * plan[kernel.MAX_HEARD])
    for i, value in enumerate(plan):
        work[i] = value
    if largest_value(table, work) >> 31:
        raise ValueError("the lookup could overflow 31 bits")
    return work


def _whole_lines(count: int) -> int:
    """Words, rounded up to 64 bytes. A host's vector loops are quicker on lists that start a cache line."""
    return (count + 15) // 16 * 16


def words(count: int) -> "array[int]":
    """Zeroed 32-bit words. Both Pythons copy a bytearray's bytes, which spares the heap a list."""
    return array("i", bytearray(4 * count))


def new_track(cells: int) -> "array[int]":
    """Room for what the kernel remembers of one device."""
    return words(kernel.TRACK_WORDS + (3 * cells + 1) // 2)


def largest_value(table: "bytes | bytearray", plan: "array[int]") -> int:
    """A bound on every number that the kernel computes with this table, whatever the message."""
    term_gains = [
        read_u16s(table, plan[kernel.TERMS_AT] + kernel.TERM_WORDS * i + 3, 1)[0]
        for i in range(plan[kernel.TERMS])
    ]
    total = plan[kernel.MAX_HEARD] * kernel.MAX_TERM * sum(term_gains)
    total += plan[kernel.CONTEXTS] * plan[kernel.CONTEXT_GAIN]
    bounds = [
        kernel.MAX_NET * MAX_GAIN + 1,  # relu
        kernel.ONE
        * (kernel.GRID + 1),  # find_position: shares add up to ONE, and pulls are less than distances
        MAX_CELLS * 128 * (kernel.GRID * 11 // 8 >> 4),  # measure_spread
        kernel.ONE * MAX_CELLS + 1,  # the total of shortlist
        MAX_CELLS * (kernel.ONE >> 6) ** 2 + 1,  # measure_change
        0xFFFF * 5 * 16 * kernel.UNIT,  # decode: a radius, times the factors for a track and for the rim
        2 * 0xFFFF * (1 << 14),  # measure_rim
        0xFFFF * 0x7FFF,  # interpolate
    ]
    for i in range(plan[kernel.LAYERS]):
        width, _, bias = read_u16s(table, plan[kernel.LAYERS_AT] + kernel.LAYER_WORDS * i, kernel.LAYER_WORDS)
        bounds.append((total + bias) * 255)  # layer_forward
        total = width * kernel.MAX_ACTIVATION
    return max(bounds)


def _check_contents(table: "bytes | bytearray", plan: "list[int]", layers: "list[int]") -> None:
    """The kernel checks no index and no divisor, so whatever it takes from the table is checked here."""
    cells = plan[kernel.CELLS]
    _require(plan[kernel.PLACED_CELLS] <= plan[kernel.SURVEYED_CELLS] <= cells <= MAX_CELLS)
    _require(plan[kernel.SURVEYED_CELLS] > 0)
    _require(plan[kernel.GATEWAYS] <= kernel.LAST_ROW and 0 < plan[kernel.MAX_HEARD] <= 255)
    _require(0 < plan[kernel.SHORTLIST] <= kernel.COSTS)
    _require(plan[kernel.FLOOR_LEVEL] <= 255)
    _require(all(0 < layers[i] < 31 for i in range(1, len(layers), kernel.LAYER_WORDS)))
    for i in range(plan[kernel.TERMS]):
        _, _, knot, _, row, by_channel = read_u16s(
            table, plan[kernel.TERMS_AT] + kernel.TERM_WORDS * i, kernel.TERM_WORDS
        )
        _require(knot <= 255 and row + by_channel * plan[kernel.CHANNELS] < plan[kernel.ROWS_PER_GATEWAY])
    _require(
        all(read_u16(table, at) <= MAX_GAIN for at in range(plan[kernel.GAINS_AT], plan[kernel.CELL_X_AT]))
    )
    _require(read_u16(table, plan[kernel.ODDS_AT]) == kernel.ONE)
    _require(all(read_u16(table, plan[kernel.ODDS_AT] + i) <= kernel.ONE for i in range(kernel.COSTS)))
    for cell in range(cells):
        x, y = (
            read_u16(table, plan[kernel.CELL_X_AT] + cell),
            read_u16(table, plan[kernel.CELL_Y_AT] + cell),
        )
        _require(max(x, y) <= kernel.GRID or x == kernel.NOWHERE)
        _require(table[plan[kernel.CELL_PROFILE_AT] + cell] < plan[kernel.PROFILES])


def read_u16(table: "bytes | bytearray", index: int) -> int:
    return table[2 * index] | table[2 * index + 1] << 8


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("the lookup contradicts itself")
