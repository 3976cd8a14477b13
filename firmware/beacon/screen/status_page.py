"""The page that shows the state of the network session."""

from ..app import Beacon
from ..schedule import Schedule
from ..sender import SF
from .layout import BODY_Y, decimal, draw_footer, draw_lines, draw_no_answer, draw_title, upcoming


def draw(beacon: Beacon, now_ms: int) -> None:
    canvas, mac, schedule = beacon.canvas, beacon.mac, beacon.schedule
    assert isinstance(schedule, Schedule)
    if not mac.session and draw_no_answer(beacon, now_ms):
        return
    draw_title(canvas, beacon.name, "" if mac.battery_percent is None else f"{mac.battery_percent}%")
    if mac.session:
        state, frames = "Rejoining" if mac.needs_join else "Joined", f"SF{SF}, frames {mac.session.f_cnt_up}"
    else:
        state, frames = "Joining", f"SF{mac.region.join_sf}, tries {mac.join_attempts}"
    lines = [f"{state} {mac.region.name}", frames, upcoming(beacon, now_ms)]
    if mac.fair_use:
        lines.append(f"Airtime left {decimal(mac.fair_use.airtime_left_ms(now_ms) // 100, 1)}s")
        lines.append(f"Downlinks left {schedule.echoes_left(now_ms)}")
    else:
        lines.append("No airtime quota")
    draw_lines(canvas, lines, BODY_Y)
    draw_footer(canvas, "Hold: send now")
