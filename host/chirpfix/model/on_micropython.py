"""Running the kernel on real MicroPython, compiled as for a beacon and in a beacon's heap."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.micropython.compiler import Target, compile_firmware
from chirpfix.core.micropython.runtime import find_micropython
from chirpfix.core.paths import FIRMWARE
from chirpfix_core import kernel

HEAP_BYTES = 100_000
_BEACONS_LOOKUP_BYTES = 32 * 1024  # a larger table gets as much more heap as it needs

# The heap is locked around the kernel, so that an allocation there would be an error.
_PROGRAM = """
import micropython, os, sys
from chirpfix_core import kernel, layout

table = bytearray(os.stat("table")[6])
with open("table", "rb") as file:
    file.readinto(table)
work = layout.make_work(table)
message = layout.words(kernel.MESSAGE_WORDS + work[kernel.GATEWAYS])
head, readings = memoryview(message)[: kernel.MESSAGE_WORDS], memoryview(message)[kernel.MESSAGE_WORDS :]
fix, track = layout.words(kernel.FIX_WORDS), layout.new_track(work[kernel.CELLS])
with open("messages", "rb") as messages, open("fixes", "wb") as fixes:
    while messages.readinto(head):
        messages.readinto(readings[: message[kernel.READINGS]])
        micropython.heap_lock()
        kernel.locate(table, work, message, 1, fix, track)
        micropython.heap_unlock()
        fixes.write(fix)
"""


def locate_on_micropython(table: bytes, words: NDArray[np.int32], count: int) -> NDArray[np.int32]:
    micropython = find_micropython()
    heap = HEAP_BYTES + 2 * max(len(table) - _BEACONS_LOOKUP_BYTES, 0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compile_firmware(folder / "chirpfix_core", Target.of_program(micropython), FIRMWARE / "chirpfix_core")
        (folder / "table").write_bytes(table)
        words.tofile(folder / "messages")
        command = [str(micropython), "-X", f"heapsize={heap}", "-c", _PROGRAM]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise ChirpfixError(
                f"MicroPython could not run the lookup: {(done.stderr + done.stdout).strip()}"
            )
        return np.fromfile(folder / "fixes", np.int32).reshape(count, kernel.FIX_WORDS)
