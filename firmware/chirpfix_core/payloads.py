"""What a beacon and its host say to each other on one port. docs/reference/payloads.md has the bytes.

This is the beacon's half. The host's is in chirpfix.core.payloads.
"""

import struct

from .fingerprint import MAX_DOWN, MAX_HEARD, MAX_RSSI, MIN_RSSI, NO_SNR, Fingerprint

PORT = 207
VERSION = 1

PLAIN = 0  # only to be heard
ECHO_REQUEST = 1  # asks for this frame's fingerprint
COLLECT = 2  # opens receive windows for an echo that the network still holds; asks for no new one
SURVEY_PLACE = 3
SURVEY_GPS = 4  # and 5 is in reports.py

MAX_PLACE_NUMBER = 65535
ECHO_FRAME_MASK = 0xFFFF

NO_BATTERY = 255
UPLINK_FORMATS = (">BB", ">BB", ">BB", ">BBH", ">BBiiBB")  # by kind


class PayloadError(ValueError):
    """The bytes are no payload of this version."""


class GpsFix:
    """A position in whole microdegrees, which 32-bit floats could not hold, and its quality."""

    def __init__(self, latitude_e6: int, longitude_e6: int, hdop_tenths: int, satellites: int) -> None:
        self.latitude_e6 = latitude_e6
        self.longitude_e6 = longitude_e6
        self.hdop_tenths = hdop_tenths
        self.satellites = satellites


class Uplink:
    """A beacon's message. `place` (the site's number) goes with SURVEY_PLACE and `gps` with SURVEY_GPS."""

    def __init__(
        self, kind: int, battery_percent: "int | None" = None, place: int = 0, gps: "GpsFix | None" = None
    ) -> None:
        self.kind = kind
        self.battery_percent = battery_percent
        self.place = place
        self.gps = gps


class Echo:
    """How the gateways heard an uplink. Only the low 16 bits of that uplink's `f_cnt` travel."""

    def __init__(self, f_cnt: int, fingerprint: Fingerprint) -> None:
        self.f_cnt = f_cnt & ECHO_FRAME_MASK
        self.fingerprint = fingerprint


def encode_uplink(uplink: Uplink) -> bytes:
    battery, gps = uplink.battery_percent, uplink.gps
    fields = [VERSION << 4 | uplink.kind, NO_BATTERY if battery is None else battery]
    if uplink.kind == SURVEY_PLACE:
        fields.append(uplink.place)
    elif gps:
        fields += [gps.latitude_e6, gps.longitude_e6, min(gps.hdop_tenths, 255), gps.satellites]
    return struct.pack(UPLINK_FORMATS[uplink.kind], *fields)


# An echo is a string of bit fields, most significant first, padded with zeros to whole bytes.
_HEADER_BITS = (4, 4, 16, 16, 4, 4)  # version, SF, frame, channel, gateways heard, gateways down
_READING_BITS = (12, 8, 6)  # gateway, -RSSI, SNR - NO_SNR
_DOWN_BITS = (12,)
_HEADER_BYTES = 6


def decode_echo(payload: bytes) -> Echo:
    if len(payload) < _HEADER_BYTES or payload[0] >> 4 != VERSION:
        raise PayloadError("not an echo of this version")
    heard, down = divmod(payload[_HEADER_BYTES - 1], 16)
    widths = echo_widths(heard, down)
    if heard > MAX_HEARD or down > MAX_DOWN or len(payload) != (sum(widths) + 7) // 8:
        raise PayloadError("the echo's length does not match its counts")
    packed, left = int.from_bytes(payload, "big"), 8 * len(payload)
    values = []
    for width in widths:
        left -= width
        values.append(packed >> left & (1 << width) - 1)
    first_down = len(values) - down
    readings = [
        (values[i], -values[i + 1], values[i + 2] + NO_SNR) for i in range(len(_HEADER_BITS), first_down, 3)
    ]
    if not all(MIN_RSSI <= rssi <= MAX_RSSI for _, rssi, _ in readings):
        raise PayloadError("the echo has an impossible RSSI")
    return Echo(values[2], Fingerprint(readings, values[3], values[1], tuple(values[first_down:])))


def echo_widths(heard: int, down: int) -> "tuple[int, ...]":
    return _HEADER_BITS + _READING_BITS * heard + _DOWN_BITS * down
