"""Which code is in the heap. A role's code is loaded at the start, and the start-up code then leaves.

Loading a module takes long enough to miss a receive window, so nothing may be loaded during an exchange.
"""

import sys

from chirpfix_core.settings import BOARD_FILE, SETTINGS_FILE

from .documents import read_json
from .fault import Fault

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .app import Page


def load_lasting_code(has_model: bool) -> None:
    """Call this before importing the start-up code, so that unloading that leaves one gap, not many."""
    try:
        role, board = read_json(SETTINGS_FILE).get("role", "echo"), read_json(BOARD_FILE)
    except Fault:
        return  # it is raised again once there is a screen to show it on
    if role != "anchor":
        load_pages(role == "listen")
    if role == "echo" and "gps" in board:
        __import__("drivers.gps")
    if has_model:
        __import__("chirpfix_core.tracker")


def load_pages(listen: bool) -> "list[Page]":
    package = "beacon.listen" if listen else "beacon"
    names = ("position", "status", "survey")
    return [__import__(f"{package}.{name}_page", None, None, ("draw",)).draw for name in names]


def unload(*names: str) -> None:
    """A module is freed only if nothing refers to its functions, so import these within a function."""
    for name in names:
        del sys.modules["beacon." + name]
        delattr(sys.modules["beacon"], name)
