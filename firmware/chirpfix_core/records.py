"""One labelled fingerprint in a listening beacon's survey log. Records are all of one size.

    format, SF, channel (2), visit (4), serial (2), place (2), MAX_HEARD x (anchor (2), -RSSI, SNR), CRC-32

`visit` is drawn at random for each visit to a place, and `serial` counts within it, so that equal readings
still give different records. Unused readings are zeros. All is little-endian.
"""

import binascii
import struct

from .fingerprint import MAX_HEARD, Fingerprint

RECORD_FORMAT = 1
RECORD_BYTES = 64
HEADER_FORMAT = "<BBHIHH"
READING_FORMAT = "<HBb"
BODY_BYTES = RECORD_BYTES - 4


def encode_record(visit: int, serial: int, place: int, fingerprint: Fingerprint) -> bytes:
    body = struct.pack(
        HEADER_FORMAT, RECORD_FORMAT, fingerprint.sf, fingerprint.channel, visit, serial, place
    )
    for anchor, rssi, snr in fingerprint.readings:
        body += struct.pack(READING_FORMAT, anchor, -rssi, snr)
    return with_checksum(body + bytes(BODY_BYTES - len(body)))


def decode_record(record: bytes) -> "tuple[int, int, Fingerprint] | None":
    """Its visit, place and fingerprint, or None if it is damaged. ValueError if it is of another format."""
    if record != with_checksum(record[:BODY_BYTES]):
        return None
    version, sf, channel, visit, _, place = struct.unpack_from(HEADER_FORMAT, record)
    if version != RECORD_FORMAT:
        raise ValueError
    slots = [struct.unpack_from(READING_FORMAT, record, BODY_BYTES - 4 * (n + 1)) for n in range(MAX_HEARD)]
    readings = [(anchor, -loss, snr) for anchor, loss, snr in slots if anchor]
    return visit, place, Fingerprint(readings, channel, sf)


def with_checksum(body: bytes) -> bytes:
    return body + struct.pack("<I", binascii.crc32(body))
