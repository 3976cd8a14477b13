"""Checking a complete download, starting with its lookup on trial, and only then replacing the old files.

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
from chirpfix_core.settings import LOOKUP_FILE, PLACES_FILE
from drivers.radio import RadioError

from ..boot.fallback import failure_of
from ..boot.rehearsal import rehearse
from ..fault import Fault
from . import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CHUNK_BYTES = const(512)
_NEW_LOOKUP_FILE = LOOKUP_FILE + files.STAGED


def install(watchdog: machine.WDT) -> None:
    """Install or refuse the download. The board must be restarted afterwards."""
    with open(updates.COMPLETE_FILE, "rb") as file:
        package, _, digest = struct.unpack(updates.PACKAGE_HEADER, file.read(updates.PACKAGE_HEADER_BYTES))
        if _digest_of_rest(file) != digest:
            state = updates.DAMAGED
        elif files.exists(updates.TRIAL_FILE) and machine.reset_cause() != machine.PWRON_RESET:
            state = updates.UNUSABLE  # its trial has hung or crashed the processor
        else:
            state = _stage(file)
    if state == updates.INSTALLED and files.exists(_NEW_LOOKUP_FILE):
        state = _try_lookup(watchdog)
    if state == updates.INSTALLED:
        files.remove(updates.FAILED_FILE)
    for name in (LOOKUP_FILE, PLACES_FILE):
        if state == updates.INSTALLED and files.exists(name + files.STAGED):
            os.rename(name + files.STAGED, name)
        files.remove(name + files.STAGED)
    files.write_result(package, state)
    files.remove(updates.TRIAL_FILE)
    os.rename(updates.COMPLETE_FILE, updates.UNREPORTED_FILE)


def _digest_of_rest(file: "Any") -> bytes:
    digest = hashlib.sha256()
    while chunk := file.read(_CHUNK_BYTES):
        digest.update(chunk)
    return bytes(digest.digest())


def _stage(file: "Any") -> int:
    """Write the package's files beside the old ones. Returns INSTALLED, or the reason to refuse them."""
    file.seek(updates.PACKAGE_HEADER_BYTES)
    files.remove(_NEW_LOOKUP_FILE)  # flashing over USB may have been cut short
    try:
        body: Any = deflate.DeflateIO(file, deflate.RAW, updates.WINDOW_BITS)
        lookup_bytes = int.from_bytes(body.read(4), "big")
        if lookup_bytes:
            from chirpfix_core.layout import BEACON_BYTES

            if lookup_bytes > BEACON_BYTES:
                return updates.NO_MEMORY
            with open(_NEW_LOOKUP_FILE, "wb") as staged:
                for offset in range(0, lookup_bytes, _CHUNK_BYTES):
                    staged.write(body.read(min(_CHUNK_BYTES, lookup_bytes - offset)))
        with open(PLACES_FILE + files.STAGED, "wb") as staged:
            while chunk := body.read(_CHUNK_BYTES):
                staged.write(chunk)
        files.write(updates.TRIAL_FILE)
    except OSError:
        return updates.NO_SPACE
    except Exception as error:  # whatever a package holds, it must not stop the beacon from starting
        return failure_of(error)
    return updates.INSTALLED


def _try_lookup(watchdog: machine.WDT) -> int:
    """This module is in the heap as well, so a lookup that passes has room to spare in a real start."""
    try:
        lookup = rehearse(watchdog, _NEW_LOOKUP_FILE)[0].schedule.position.lookup
    except (Fault, RadioError, KeyboardInterrupt):  # no fault of the model's, which gets another trial
        files.remove(updates.TRIAL_FILE)
        raise
    except Exception as error:
        print("The new model cannot start:", repr(error))
        return failure_of(error)
    from chirpfix_core.layout import beacon_room  # only now: it loads the kernel, which is the loader's to do

    assert lookup
    return updates.INSTALLED if len(lookup.table) <= beacon_room(lookup.cells) else updates.NO_MEMORY
