"""Reading the lookup, which needs one unbroken stretch of heap. This module imports nothing that is large."""

import gc
import os

from chirpfix_core.settings import LOOKUP_FILE


def read_table() -> "bytearray | None":
    """None if there is no model, and empty if there is no room for it."""
    gc.threshold(4096)  # frequent collections pack what is loaded next, and keep the free heap in one piece
    try:
        table = bytearray(os.stat(LOOKUP_FILE)[6])
        with open(LOOKUP_FILE, "rb") as file:
            file.readinto(table)  # type: ignore[attr-defined, unused-ignore]
    except OSError:
        return None
    except MemoryError:
        return bytearray()
    return table
