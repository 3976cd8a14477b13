"""The page that follows the beacon. It shows a room only while that is what the anchors say."""

from micropython import const

from chirpfix_core.lookup import UNHEARD

from ..app import Beacon
from ..screen.fix_view import draw_fix
from ..screen.layout import draw_footer, duration
from .schedule import Schedule

_OUTCOME_MS = const(20_000)


def draw(beacon: Beacon, now_ms: int) -> None:
    canvas, schedule = beacon.canvas, beacon.schedule
    assert isinstance(schedule, Schedule)
    position, listener = schedule.position, schedule.listener
    footer = (now_ms < schedule.outcome_ms + _OUTCOME_MS and schedule.outcome) or "Hold: report"
    if not position.fix:
        draw_fix(canvas, position, [], "Listening")
    elif position.fix.status == UNHEARD:
        cause = ["Pings have", "another key"] if listener.heard_other_key else ["None is on,", "or in range"]
        draw_fix(
            canvas, position, ["It hears only", "new ones"] if listener.readings else cause, "No anchors"
        )
    elif schedule.is_listening():
        draw_fix(canvas, position, [f"Anchors: {len(listener.readings)}"])
    else:
        draw_fix(canvas, position, [duration(now_ms - position.heard_ms) + " ago"])
    draw_footer(canvas, "Reporting" if schedule.wanted else footer)
