"""The page of each step of a survey that goes into the beacon's own log."""

from ..app import Beacon
from ..screen.layout import draw_fault
from ..screen.survey_view import draw_survey
from .log import MAX_RECORDS
from .schedule import Schedule


def draw(beacon: Beacon, now_ms: int) -> None:
    canvas, survey, schedule = beacon.canvas, beacon.survey, beacon.schedule
    assert isinstance(schedule, Schedule)
    logged = f"Log {schedule.log.count}/{MAX_RECORDS}"
    if schedule.log.is_full:
        draw_fault(canvas, "Log full", "Plug it in, and run chirpfix beacon pull.", logged)
    elif not survey.choices:
        draw_fault(canvas, "No places", "Add them to the site, then run make flash again.")
    else:
        state = logged if schedule.listener.readings else "No anchors heard"
        draw_survey(
            canvas, survey, "Survey", "fingerprints", "Pick a place and log what it hears. " + logged, state
        )
