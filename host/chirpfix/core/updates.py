"""The host's half of the payloads in chirpfix_core.updates."""

import hashlib
import struct
import zlib
from typing import Any, NamedTuple

from chirpfix_core import updates

# 222 bytes is the largest payload at SF7 that every region allows, even with a repeater.
FRAGMENT_BYTES = 222 - struct.calcsize(updates.FRAGMENT_HEADER)
MAX_WAIT_S = 0xFFFF
_LAST_STATES = {0x10: updates.NO_SPACE, updates.STATUS: updates.NO_MEMORY}  # of a status of version 1, and 2


class Status(NamedTuple):
    """`model` is the id of the lookup that the beacon runs. `settings` may lack those at their default."""

    package: int
    state: int
    received: int
    model: str | None
    settings: dict[str, Any]


def decode_status(payload: bytes) -> Status | None:
    """None if the payload is anything else: other makers' devices may use the port too."""
    try:
        settings = updates.unpack_settings(payload[struct.calcsize(updates.STATUS_HEADER) :])
    except ValueError:
        return None
    kind, package, state, received, model = struct.unpack_from(updates.STATUS_HEADER, payload)
    if state > _LAST_STATES.get(kind, -1):
        return None
    return Status(package, state, received, model.hex() if any(model) else None, settings)


def compress_contents(lookup: bytes, places: bytes) -> bytes:
    """The body of a package. With an empty `lookup`, the beacon keeps the one that it has."""
    return zlib.compress(len(lookup).to_bytes(4) + lookup + places, 9, -updates.WINDOW_BITS)


def encode_package(package: int, body: bytes) -> bytes:
    size = updates.PACKAGE_HEADER_BYTES + len(body)
    return struct.pack(updates.PACKAGE_HEADER, package, size, hashlib.sha256(body).digest()) + body


def encode_fragment(package: int, content: bytes, offset: int) -> bytes:
    header = struct.pack(updates.FRAGMENT_HEADER, updates.FRAGMENT, package, offset)
    return header + content[offset : offset + FRAGMENT_BYTES]


def encode_settings(settings: dict[str, Any]) -> bytes:
    return bytes([updates.SETTINGS]) + updates.pack_settings(settings)


def encode_wait(seconds: int) -> bytes:
    return struct.pack(updates.WAIT_FIELDS, updates.WAIT, min(seconds, MAX_WAIT_S))
