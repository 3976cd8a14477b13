"""How a message's receptions are stored: as one value, so that a message costs one row to write or read."""

import hashlib
import math
import struct
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.scans import BLE, WIFI, Heard, Scan, access_point_name

# In order of gateway number. SNR is NaN where none was reported.
RECEPTION = np.dtype([("gateway", "<u2"), ("rssi", "<f8"), ("snr", "<f8")])
_ONE = struct.Struct("<Hdd")
# Arrival times are a value of their own, or NULL. A reception without an RSSI is stored only there.
ARRIVAL = np.dtype([("gateway", "<u2"), ("ns", "<u4")])
_ONE_ARRIVAL = struct.Struct("<HI")
# So is a scan, in order of kind and address. It names no number, or passing phones would use them all up.
SCANNED = np.dtype([("access_point", ">u8"), ("rssi", "<f8")])
_ONE_SCANNED = struct.Struct("<8sd")
_KINDS = (WIFI, BLE)

Arrival = tuple[int, int]  # a gateway's number and `arrival_ns`


def pack(receptions: Iterable[tuple[int, float, float | None]]) -> bytes:
    """Pack (gateway number, RSSI, SNR) triples with distinct numbers."""
    # Adding zero turns -0.0 into 0.0, so that equal readings give equal bytes.
    return b"".join(
        [
            _ONE.pack(n, rssi + 0.0, math.nan if snr is None else snr + 0.0)
            for n, rssi, snr in sorted(receptions)
        ]
    )


def pack_arrivals(arrivals: Sequence[Arrival]) -> bytes | None:
    return b"".join([_ONE_ARRIVAL.pack(*arrival) for arrival in sorted(arrivals)]) if arrivals else None


def unpack_arrivals(packed: bytes | None) -> Sequence[Arrival]:
    return list(_ONE_ARRIVAL.iter_unpack(packed)) if packed else ()


def pack_scan(scan: Scan) -> bytes | None:
    if not scan:
        return None
    entries = sorted((access_point_key(kind, address), rssi) for kind, address, rssi in scan)
    return b"".join([_ONE_SCANNED.pack(*entry) for entry in entries])


def unpack_scan(packed: bytes | None) -> Scan:
    entries = _ONE_SCANNED.iter_unpack(packed or b"")
    return tuple(Heard(_KINDS[key[1]], key[2:], rssi) for key, rssi in entries)


def access_point_key(kind: str, address: bytes) -> bytes:
    return _KINDS.index(kind).to_bytes(2) + address


def name_of_key(number: int) -> str:
    """The access point that a value in SCANNED stands for."""
    key = number.to_bytes(8)
    return access_point_name(_KINDS[key[1]], key[2:])


def pack_down(numbers: tuple[int, ...]) -> bytes | None:
    return struct.pack(f"<{len(numbers)}H", *numbers) if numbers else None


def digest(packed: bytes) -> int:
    """With its device and time, this identifies a message."""
    return int.from_bytes(hashlib.blake2b(packed, digest_size=8).digest(), signed=True)


def unpack(packed: bytes) -> list[tuple[int, float, float | None]]:
    return [
        (number, rssi, None if math.isnan(snr) else snr) for number, rssi, snr in _ONE.iter_unpack(packed)
    ]


def unpack_many(
    packed: pl.Series, kind: np.dtype[np.void] = RECEPTION
) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """The row that each reception belongs to, and the receptions."""
    counts = packed.bin.size().to_numpy() // kind.itemsize
    return np.repeat(np.arange(len(packed)), counts), np.frombuffer(b"".join(packed.to_list()), kind)


def unpack_down(packed: bytes | None) -> tuple[int, ...]:
    return struct.unpack(f"<{len(packed) // 2}H", packed) if packed else ()
