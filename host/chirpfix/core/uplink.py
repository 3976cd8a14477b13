"""One uplink, the same whichever network reported it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from chirpfix.core.coordinates import is_position
from chirpfix.core.scans import Scan

SECOND_NS = 1_000_000_000  # arrival times name no second, so they are compared modulo this

_NANOSECONDS = re.compile(r"[0-9]{1,20}")
_SECONDS = re.compile(r"[0-9T:-]{1,20}(?:\.([0-9]{1,9}))?[sZ]")  # protobuf's Duration or Timestamp


class Reception(NamedTuple):
    gateway: str  # a `gateway_key`: the EUI where the network gives one
    rssi: float | None  # None only beside an arrival time
    snr: float | None
    # Where the network says that the gateway is. Either both are known or neither.
    latitude: float | None = None
    longitude: float | None = None
    arrival_ns: int | None = None  # the gateway's fine timestamp, within the second


@dataclass(slots=True)
class Uplink:
    """`receptions` lists no gateway twice, and is empty if none was named.

    `device` is the DevEUI in lower-case hex, or the network's name for a device without one.
    `time` is in seconds since 1970, by the network server's clock and never a gateway's.
    `down` holds the gateways that cannot have reported it, because they were transmitting or are slow.
    """

    device: str
    time: float
    receptions: list[Reception]
    f_cnt: int | None = None
    sf: int | None = None
    frequency_hz: int | None = None
    port: int = 0
    payload: bytes = b""
    decoded: Mapping[str, Any] | None = None  # by the network's payload formatter
    scan: Scan = ()  # taken from the payload by `formats.logs.scans.with_scans`
    scan_group: int | None = None  # what the parts share of a scan that is split over several uplinks
    down: tuple[str, ...] = ()
    device_name: str | None = None  # on the network server
    registered: tuple[float, float] | None = None  # its latitude and longitude in that server's registry
    route: Any = field(default=None, repr=False)  # how the source can answer it, or None if it cannot
    answered: bool = False  # whether the service has already had its chance to answer it
    is_stored_scan: bool = False  # whether it is only a scan, which a later uplink has brought
    replaces_ghosts: bool = False  # whether a ghost of it, on another channel, may have been delivered


def gateway_position(latitude: Any, longitude: Any) -> tuple[float, float] | tuple[None, None]:
    """Check coordinates from a network's JSON. Networks report a gateway that has none as 0, 0."""
    are_numbers = type(latitude) in (int, float) and type(longitude) in (int, float)
    return _checked_position(latitude, longitude) if are_numbers else (None, None)


@lru_cache(maxsize=4096)  # a gateway repeats its coordinates with every reception
def _checked_position(latitude: float, longitude: float) -> tuple[float, float] | tuple[None, None]:
    return (float(latitude), float(longitude)) if is_position(latitude, longitude) else (None, None)


def arrival_time(stamp: Any) -> int | None:
    """The nanoseconds within the second of a fine timestamp from JSON, or None if it is not one.

    No float is involved, since at today's GPS time its steps are 71 m.
    """
    if type(stamp) is int:
        return stamp % SECOND_NS if stamp >= 0 else None  # Basics Station writes -1 for none
    if type(stamp) is float and stamp.is_integer() and 0 <= stamp < 2**53:
        return int(stamp) % SECOND_NS
    if type(stamp) is str:
        if _NANOSECONDS.fullmatch(stamp):
            return int(stamp) % SECOND_NS
        if seconds := _SECONDS.fullmatch(stamp):
            return int((seconds[1] or "").ljust(9, "0"))
    return None


def strength(reception: Reception) -> tuple[float, float]:
    """Orders a gateway's copies of one message."""
    return reception.rssi or -999, reception.snr or 0


def merged_copies(one: Reception, other: Reception) -> Reception:
    """The stronger of a gateway's two copies, with the other's arrival time if it has none."""
    stronger, weaker = (other, one) if strength(other) > strength(one) else (one, other)
    if stronger.arrival_ns is None and weaker.arrival_ns is not None:
        return stronger._replace(arrival_ns=weaker.arrival_ns)
    return stronger


def is_signal(rssi: Any, snr: Any) -> bool:
    """Whether a receiver could have measured these. An RSSI of 0 is what a missing one turns into."""
    return (
        type(rssi) in (int, float)
        and -200 < rssi < 0
        and (snr is None or (type(snr) in (int, float) and -64 <= snr <= 64))
    )
