"""A fourth page, which a beacon has from refusing an update until it is next updated or flashed."""

from chirpfix_core import updates

from ..app import Beacon
from ..update.files import read_result
from .layout import draw_fault

# It is read once, since a page may be drawn during an exchange.
_REASON = {
    updates.DAMAGED: "The download was damaged. Push again.",
    updates.UNUSABLE: "This firmware cannot run the new model.",
    updates.NO_SPACE: "Its flash is full.",
    updates.NO_MEMORY: "The new model is too large for its memory.",
}[read_result()[1]]


def draw(beacon: Beacon, now_ms: int) -> None:
    draw_fault(beacon.canvas, "Update refused", _REASON, "Press: next page")
