"""The test that flashing ends with. It sends nothing and saves nothing.

Each line that it prints starts with "ok", "skipped" or "FAILED". The last is "self-test passed" or
"self-test FAILED".
"""

import gc
import time

from micropython import const

from .fault import Fault
from .settings import Settings
from .table import read_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FIXES = const(5)


class _Skipped(Exception):
    pass


def run() -> None:
    table = read_table()  # as in main.py, before the imports below break the heap up
    from .loader import load_lasting_code

    load_lasting_code(bool(table))  # so that the heap is about as full as in use
    passed = [
        _report("radio", _test_radio),
        _report("screen", _test_screen),
        _report("lookup", lambda: _test_lookup(table)),
    ]
    gc.collect()
    print(f"ok      heap: {gc.mem_free()} bytes free")
    print("self-test passed" if all(passed) else "self-test FAILED")


def _report(part: str, test: "Callable[[], str]") -> bool:
    try:
        print(f"ok      {part}: {test()}")
    except _Skipped as reason:
        print(f"skipped {part}: {reason}")
    except Fault as fault:
        print(f"FAILED  {part}: {fault.args[0]}. {fault.args[1]}")
        return False
    return True


def _test_radio() -> str:
    from drivers.radio import RadioError

    from .bring_up import open_board, open_radio

    radio = open_radio(open_board(), Settings().first_channel_hz)
    try:
        if not radio.oscillator_runs():
            raise RadioError
    except RadioError:
        raise Fault("No oscillator", "The radio answers but has no clock. Is it a TCXO edition?") from None
    return f"an {type(radio).__name__.upper()} answers, and its oscillator runs"


def _test_screen() -> str:
    from .bring_up import open_board, open_display
    from .canvas import Canvas

    hardware = open_board()
    display = open_display(hardware)
    if not display:
        if hardware.board["display"].get("add_on"):
            raise _Skipped("none answers, and this board is sold without one")
        if Settings().is_tracker or Settings().role == "anchor":
            raise _Skipped("none answers, and a tracker or an anchor needs none")
        raise Fault("No screen", "Check BOARD and the wiring. Only a tracker or an anchor can do without.")
    canvas = Canvas(display, False)
    canvas.write_large("chirpfix", 24)
    canvas.show()
    return "an SSD1306 answers, and should show the word chirpfix"


def _test_lookup(table: "bytearray | None") -> str:
    role = Settings().role
    if role == "anchor":
        raise _Skipped("an anchor needs none")
    if table is None:
        raise _Skipped("the site has no model yet")
    from chirpfix_core.fingerprint import MAX_HEARD, Fingerprint
    from chirpfix_core.lookup import Lookup
    from chirpfix_core.tracker import Tracker

    try:
        lookup = Lookup(table)
        tracker = Tracker(lookup)
    except (ValueError, MemoryError):
        raise Fault("Unusable model", "It is too large, or of another version. Train again.") from None
    if lookup.listen != (role == "listen"):
        raise Fault("Unusable model", "It is of the other mode.")
    # A site numbers its gateways and anchors from 1.
    fingerprint = Fingerprint([(number, -70 - 3 * number, 5) for number in range(1, MAX_HEARD + 1)], 0, 7)
    started_at = time.ticks_us()
    for _ in range(_FIXES):
        tracker.update(fingerprint, 10)
    fix_us = time.ticks_diff(time.ticks_us(), started_at) // _FIXES
    return f"{len(table)} bytes, one fix in {fix_us / 1000:.1f} ms"
