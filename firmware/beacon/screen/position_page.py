"""The page that says where the last echo puts the beacon."""

from ..app import Beacon
from ..schedule import Schedule
from .fix_view import draw_fix
from .layout import draw_footer, draw_no_answer, duration


def draw(beacon: Beacon, now_ms: int) -> None:
    canvas, schedule = beacon.canvas, beacon.schedule
    assert isinstance(schedule, Schedule)
    position = schedule.position
    if draw_no_answer(beacon, now_ms):
        return
    if position.fix:
        draw_fix(canvas, position, [duration(now_ms - position.heard_ms) + " ago"])
    else:
        draw_fix(canvas, position, [], "No fix" if beacon.mac.session else "Joining")
    draw_footer(canvas, _footer(schedule, now_ms))


def _footer(schedule: Schedule, now_ms: int) -> str:
    echoes, has_quota = schedule.echoes, schedule.mac.fair_use is not None
    if echoes.waiting or echoes.wanted:
        footer = "waiting"
    elif echoes.error or not schedule.mac.session:
        return echoes.error
    else:
        footer = "Hold: fix" if has_quota else "Following"
    return f"{footer}, {schedule.echoes_left(now_ms)} left" if has_quota else footer
