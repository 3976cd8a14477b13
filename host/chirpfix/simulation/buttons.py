"""Operating a simulated beacon as a person does: reading its screen and pressing its button."""

from chirpfix.core.errors import ChirpfixError
from chirpfix.simulation.board import LONG_PRESS_S, SimulatedBoard

_MAX_PRESSES = 40
_SETTLE_S = 0.5  # near a receive window, the firmware keeps a press for later


def shown(board: SimulatedBoard) -> str:
    return " ".join(board.screen_text())


def hold(board: SimulatedBoard) -> None:
    board.press(LONG_PRESS_S)


def turn_to(board: SimulatedBoard, words: str) -> None:
    """Press until the screen has these words."""
    for _ in range(_MAX_PRESSES):
        if words in shown(board):
            return
        board.press()
        board.run(_SETTLE_S)
    raise _missing(board, words)


def start_burst(board: SimulatedBoard, place: str, sf: int = 7, count: int = 20) -> None:
    """Go through the survey menu, from any page."""
    turn_to(board, "Hold: pick a place")
    hold(board)
    turn_to(board, place)
    hold(board)
    for setting in (f"SF{sf}", f"{count} uplinks"):
        if setting not in map(str.strip, board.screen_text()):
            _change_to(board, setting)
    turn_to(board, "> Start")
    hold(board)


def _change_to(board: SimulatedBoard, setting: str) -> None:
    """Move down to the row of this kind of setting, and hold until it has this value."""
    kind = setting.strip("0123456789")
    for _ in range(_MAX_PRESSES):
        board.run(_SETTLE_S)
        row = next((text for text in board.screen_text() if text.startswith("> ")), "")
        if row == f"> {setting}":
            return
        if kind in row:
            hold(board)
        else:
            board.press()
    raise _missing(board, setting)


def _missing(board: SimulatedBoard, words: str) -> ChirpfixError:
    return ChirpfixError(f"The simulated beacon never showed {words!r}. Its screen has {shown(board)!r}.")
