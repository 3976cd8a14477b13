"""The test that flashing ends with. It sends no LoRa frame and saves nothing.

Each line that it prints starts with "ok", "skipped" or "FAILED". The last is "self-test passed" or
"self-test FAILED".
"""

import gc
import sys

from machine import WDT
from micropython import const

from chirpfix_core.settings import LOOKUP_FILE

from .fault import Fault
from .update.files import exists

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_WATCHDOG_MS = const(86_400_000)  # it cannot be stopped, and someone may stay at the prompt


class _Skipped(Exception):
    pass


def run() -> None:
    # The start comes first, since it needs an empty heap.
    start = _outcome("start", _test_start)
    lines = [_outcome("radio", _test_radio), _outcome("screen", _test_screen), start]
    print("\n".join(lines))
    print("self-test FAILED" if any(line.startswith("FAILED") for line in lines) else "self-test passed")


def _outcome(part: str, test: "Callable[[], str]") -> str:
    try:
        return f"ok      {part}: {test()}"
    except _Skipped as reason:
        return f"skipped {part}: {reason}"
    except Fault as fault:
        return f"FAILED  {part}: {fault.args[0]}. {fault.args[1]}"
    except Exception as error:
        return f"FAILED  {part}: {type(error).__name__}: {error}"


def _test_start() -> str:
    watchdog = WDT(timeout=_WATCHDOG_MS)
    if not exists(LOOKUP_FILE):
        from .boot.loader import load_application

        return f"without a model; {_test_memory(load_application(watchdog, None))}"
    from .boot.rehearsal import rehearse

    beacon, fix_us = rehearse(watchdog, LOOKUP_FILE)
    lookup = beacon.schedule.position.lookup
    assert lookup
    model = f"a lookup of {len(lookup.table)} bytes, one fix in {fix_us / 1000:.1f} ms"
    return f"{model}; {_test_memory(beacon)}"


def _test_memory(application: object) -> str:
    """While `application` is still in the heap. A beacon that scans must have room for that too."""
    wifi = sys.modules.get("beacon.scan.wifi")
    found = f"a scan keeps {len(wifi.scan())} access points; " if wifi else ""
    gc.collect()
    return f"{found}{gc.mem_free()} bytes free"


def _test_radio() -> str:
    from drivers.radio import RadioError

    from .boot.bring_up import open_board, open_radio
    from .boot.settings import Settings

    radio = open_radio(open_board(), Settings().first_channel_hz)
    try:
        if not radio.oscillator_runs():
            raise RadioError
    except RadioError:
        raise Fault("No oscillator", "The radio answers but has no clock. Is it a TCXO edition?") from None
    return f"an {type(radio).__name__.upper()} answers, and its oscillator runs"


def _test_screen() -> str:
    from .boot.bring_up import open_board, open_display
    from .boot.settings import Settings
    from .screen.canvas import Canvas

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
