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
