"""The scans in raw payloads: of our own beacons, the SenseCAP T1000 and the Milesight AT101.

Other devices use the same ports, so a payload counts only if its frames end exactly where it does.
"""

import math
import struct
from typing import NamedTuple

from chirpfix.core.payloads import decode_scan
from chirpfix.core.scans import BLE, WIFI, Heard
from chirpfix_core import payloads

_T1000_PORT = 5
_AT101_PORT = 85

_ENTRY = struct.Struct("6sb")  # an address and its RSSI

# The T1000-A and B, by a frame's first byte: the length of each frame, and the kind and slots of a scan.
_T1000_BYTES = {
    0x01: 47,
    0x02: 16,
    0x03: 32,
    0x04: 10,
    0x05: 5,
    0x06: 22,
    0x07: 42,
    0x08: 35,
    0x09: 18,
    0x0A: 38,
    0x0B: 31,
    0x0C: 1,
    0x0D: 5,
    0x0F: 17,
    0x10: 13,
    0x11: 14,
    0x1B: 48,
    0x1C: 41,
}
_T1000_SCANS = dict.fromkeys((0x07, 0x0A, 0x1B), (WIFI, 4)) | dict.fromkeys((0x08, 0x0B, 0x1C), (BLE, 3))
_T1000_HEAD = struct.Struct(">5xI")  # it ends with the time of the scan
# The T1000-E sends one frame: its kind, and where the count of its entries stands.
_T1000_E_SCANS = {0x20: (WIFI, 13), 0x21: (BLE, 13), 0x23: (WIFI, 7), 0x24: (BLE, 7)}

# The AT101's records, by their first two bytes: the length of the value that follows.
_AT101_SCAN = 0x06D9  # a group, an entry and the state of motion
_AT101_BYTES = {
    0x0175: 1,
    0x0367: 2,
    0x8367: 3,
    0x0488: 9,
    0x8488: 9,
    0x0500: 1,
    0x0700: 1,
    0x20CE: 12,
    _AT101_SCAN: 9,
}


class Found(NamedTuple):
    """Entries as a payload lists them, and when they were heard: seconds since 1970, or NaN if unknown."""

    entries: list[Heard]
    time: float = math.nan
    group: int | None = None  # as `Uplink.scan_group`


def scans_in_frames(port: int, payload: bytes) -> list[Found]:
    if port == payloads.PORT:
        entries = [Heard(WIFI, address, rssi) for address, rssi in decode_scan(payload)]
        return [Found(entries, math.nan)] if entries else []
    if port == _T1000_PORT and payload:
        return _t1000_e(payload) if payload[0] in _T1000_E_SCANS else _t1000(payload)
    return _at101(payload) if port == _AT101_PORT else []


def _t1000(payload: bytes) -> list[Found]:
    found = []
    while payload:
        size = _T1000_BYTES.get(payload[0], 0)
        if not 0 < size <= len(payload):
            return []
        if payload[0] in _T1000_SCANS:
            kind, slots = _T1000_SCANS[payload[0]]
            entries = _entries(kind, payload[_T1000_HEAD.size :][: slots * _ENTRY.size])
            found.append(Found(entries, *_T1000_HEAD.unpack_from(payload)))
        payload = payload[size:]
    return found


def _t1000_e(payload: bytes) -> list[Found]:
    kind, count_at = _T1000_E_SCANS[payload[0]]
    listed = payload[count_at + 1 :]
    is_whole = listed and len(listed) == payload[count_at] * _ENTRY.size
    return [Found(_entries(kind, listed))] if is_whole else []


def _at101(payload: bytes) -> list[Found]:
    entries, group = [], None
    while payload:
        record, payload = int.from_bytes(payload[:2]), payload[2:]
        size = _AT101_BYTES.get(record, 0)
        if not 0 < size <= len(payload):
            return []
        if record == _AT101_SCAN:
            entries += _entries(WIFI, payload[1 : 1 + _ENTRY.size])
            group = payload[0]
        payload = payload[size:]
    return [Found(entries, group=group)] if entries else []


def _entries(kind: str, listed: bytes) -> list[Heard]:
    return [Heard(kind, address, rssi) for address, rssi in _ENTRY.iter_unpack(listed)]
