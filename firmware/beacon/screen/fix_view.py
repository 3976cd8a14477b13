"""What the position pages of both modes draw: the room, the details and the map."""

from micropython import const

from chirpfix_core.lookup import LOCATED, UNHEARD, Fix, Lookup
from chirpfix_core.paths import room_and_point
from drivers.ssd1306 import WIDTH

from ..position import Position
from . import sitemap
from .canvas import Canvas
from .layout import decimal, draw_lines

_MAX_NUMBERED_POINT = const(5)  # letters that fit after the word "Point"


def draw_fix(canvas: Canvas, position: Position, more: "list[str]", instead: str = "") -> None:
    """`more` lines follow the details. A headline `instead` takes the place of the fix."""
    lookup, fix = position.lookup, None if instead else position.fix
    assert lookup and position.site_map
    located = fix if fix and fix.status == LOCATED else None
    headline = instead
    lines: list[str] = []
    if located:
        headline, lines = _describe(lookup, located, position.path)
    elif fix:
        headline = "unknown"
        lines = ["No known", "gateway"] if fix.status == UNHEARD else ["Unlike the", "survey"]
    canvas.write_large(headline, 5)
    draw_lines(canvas, lines + more, 26, WIDTH - sitemap.WIDTH)
    position.site_map.draw(canvas, WIDTH - sitemap.WIDTH, 22, located)


def _describe(lookup: Lookup, fix: Fix, path: str) -> "tuple[str, list[str]]":
    if fix.place:
        room, point = room_and_point(path)
        lines = ["Point " + point if len(point) <= _MAX_NUMBERED_POINT else point] if point else []
        return room, lines + [f"{fix.confidence // 10}% sure"]
    first, second = lookup.coordinates(fix.x, fix.y)
    if lookup.geographic:
        lines = [decimal((first + 5) // 10, 5), decimal((second + 5) // 10, 5)]
    else:
        lines = [f"x {decimal((first + 50) // 100, 1)} m", f"y {decimal((second + 50) // 100, 1)} m"]
    return f"within {(lookup.millimetres(fix.radius) + 999) // 1000} m", lines
