"""Starting the application under a watchdog, and showing the faults that stop it.

A sleeping beacon does not hear its serial port. After a reset it stays awake for at least 30 seconds, and
Ctrl-C then stops it and calls off its watchdog.
"""

import sys
import time

import machine
from micropython import const

from drivers.radio import RadioError

from .buttons import Buttons
from .canvas import Canvas
from .fault import Fault
from .hardware import Hardware, woken_by_button
from .layout import draw_fault
from .loader import load_lasting_code, unload

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .anchor import Anchor
    from .app import Beacon

_WATCHDOG_MS = const(120_000)
_WATCHDOG_AT_THE_PROMPT_MS = const(86_400_000)  # the ESP32's cannot be stopped
_POLL_MS = const(20)
_FAULT_LIT_MS = const(300_000)
_FAULT_RETRY_MS = const(600_000)


def start(table: "bytearray | None") -> None:
    watchdog = machine.WDT(timeout=_WATCHDOG_MS)
    try:
        _run(table, watchdog)
    except (KeyboardInterrupt, Fault):  # the one fault that cannot be shown is an unreadable board.json
        machine.WDT(timeout=_WATCHDOG_AT_THE_PROMPT_MS)
        raise


def _run(table: "bytearray | None", watchdog: machine.WDT) -> None:
    load_lasting_code(bool(table))
    hardware, canvas = _open_screen()
    # Someone is probably looking, unless a timer ended a deep sleep.
    attended = machine.reset_cause() != machine.DEEPSLEEP_RESET or woken_by_button()
    try:
        _assemble(hardware, canvas, watchdog, table).run(attended)
    except Fault as fault:
        title, advice = fault.args
    except RadioError:
        title, advice = "Radio stopped", "Check the battery, the antenna and the radio's wiring."
    except Exception as error:
        sys.print_exception(error)
        title, advice = "Firmware error", f"{type(error).__name__}. The serial port has the details."
    from .bring_up import power_down

    power_down(hardware)
    if attended:
        canvas.clear()
        draw_fault(canvas, title, advice, "Press: try again")
        canvas.show()
        _reset_at_a_press(hardware, watchdog)
    canvas.off()
    hardware.deep_sleep(_FAULT_RETRY_MS)


def _open_screen() -> "tuple[Hardware, Canvas]":
    from .bring_up import open_board, open_display

    hardware = open_board()
    return hardware, Canvas(open_display(hardware))


def _assemble(
    hardware: Hardware, canvas: Canvas, watchdog: machine.WDT, table: "bytearray | None"
) -> "Beacon | Anchor":
    from .assemble import assemble

    application = assemble(hardware, canvas, watchdog, table)
    unload("assemble", "settings")
    return application


def _reset_at_a_press(hardware: Hardware, watchdog: machine.WDT) -> None:
    buttons = Buttons()
    for _ in range(_FAULT_LIT_MS // _POLL_MS):
        watchdog.feed()
        buttons.poll(hardware.buttons, True)
        if buttons.presses:
            machine.reset()
        time.sleep_ms(_POLL_MS)
