"""The host's half of a beacon's formats: it reads uplinks, reports and log records, and writes echoes.

The layouts, and the halves that a beacon runs, are in `chirpfix_core`.
"""

import struct

from chirpfix_core import payloads, records, reports, scans
from chirpfix_core.fingerprint import MAX_DOWN, MAX_HEARD, NO_SNR, Fingerprint
from chirpfix_core.payloads import PayloadError

_MAX_STATUS = 2


def decode_uplink(payload: bytes) -> payloads.Uplink:
    """Read an uplink on the beacons' port. Other makers' devices may use it too, which is a PayloadError."""
    kind, _ = _split_uplink(payload)
    _, battery, *fields = struct.unpack_from(payloads.UPLINK_FORMATS[kind], payload)
    message = payloads.Uplink(kind, battery if battery <= 100 else None)
    if kind == payloads.SURVEY_PLACE:
        message.place = fields[0]
    elif kind == payloads.SURVEY_GPS:
        if not _is_on_earth(*fields[:2]):
            raise PayloadError("the GPS fix is not on Earth")
        message.gps = payloads.GpsFix(*fields)
    return message


def decode_scan(payload: bytes) -> list[tuple[bytes, int]]:
    """The address and RSSI of each access point in a beacon's uplink. Empty for any other payload."""
    try:
        return list(struct.iter_unpack(scans.ENTRY_FORMAT, _split_uplink(payload)[1]))
    except PayloadError:
        return []


def _split_uplink(payload: bytes) -> tuple[int, bytes]:
    """Its kind, and the bytes of its scan."""
    version, kind = divmod(payload[0], 16) if payload else (0, 0)
    if kind < len(payloads.UPLINK_FORMATS):
        scan_at = struct.calcsize(payloads.UPLINK_FORMATS[kind])
        entries, rest = divmod(len(payload) - scan_at, scans.ENTRY_BYTES)
        expected = scans.VERSION_WITH_SCAN if entries else payloads.VERSION
        if entries >= 0 and not rest and version == expected:
            return kind, payload[scan_at:]
    raise PayloadError("not a beacon's uplink of this version")


def encode_echo(echo: payloads.Echo) -> bytes:
    """Pack an echo into at most 51 bytes. Only the first MAX_HEARD readings and MAX_DOWN down are sent."""
    fingerprint = echo.fingerprint
    readings, down = fingerprint.readings[:MAX_HEARD], fingerprint.down[:MAX_DOWN]
    values = [payloads.VERSION, fingerprint.sf, echo.f_cnt, fingerprint.channel, len(readings), len(down)]
    for gateway, rssi, snr in readings:
        values += [gateway, -rssi, snr - NO_SNR]
    values.extend(down)
    widths = payloads.echo_widths(len(readings), len(down))
    packed = 0
    for value, width in zip(values, widths, strict=True):
        if not 0 <= value < 1 << width:
            raise PayloadError("the fingerprint has a value that an echo cannot carry")
        packed = packed << width | value
    padding_bits = -sum(widths) % 8
    return (packed << padding_bits).to_bytes((sum(widths) + padding_bits) // 8, "big")


def decode_report(payload: bytes) -> tuple[int, int, int, tuple[int, int, int, int]] | None:
    """The status, place, percent and point of `encode_report`, or None if the payload is anything else."""
    if len(payload) != reports.REPORT_BYTES or payload[0] != payloads.VERSION << 4 | reports.REPORT:
        return None
    flags, place, percent, first, second, radius = struct.unpack(reports.REPORT_FORMAT, payload)[2:]
    unit, status = divmod(flags, 16)
    off_earth = unit == reports.MICRODEGREES and not _is_on_earth(first, second)
    if unit > reports.MICRODEGREES or status > _MAX_STATUS or percent > 100 or off_earth:
        return None
    return status, place, percent, (unit, first, second, radius)


def decode_record(record: bytes) -> tuple[int, int, Fingerprint] | None:
    """A log record's visit, place and fingerprint; None if it is damaged, ValueError for another format."""
    body = record[: records.BODY_BYTES]
    if record != records.with_checksum(body):
        return None
    version, sf, channel, visit, _, place = struct.unpack_from(records.HEADER_FORMAT, body)
    if version != records.RECORD_FORMAT:
        raise ValueError(f"a survey record of format {version}")
    slots = struct.iter_unpack(
        records.READING_FORMAT, body[-MAX_HEARD * struct.calcsize(records.READING_FORMAT) :]
    )
    readings = [(anchor, -loss, snr) for anchor, loss, snr in slots if anchor]
    return visit, place, Fingerprint(readings, channel, sf)


def _is_on_earth(latitude_e6: int, longitude_e6: int) -> bool:
    return abs(latitude_e6) <= 90_000_000 and abs(longitude_e6) <= 180_000_000
