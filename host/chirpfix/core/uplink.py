"""One uplink, the same whichever network reported it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Reception(NamedTuple):
    gateway: str  # a `gateway_key`: the EUI where the network gives one
    rssi: float
    snr: float | None
    # Where the network says that the gateway is. Either both are known or neither.
    latitude: float | None = None
    longitude: float | None = None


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
    down: tuple[str, ...] = ()
    device_name: str | None = None  # on the network server
    route: Any = field(default=None, repr=False)  # how the source can answer it, or None if it cannot
    answered: bool = False  # whether the service has already had its chance to answer it


def gateway_position(latitude: Any, longitude: Any) -> tuple[float, float] | tuple[None, None]:
    """Check coordinates from a network's JSON. Networks report a gateway that has none as 0, 0."""
    are_numbers = type(latitude) in (int, float) and type(longitude) in (int, float)
    if are_numbers and abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude, longitude) != (0, 0):
        return float(latitude), float(longitude)
    return None, None


def is_signal(rssi: Any, snr: Any) -> bool:
    """Whether a receiver could have measured these. An RSSI of 0 is what a missing one turns into."""
    return (
        type(rssi) in (int, float)
        and -200 < rssi < 0
        and (snr is None or (type(snr) in (int, float) and -64 <= snr <= 64))
    )
