"""Checking a complete download, and putting its lookup and places in place of the old ones.

This runs at the start, before the old lookup is read, because the heap cannot hold two. The download is
given up only in the last step. After a power cut the next start therefore does every step again, and the
application never sees one new file beside an old one.
"""

import hashlib
import os
import struct

import deflate
import machine
from micropython import const

from chirpfix_core import updates
from chirpfix_core.settings import LOOKUP_FILE, PLACES_FILE, SETTINGS_FILE

from ..documents import read_json
from ..hardware import woken_by_button
from ..position import Position
from . import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CHUNK_BYTES = const(512)


def install_and_restart() -> None:
    """Never returns: the application needs a heap that nothing has broken up."""
    with open(updates.COMPLETE_FILE, "rb") as file:
        package, _, digest = struct.unpack(updates.PACKAGE_HEADER, file.read(updates.PACKAGE_HEADER_BYTES))
        state = _stage(file) if _digest_of_rest(file) == digest else updates.DAMAGED
    for name in (LOOKUP_FILE, PLACES_FILE):
        if state == updates.INSTALLED and files.exists(name + files.STAGED):
            os.rename(name + files.STAGED, name)
        files.remove(name + files.STAGED)
    files.write_result(package, state)
    os.rename(updates.COMPLETE_FILE, updates.UNREPORTED_FILE)
    if machine.reset_cause() == machine.DEEPSLEEP_RESET and not woken_by_button():
        machine.deepsleep(1)  # unlike a reset, this leaves the screen dark
    machine.reset()


def _digest_of_rest(file: "Any") -> bytes:
    digest = hashlib.sha256()
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
    return bytes(digest.digest())


def _stage(file: "Any") -> int:
    """Write the package's files beside the old ones. Returns INSTALLED, or the reason to refuse them."""
    file.seek(updates.PACKAGE_HEADER_BYTES)
    files.remove(LOOKUP_FILE + files.STAGED)  # flashing over USB may have been cut short
    try:
        body: Any = deflate.DeflateIO(file, deflate.RAW, updates.WINDOW_BITS)
        table = bytearray(int.from_bytes(body.read(4), "big"))
        if table:
            body.readinto(table)
            if not _can_run(table):
                return updates.UNUSABLE
            with open(LOOKUP_FILE + files.STAGED, "wb") as staged:
                staged.write(table)
        with open(PLACES_FILE + files.STAGED, "wb") as staged:
            while chunk := body.read(_CHUNK_BYTES):
                staged.write(chunk)
    except OSError:
        return updates.NO_SPACE
    except Exception:  # whatever a package holds, it must not stop the beacon from starting
        return updates.UNUSABLE
    return updates.INSTALLED


def _can_run(table: bytearray) -> bool:
    """The heap is emptier now than it will be, so a lookup that loads may still be too large."""
    from chirpfix_core.layout import beacon_room  # only now, since the table needs unbroken heap

    lookup = Position(table, read_json(SETTINGS_FILE).get("role") == "listen").lookup
    return lookup is not None and len(table) <= beacon_room(lookup.cells)
