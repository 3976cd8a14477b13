"""What the pages have in common: a title, lines of text, a footer, and how numbers are written."""

from micropython import const

from drivers.ssd1306 import WIDTH

from .canvas import LINE, Canvas, width_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..app import Beacon

BODY_Y = 11
_JOINS_BEFORE_FAULT = const(3)
_FOOTER_Y = const(56)


def draw_title(canvas: Canvas, left: str, right: str = "") -> None:
    right_x = WIDTH - width_of(right) if right else WIDTH + 4
    canvas.write(left, 0, 0, right_x - 4)
    canvas.write(right, right_x, 0)
    canvas.hline(0, 9, WIDTH, 1)


def draw_lines(canvas: Canvas, lines: "list[str]", y: int, width: int = WIDTH) -> None:
    for row, line in enumerate(lines):
        canvas.write(line, 0, y + row * LINE, width)


def draw_footer(canvas: Canvas, text: str) -> None:
    canvas.write(text, 0, _FOOTER_Y)


def draw_fault(canvas: Canvas, title: str, advice: str, footer: str = "") -> None:
    draw_title(canvas, title)
    canvas.write_wrapped(advice, BODY_Y + 3)
    draw_footer(canvas, footer)


def duration(ms: int) -> str:
    seconds = ms // 1000
    if seconds < 100:
        return f"{seconds} s"
    return f"{seconds // 60} min" if seconds < 6000 else f"{seconds // 3600} h"


def decimal(value: int, digits: int) -> str:
    """From a whole number of tenths, hundredths and so on. The ESP32's floats have too few digits."""
    text = str(abs(value))
    text = "0" * (digits + 1 - len(text)) + text
    return ("-" if value < 0 else "") + text[:-digits] + "." + text[-digits:]


def draw_no_answer(beacon: "Beacon", now_ms: int) -> bool:
    """If several joins have gone unanswered, say so and return True."""
    if beacon.mac.join_attempts <= _JOINS_BEFORE_FAULT:
        return False
    advice = f"Check gateway, antenna, keys and region {beacon.mac.region.name}."
    draw_fault(beacon.canvas, "No answer to joins", advice, upcoming(beacon, now_ms))
    return True


def upcoming(beacon: "Beacon", now_ms: int) -> str:
    return "Next in " + duration(beacon.due_ms - now_ms + 999) if beacon.due_ms > now_ms else "Sending"
