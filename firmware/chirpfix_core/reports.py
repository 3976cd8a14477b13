"""The uplink in which a listening beacon tells the host where it has found itself."""

import struct

from .payloads import NO_BATTERY, VERSION

REPORT = 5  # its kind, beside those of payloads.py

NO_POINT, CENTIMETRES, MICRODEGREES = range(3)
# Version and kind, battery, unit and status, place, percent sure, two coordinates, radius in decimetres.
REPORT_FORMAT = ">BBBHBiiH"
REPORT_BYTES = struct.calcsize(REPORT_FORMAT)


def encode_report(
    battery_percent: "int | None", status: int, place: int, percent: int, point: "tuple[int, int, int, int]"
) -> bytes:
    """`status` is a Fix's. `point` is the unit, x and y or latitude and longitude, and the radius."""
    unit, first, second, radius = point
    battery = NO_BATTERY if battery_percent is None else battery_percent
    fields = (unit << 4 | status, place, percent, first, second, min(radius, 0xFFFF))
    return struct.pack(REPORT_FORMAT, VERSION << 4 | REPORT, battery, *fields)


def decode_report(payload: bytes) -> "tuple[int, int, int, tuple[int, int, int, int]] | None":
    """The status, place, percent and point of `encode_report`, or None if the payload is anything else."""
    if len(payload) != REPORT_BYTES or payload[0] != VERSION << 4 | REPORT:
        return None
    flags, place, percent, first, second, radius = struct.unpack(REPORT_FORMAT, payload)[2:]
    unit, status = divmod(flags, 16)
    off_earth = unit == MICRODEGREES and (abs(first) > 90_000_000 or abs(second) > 180_000_000)
    if unit > MICRODEGREES or status > 2 or percent > 100 or off_earth:
        return None
    return status, place, percent, (unit, first, second, radius)
