"""The page that says which anchors the beacon hears, and how strongly."""

from drivers.ssd1306 import WIDTH

from ..app import Beacon
from ..screen.layout import BODY_Y, draw_footer, draw_lines, draw_title
from .schedule import Schedule


def draw(beacon: Beacon, now_ms: int) -> None:
    canvas, schedule, mac = beacon.canvas, beacon.schedule, beacon.mac
    assert isinstance(schedule, Schedule)
    listener = schedule.listener
    draw_title(canvas, beacon.name, "" if mac.battery_percent is None else f"{mac.battery_percent}%")
    for at, (anchor, rssi, _) in enumerate(sorted(listener.readings[:8])):
        canvas.write(f"{anchor}: {rssi}", at // 4 * WIDTH // 2, BODY_Y + at % 4 * 9, WIDTH // 2 - 2)
    if not listener.readings:
        draw_lines(
            canvas, ["No anchors heard", "Some: another key" if listener.heard_other_key else ""], BODY_Y
        )
    if not schedule.reporting:
        draw_footer(canvas, "Listening " + mac.region.name)
    else:
        draw_footer(canvas, "Reports: " + ("joining" if mac.needs_join else "joined"))
