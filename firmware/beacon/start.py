"""Starting the application under a watchdog, and deciding what follows if it fails.

A sleeping beacon does not hear its serial port. After a reset it stays awake for at least 30 seconds, and
Ctrl-C then stops it and calls off its watchdog.

This module imports little, so that a failure to load the rest is handled here too.
"""

import sys

import machine
from micropython import const

from chirpfix_core.settings import LOOKUP_FILE
from chirpfix_core.updates import COMPLETE_FILE
from drivers.radio import RadioError

from .boot import fallback
from .fault import Fault
from .update.files import exists

_WATCHDOG_MS = const(120_000)
_WATCHDOG_AT_THE_PROMPT_MS = const(86_400_000)  # the ESP32's cannot be stopped


def start() -> None:
    watchdog = machine.WDT(timeout=_WATCHDOG_MS)
    # Someone is probably looking, unless a timer ended a deep sleep.
    attended = machine.reset_cause() != machine.DEEPSLEEP_RESET or machine.wake_reason() == machine.EXT0_WAKE
    try:
        fault = _run(watchdog, attended)
        if fault:
            from .screen.fault_screen import show_and_sleep

            show_and_sleep(fault, watchdog, attended)
    except KeyboardInterrupt:
        machine.WDT(timeout=_WATCHDOG_AT_THE_PROMPT_MS)
        raise
    if not attended:
        machine.deepsleep(1)  # unlike a reset, this leaves the screen dark
    machine.reset()


def _run(watchdog: machine.WDT, attended: bool) -> "Fault | None":
    """Returns what has stopped the beacon, or None if it only needs to start again with an empty heap."""
    has_model = has_started = False
    try:
        from .boot.loader import load_application, read_role, reserve_memory

        if exists(COMPLETE_FILE):
            reserve_memory(read_role())  # before unpacking makes the heap grow
            from .update.installer import install

            install(watchdog)
            return None
        failure = fallback.model_failure()
        has_model = not failure and exists(LOOKUP_FILE)
        application = load_application(watchdog, LOOKUP_FILE if has_model else None, failure)
        has_started = True
        application.run(attended)
    except Fault as fault:
        return fault
    except RadioError:
        return Fault("Radio stopped", "Check the battery, the antenna and the radio's wiring.")
    except Exception as error:
        sys.print_exception(error)
        if not has_model or (has_started and not isinstance(error, MemoryError)):
            return Fault("Firmware error", f"{type(error).__name__}. The serial port has the details.")
        fallback.set_model_aside(error)
    return None
