"""One labelled fingerprint in a listening beacon's survey log. Records are all of one size.

    format, SF, channel (2), visit (4), serial (2), place (2), MAX_HEARD x (anchor (2), -RSSI, SNR), CRC-32

`visit` is drawn at random for each visit to a place, and `serial` counts within it, so that equal readings
still give different records. Unused readings are zeros. All is little-endian.
"""

import binascii
import struct

from .fingerprint import Fingerprint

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


def with_checksum(body: bytes) -> bytes:
    return body + struct.pack("<I", binascii.crc32(body))
