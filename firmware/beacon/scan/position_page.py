"""The page that says where the last scan puts the beacon. It needs no network."""

from chirpfix_core.lookup import UNHEARD

from ..app import Beacon
from ..screen.fix_view import draw_fix
from ..screen.layout import draw_footer, duration
from .schedule import Schedule


def draw(beacon: Beacon, now_ms: int) -> None:
    canvas, schedule = beacon.canvas, beacon.schedule
    assert isinstance(schedule, Schedule)
    position = schedule.position
    if not position.fix:
        draw_fix(canvas, position, [], "No fix")
    elif position.fix.status == UNHEARD:
        draw_fix(canvas, position, ["No known", "Wi-Fi"], "unknown")
    else:
        draw_fix(canvas, position, [duration(now_ms - position.heard_ms) + " ago"])
    draw_footer(canvas, "No Wi-Fi found" if schedule.has_failed else "Following Wi-Fi")
