"""Starting the application under a watchdog, and showing the faults that stop it."""

import sys
import time

import machine
from micropython import const

from .assemble import assemble
from .bring_up import open_board, open_display
from .buttons import Buttons
from .canvas import Canvas
from .fault import Fault
from .hardware import woken_by_button
from .layout import draw_fault

_WATCHDOG_MS = const(120_000)
_WATCHDOG_AT_THE_PROMPT_MS = const(86_400_000)  # the ESP32's cannot be stopped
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
    hardware = open_board()
    canvas = Canvas(open_display(hardware))
    attended = machine.reset_cause() != machine.DEEPSLEEP_RESET or woken_by_button()
    try:
        assemble(hardware, canvas, watchdog, table).run(attended)
    except Fault as fault:
        title, advice = fault.args
    except Exception as error:
        sys.print_exception(error)
        title, advice = "Firmware error", f"{type(error).__name__}. The serial port has the details."
    if attended:
        canvas.clear()
        draw_fault(canvas, title, advice, "Press: try again")
        canvas.show()
        buttons = Buttons()
        for _ in range(_FAULT_LIT_MS // 20):
            watchdog.feed()
            buttons.poll(hardware.buttons, True)
            if buttons.presses:
                machine.reset()
            time.sleep_ms(20)
    canvas.off()
    hardware.close_gps()
    hardware.deep_sleep(_FAULT_RETRY_MS)
