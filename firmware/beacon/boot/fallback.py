"""Doing without a model that has stopped the beacon, until the next power-on, update or flashing."""

import os

import machine

from chirpfix_core.updates import FAILED_FILE, NO_MEMORY, UNREPORTED_FILE, UNUSABLE

from ..update import files


def failure_of(error: Exception) -> int:
    """The state by which a status says why a model does not run."""
    return NO_MEMORY if isinstance(error, MemoryError) else UNUSABLE


def set_model_aside(error: Exception) -> None:
    files.write(UNREPORTED_FILE)
    files.write(FAILED_FILE, bytes((failure_of(error),)))


def model_failure() -> int:
    """Why the model was set aside, or 0 if this start is to use it."""
    failure = files.read_start(FAILED_FILE, 1)
    if failure and machine.reset_cause() == machine.PWRON_RESET:
        os.rename(FAILED_FILE, UNREPORTED_FILE)
        return 0
    return failure[0] if failure else 0
