"""Writing fragments and settings to flash. Nothing of a download is kept in the heap."""

import json
import os
import struct

from chirpfix_core import updates
from chirpfix_core.settings import SETTINGS_FILE

from ..documents import read_json
from . import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def progress() -> "tuple[int, int, int, int]":
    """The latest package's id, its state, the bytes received and its size."""
    for name, state in ((updates.PARTIAL_FILE, updates.RECEIVING), (updates.COMPLETE_FILE, updates.COMPLETE)):
        header = files.read_start(name, updates.PACKAGE_HEADER_BYTES)
        if header:
            package, size, _ = struct.unpack(updates.PACKAGE_HEADER, header)
            return package, state, os.stat(name)[6], size
    package, state = files.read_result()
    return package, state, 0, 0


def store_fragment(package: int, offset: int, data: bytes) -> None:
    """Append the fragment if it is the next one. The first of another package replaces the download."""
    current, state, received, _ = progress()
    if package != current:
        if offset or len(data) < updates.PACKAGE_HEADER_BYTES:
            return
        files.remove(updates.COMPLETE_FILE)
        files.remove(updates.PARTIAL_FILE)
    elif state != updates.RECEIVING or offset != received:
        return
    try:
        with open(updates.PARTIAL_FILE, "ab") as file:  # after a power cut, littlefs has all of this or none
            file.write(data)
    except OSError:
        files.remove(updates.PARTIAL_FILE)
        files.write_result(package, updates.NO_SPACE)


def finish_download() -> bool:
    """Hand a download that has all its bytes to the installer. False if there is none."""
    _, state, received, size = progress()
    if state != updates.RECEIVING or received < size:
        return False
    os.rename(updates.PARTIAL_FILE, updates.COMPLETE_FILE)
    return True


def store_settings(changes: "dict[str, Any]") -> bool:
    """Replace the settings file in one step. False if it has these values already."""
    settings = read_json(SETTINGS_FILE)
    if all(settings.get(name) == value for name, value in changes.items()):
        return False
    settings.update(changes)
    with open(SETTINGS_FILE + files.STAGED, "w") as file:
        json.dump(settings, file)
    files.write(updates.UNREPORTED_FILE)
    os.rename(SETTINGS_FILE + files.STAGED, SETTINGS_FILE)
    return True
