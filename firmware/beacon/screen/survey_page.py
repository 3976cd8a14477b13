"""The page of each step of a survey by uplinks."""

from ..app import Beacon
from .layout import upcoming
from .survey_view import draw_survey


def draw(beacon: Beacon, now_ms: int) -> None:
    survey = beacon.survey
    state = upcoming(beacon, now_ms) if beacon.mac.session else "Joining"
    if survey.gps and not survey.gps.poll():
        state = "Waiting for GPS"
    welcome = "Pick a place and send a burst of uplinks from it."
    draw_survey(beacon.canvas, survey, f"Survey SF{survey.sf}", "uplinks", welcome, state)
