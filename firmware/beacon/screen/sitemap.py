"""A thumbnail of the site: a dot for each place or cell without one, and a disc where the beacon is.

It is made at every start, so it reads cells in runs, not by `Lookup.cell`, and uses no floats, each of which
an ESP32 allocates. Either would take a second for an outdoor model.
"""

from framebuf import MONO_VLSB, FrameBuffer
from micropython import const

from chirpfix_core.kernel import (
    CELL_PLACE_AT,
    CELL_RARITY_AT,
    CELL_X_AT,
    CELL_Y_AT,
    GRID,
    NOWHERE,
    PLACED_CELLS,
    SURVEYED_CELLS,
)
from chirpfix_core.layout import read_u16, read_u16s
from chirpfix_core.lookup import Fix, Lookup

WIDTH = 40
HEIGHT = 32
_BORDER = const(4)
_RUN = const(32)


class SiteMap:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._cells = lookup.work[SURVEYED_CELLS]
        left, right = self._extent(CELL_X_AT)
        bottom, top = self._extent(CELL_Y_AT)
        self._columns = 0
        if right < 0:  # without coordinates, cells stand in rows
            self._columns = int((self._cells * WIDTH / HEIGHT) ** 0.5) + 1
            left, right, bottom, top = 0, self._columns - 1, -((self._cells - 1) // self._columns), 0
        pixels, steps = WIDTH - 1 - 2 * _BORDER, max(right - left, 1)
        if pixels * (top - bottom) > (HEIGHT - 1 - 2 * _BORDER) * steps:
            pixels, steps = HEIGHT - 1 - 2 * _BORDER, top - bottom
        x0, y0 = WIDTH * steps - (left + right) * pixels, HEIGHT * steps + (bottom + top) * pixels
        pixels, steps = 2 * pixels, 2 * steps
        self._scale = x0, y0, pixels, steps
        self._dots = FrameBuffer(bytearray(WIDTH * HEIGHT // 8), WIDTH, HEIGHT, MONO_VLSB)
        self._draw_dots()

    def draw(self, canvas: FrameBuffer, left: int, top: int, fix: "Fix | None") -> None:
        canvas.blit(self._dots, left, top)
        if not fix:
            return
        x, y = fix.x, fix.y
        for first in range(0, self._lookup.work[PLACED_CELLS] if self._columns else 0, _RUN):
            places = self._run(CELL_PLACE_AT, first)
            if fix.place in places:
                cell = first + places.index(fix.place)
                x, y = cell % self._columns, -(cell // self._columns)
                break
        if x >= 0:
            x, y = left + self._column_of(x), top + self._row_of(y)
            canvas.ellipse(x, y, 5, 5, 0, True)  # so that it stands out among dense cells
            canvas.ellipse(x, y, 2, 2, 1, True)

    def _draw_dots(self) -> None:
        """A place's cells follow one another. The least rare of them is the spot that was surveyed."""
        table, work, columns = self._lookup.table, self._lookup.work, self._columns
        last_place, least_rarity, dot_x, dot_y = 0, 0, NOWHERE, NOWHERE
        for first in range(0, self._cells, _RUN):
            xs, ys = self._run(CELL_X_AT, first), self._run(CELL_Y_AT, first)
            for i in range(len(xs)):
                cell = first + i
                place = read_u16(table, work[CELL_PLACE_AT] + cell) if cell < work[PLACED_CELLS] else 0
                rarity = table[work[CELL_RARITY_AT] + cell]
                if not place or place != last_place:
                    self._draw_dot(dot_x, dot_y)
                elif rarity >= least_rarity:
                    continue
                last_place, least_rarity = place, rarity
                dot_x = cell % columns if columns else xs[i]
                dot_y = -(cell // columns) if columns else ys[i]
        self._draw_dot(dot_x, dot_y)

    def _draw_dot(self, x: int, y: int) -> None:
        if x != NOWHERE:
            self._dots.pixel(self._column_of(x), self._row_of(y), 1)

    def _column_of(self, x: int) -> int:
        x0, _, pixels, steps = self._scale
        return (x0 + x * pixels) // steps

    def _row_of(self, y: int) -> int:
        _, y0, pixels, steps = self._scale
        return (y0 - y * pixels) // steps

    def _extent(self, section: int) -> "tuple[int, int]":
        """The least and the greatest coordinate. That is -1 if no cell has any."""
        least, greatest = GRID, -1
        for first in range(0, self._cells, _RUN):
            values = self._run(section, first)
            least = min(least, min(values))
            if max(values) > GRID:
                values = [value for value in values if value <= GRID] + [-1]
            greatest = max(greatest, max(values))
        return least, greatest

    def _run(self, section: int, first: int) -> "list[int]":
        lookup = self._lookup
        return read_u16s(lookup.table, lookup.work[section] + first, min(self._cells - first, _RUN))
