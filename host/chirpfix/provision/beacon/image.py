"""The official MicroPython images."""

import hashlib
import struct
from pathlib import Path

from chirpfix.core.download import download
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.core.paths import cache_folder
from chirpfix.provision.beacon.chips import CHIPS, Chip

FILES_ADDRESS = 0x200000  # MicroPython's file system runs from here to the end of the flash

_DOWNLOADS = "https://micropython.org/resources/firmware"
_PARTITION_TABLE_ADDRESS = 0x8000
_PARTITION_MAGIC = b"\xaa\x50"
_APPLICATION_ADDRESS = 0x10000
_HEADER = struct.Struct("<BB10xH9x?")  # magic, segments, chip, whether a SHA-256 follows
_MAGIC = 0xE9


def official_url(chip: Chip) -> str:
    return f"{_DOWNLOADS}/{chip.image_name}-{chip.release}.bin"


def cached_path(chip: Chip) -> Path:
    return cache_folder() / official_url(chip).rpartition("/")[2]


def official_image(chip: Chip) -> Path:
    """The image, downloaded once."""
    path, url = cached_path(chip), official_url(chip)
    if not path.exists():
        advice = (
            f"Fetch an {chip.image_name} .bin from micropython.org another way, and give it with --image."
        )
        content = download(url, FILES_ADDRESS - chip.image_address, advice)
        check_image(content, url, chip)
        write_atomically(path, content)
    return path


def keep_image(image: Path) -> None:
    """Put an official image that the user has fetched in the cache."""
    for chip in CHIPS.values():
        if image.name.startswith(cached_path(chip).stem):
            check_image(content := image.read_bytes(), image, chip)
            return write_atomically(cached_path(chip), content)
    names = " or ".join(cached_path(chip).name for chip in CHIPS.values())
    raise ChirpfixError(f"{image} is not {names}. Another version goes to `chirpfix flash --image`.")


def check_image(content: bytes, origin: object, chip: Chip) -> None:
    """Refuse what would leave the board unable to boot, or would overwrite its files."""
    has_table = content.startswith(_PARTITION_MAGIC, _PARTITION_TABLE_ADDRESS - chip.image_address)
    magic, _, chip_id, _ = _HEADER.unpack_from(content.ljust(_HEADER.size))
    if not has_table or (magic, chip_id) != (_MAGIC, chip.image_chip_id):
        raise ChirpfixError(
            f"{origin} is not a MicroPython image for the {chip.title}. Use {chip.image_name}'s .bin file."
        )
    if chip.image_address + len(content) > FILES_ADDRESS:
        raise ChirpfixError(f"{origin} is too large: it would overwrite the board's files.")
    if not _is_whole(content[_APPLICATION_ADDRESS - chip.image_address :]):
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
