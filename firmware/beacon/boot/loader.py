"""What enters the heap, and in which order. The start, an update's trial and the self-test all come here.

An ESP32's heap grows in steps of 56 kB into the memory that can hold machine code, and never gives it back.
So the kernel comes first, unless the beacon scans (scan/memory.py). Next are the table and its scratch space,
which need unbroken stretches. A role's code follows, and last the start-up code, which then leaves one gap.

Loading a module takes long enough to miss a receive window, so nothing may be loaded during an exchange.
"""

import gc
import os
import sys

from micropython import const

from chirpfix_core.settings import BOARD_FILE, SETTINGS_FILE
from chirpfix_core.updates import DAMAGED

from ..documents import read_json
from ..position import Position
from ..update.files import read_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from machine import WDT

    from ..anchor import Anchor
    from ..app import Beacon, Page

_COLLECT_AFTER_BYTES = const(8192)  # collections pack what is loaded; half of this adds 0.6 s to a start
_SPARE_WORDS = const(1024)  # an open file takes 1.2 kB, and an update opens three


def load_application(watchdog: "WDT", lookup_file: "str | None", failure: int = 0) -> "Beacon | Anchor":
    """`failure` says why the model was set aside, if that is why there is no `lookup_file`."""
    gc.threshold(_COLLECT_AFTER_BYTES)
    role = read_role()
    reserve_memory(role)
    position = Position(_read_table(lookup_file) if lookup_file else None, role == "listen", failure)
    # Held back while loading, so that the application, or whatever handles its failure, has room to work.
    # A beacon that scans keeps such room outside the heap.
    spare = [0] * (0 if role == "scan" else _SPARE_WORDS)
    try:
        application = _assemble(watchdog, position, _load_lasting_code(role, position))
    finally:
        spare.clear()  # unlike `del`, this frees it even if the stack still has a stale pointer to it
    unload("assemble", "settings")
    return application


def unload(*names: str) -> None:
    """A module is freed only if nothing refers to its functions, so import these within a function."""
    for name in names:
        del sys.modules["beacon.boot." + name]
        delattr(sys.modules["beacon.boot"], name)


def reserve_memory(role: str) -> None:
    if role == "scan":
        from ..scan.memory import reserve

        reserve()


def read_role() -> str:
    """Here an echo beacon that scans counts as a role of its own."""
    settings = read_json(SETTINGS_FILE)
    role: str = settings.get("role", "echo")
    return "scan" if role == "echo" and settings.get("scan") == "wifi" else role


def _read_table(name: str) -> bytearray:
    __import__("chirpfix_core.kernel")
    table = bytearray(os.stat(name)[6])
    with open(name, "rb") as file:
        file.readinto(table)  # type: ignore[attr-defined, unused-ignore]
    return table


def _load_lasting_code(role: str, position: Position) -> "list[Page]":
    """Returns the pages. Without a table none of them needs the kernel, which may be what failed."""
    if role == "anchor":
        return []
    package = "listen." if role == "listen" else "screen."
    first = package + "position" if position.lookup else "screen.no_model"
    if role == "scan" and position.lookup and position.lookup.has_access_points:
        first = "scan.position"
    names = [first, package + "status", package + "survey"]
    if read_result()[1] >= DAMAGED:
        names.append("screen.refusal")
    pages = [__import__(f"beacon.{name}_page", None, None, ("draw",)).draw for name in names]
    if role != "listen" and "gps" in read_json(BOARD_FILE):
        __import__("drivers.gps")
    return pages


def _assemble(watchdog: "WDT", position: Position, pages: "list[Page]") -> "Beacon | Anchor":
    from .assemble import assemble

    return assemble(watchdog, position, pages)
