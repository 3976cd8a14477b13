"""The Wi-Fi radios in and around the simulated floor. Their sizes are common figures for 2.4 GHz indoors."""

import zlib
from typing import NamedTuple

CHANNEL = 6  # for all, since interference is not modelled
EIRP_DBM = 17
LOSS_AT_1_M_DB = 40.2
WALL_DB = 5.0
FADING = (2.0, 0.2)  # dB, and the metres over which it changes
SCAN_DB = 2.5  # noise from one scan to the next
MISSED = 0.1  # the share of addresses that do not answer a scan in time
SENSITIVITY_DBM = -92
HOTSPOT_SHARE = 0.1  # of stops, at which somebody's phone is near
HOTSPOT_DBM = -60

_CEILING_DB = 15.0
_NEXT_DOOR_DB = 12.0


class AccessPoint(NamedTuple):
    """One radio. `loss_db` is that of the ceilings and outer walls in between."""

    x: float
    y: float
    networks: tuple[str, ...] = ("office",)  # each has its own address; a hidden one has no name
    loss_db: float = 0


class Network(NamedTuple):
    """One row of a scan, as `WLAN.scan` begins it."""

    name: bytes
    address: bytes
    channel: int
    rssi: int


# Three on the floor, as an office has for coverage alone. The rest are the neighbours'.
ACCESS_POINTS = {
    "west": AccessPoint(3.0, 4.0, ("office", "guests", "printers")),
    "corridor": AccessPoint(12.0, 8.5, ("office", "guests", "printers")),
    "east": AccessPoint(21.0, 13.0, ("office", "guests", "printers")),
    "above-west": AccessPoint(4.0, 14.0, ("studio", ""), _CEILING_DB),
    "above-east": AccessPoint(19.0, 3.0, ("studio", ""), _CEILING_DB),
    "below-south": AccessPoint(11.0, 2.0, ("shop",), _CEILING_DB),
    "below-north": AccessPoint(14.0, 15.0, ("shop",), _CEILING_DB),
    "next-door-west": AccessPoint(-8.0, 5.0, ("dentist",), _NEXT_DOOR_DB),
    "next-door-east": AccessPoint(33.0, 10.0, ("lawyer",), _NEXT_DOOR_DB),
    "flat": AccessPoint(10.0, 12.0, ("flat_nomap",), _CEILING_DB),
}


def address_of(radio: str, network: int = 0) -> bytes:
    """The address of a radio's n-th network. The second has another last digit, the third the local bit."""
    serial = zlib.crc32(radio.encode()) & 0xFFFFF0
    first = 0x3C if network < 2 else 0x3E
    return bytes([first, 0x9A, 0x07]) + (serial + network % 2).to_bytes(3, "big")
