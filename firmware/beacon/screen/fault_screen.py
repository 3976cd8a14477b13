"""Showing a fault that has stopped the beacon, and trying again later."""

import time

import machine
from micropython import const

from ..boot.bring_up import open_board, open_display, power_down
from ..buttons import Buttons
from ..fault import Fault
from .canvas import Canvas
from .layout import draw_fault

_POLL_MS = const(20)
_LIT_MS = const(300_000)
_FLASHABLE_MS = const(30_000)  # as long as any beacon stays awake after a reset
_RETRY_MS = const(600_000)


def show_and_sleep(fault: Fault, watchdog: machine.WDT, attended: bool) -> None:
    """Never returns. It sets the board up anew, since the application may not have come that far."""
    try:
        hardware = open_board()
    except Fault as unreadable:
        # No pin is known, and a guess could drive one of the flash chip's. But the battery can be spared.
        print(*unreadable.args, sep=": ")
        if attended:
            time.sleep_ms(_FLASHABLE_MS)
        machine.deepsleep(_RETRY_MS)
    canvas = Canvas(open_display(hardware))
    power_down(hardware)
    if attended:
        draw_fault(canvas, fault.args[0], fault.args[1], "Press: try again")
        canvas.show()
        buttons = Buttons()
        for _ in range(_LIT_MS // _POLL_MS):
            watchdog.feed()
            buttons.poll(hardware.buttons, True)
            if buttons.presses:
                machine.reset()
            time.sleep_ms(_POLL_MS)
    canvas.off()
    hardware.deep_sleep(_RETRY_MS)
