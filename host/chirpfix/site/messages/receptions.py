"""How a message's receptions are stored: as one value, so that a message costs one row to write or read."""

import hashlib
import math
import struct
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

# In order of gateway number. SNR is NaN where none was reported.
RECEPTION = np.dtype([("gateway", "<u2"), ("rssi", "<f8"), ("snr", "<f8")])
_ONE = struct.Struct("<Hdd")
# Arrival times are a value of their own, or NULL. A reception without an RSSI is stored only there.
ARRIVAL = np.dtype([("gateway", "<u2"), ("ns", "<u4")])
_ONE_ARRIVAL = struct.Struct("<HI")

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


def pack_down(numbers: tuple[int, ...]) -> bytes | None:
    return struct.pack(f"<{len(numbers)}H", *numbers) or None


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
