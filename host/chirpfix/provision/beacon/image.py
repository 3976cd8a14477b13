"""The official MicroPython image for the ESP32."""

import hashlib
import struct
from pathlib import Path

from chirpfix.core.download import download
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.core.paths import cache_folder

OFFICIAL_URL = "https://micropython.org/resources/firmware/ESP32_GENERIC-20260824-v1.29.0.bin"
IMAGE_ADDRESS = 0x1000
FILES_ADDRESS = 0x200000  # MicroPython's file system runs from here to the end of the flash

_LARGEST = FILES_ADDRESS - IMAGE_ADDRESS
_PARTITION_TABLE = 0x8000 - IMAGE_ADDRESS
_APPLICATION = 0x10000 - IMAGE_ADDRESS
_HEADER = struct.Struct("<BB10xH9x?")  # magic, segments, chip, whether a SHA-256 follows
_MAGIC, _ESP32 = 0xE9, 0


def cached_path(url: str) -> Path:
    return cache_folder() / url.rpartition("/")[2]


def official_image(url: str = OFFICIAL_URL) -> Path:
    """The image, downloaded once."""
    path = cached_path(url)
    if not path.exists():
        advice = "Fetch an ESP32_GENERIC .bin from micropython.org another way, and give it with --image."
        content = download(url, _LARGEST, advice)
        check_image(content, url)
        write_atomically(path, content)
    return path


def check_image(content: bytes, origin: object) -> None:
    """Refuse what would leave the board unable to boot, or would overwrite its files."""
    table = content[_PARTITION_TABLE : _PARTITION_TABLE + 2]
    if table != b"\xaa\x50" or _HEADER.unpack_from(content)[::2] != (_MAGIC, _ESP32):
        raise ChirpfixError(
            f"{origin} is not a MicroPython image for the original ESP32. Use ESP32_GENERIC's .bin file."
        )
    if len(content) > _LARGEST:
        raise ChirpfixError(f"{origin} is too large: it would overwrite the board's files.")
    if not _is_whole(content[_APPLICATION:]):
        raise ChirpfixError(f"{origin} is cut short or damaged. Download it again.")


def _is_whole(application: bytes) -> bool:
    try:
        magic, segments, _, hashed = _HEADER.unpack_from(application)
        end = _HEADER.size
        for _ in range(segments):
            end += 8 + struct.unpack_from("<4xI", application, end)[0]
    except struct.error:
        return False
    end = (end | 15) + 1  # padding, and a checksum byte
    intact = not hashed or hashlib.sha256(application[:end]).digest() == application[end : end + 32]
    return magic == _MAGIC and len(application) >= end and intact
