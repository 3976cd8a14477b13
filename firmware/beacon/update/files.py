"""Small operations on the files of an update, which chirpfix_core.updates names."""

import os
import struct

from chirpfix_core.updates import RESULT_FILE

_RESULT = ">IB"  # the id of the latest package that was installed or refused, and its state

STAGED = ".new"  # ends a file's name until it has been written whole


def exists(name: str) -> bool:
    try:
        os.stat(name)
    except OSError:
        return False
    return True


def remove(name: str) -> None:
    if exists(name):
        os.remove(name)


def read_start(name: str, count: int) -> bytes:
    """Empty for a missing file, and for one that a power cut caught being created."""
    try:
        with open(name, "rb") as file:
            return bytes(file.read(count))
    except OSError:
        return b""


def write(name: str, content: bytes = b"") -> None:
    with open(name, "wb") as file:
        file.write(content)


def read_result() -> "tuple[int, int]":
    size = struct.calcsize(_RESULT)
    package, state = struct.unpack(_RESULT, read_start(RESULT_FILE, size) or bytes(size))
    return package, state


def write_result(package: int, state: int) -> None:
    write(RESULT_FILE, struct.pack(_RESULT, package, state))
