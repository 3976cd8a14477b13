"""What takes the place of the position page on a beacon that has no model, or has set it aside."""

from chirpfix_core.updates import NO_MEMORY

from ..app import Beacon
from .layout import draw_fault, draw_no_answer


def draw(beacon: Beacon, now_ms: int) -> None:
    failure = beacon.schedule.position.failure
    if draw_no_answer(beacon, now_ms):
        return
    if not failure:
        draw_fault(beacon.canvas, "No model", "Survey, train, then push or flash the model.")
    elif failure == NO_MEMORY:
        draw_fault(beacon.canvas, "Unusable model", "Too large for its memory. Train a smaller one.")
    else:
        draw_fault(beacon.canvas, "Unusable model", "Damaged, or of another version or mode. Flash again.")
