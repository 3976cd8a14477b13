"""The model file: a lookup and its card, with a version and a checksum. See docs/reference/formats.md."""

import hashlib
import json
import struct
from dataclasses import asdict
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.model.card import Card
from chirpfix.model.geolocation.timing import Timing

MAGIC = b"CHIRPFIX"
VERSION = 3  # earlier versions have fewer keys on their card
MAX_BYTES = 64 * 1024**2
_HEADER = struct.Struct("<8sIII")  # magic, version, bytes of lookup, bytes of card
_DIGEST_BYTES = hashlib.sha256().digest_size


def model_id(table: bytes) -> str:
    """How a site remembers a lookup: when it was trained, and which beacons were given it."""
    return hashlib.sha256(table).hexdigest()[:12]


def write_model(path: Path, table: bytes, card: Card) -> None:
    text = json.dumps(asdict(card), ensure_ascii=False, separators=(",", ":")).encode()
    content = _HEADER.pack(MAGIC, VERSION, len(table), len(text)) + table + text
    write_atomically(path, content + hashlib.sha256(content).digest())


def check_replaceable(path: Path) -> None:
    """Refuse, before a long training run, a path that cannot be written or that holds something else."""
    if not path.parent.is_dir():
        raise ChirpfixError(f"{path}: there is no folder {path.parent}.")
    if path.exists() and path.suffix != ".cfx":
        with path.open("rb") as file:
            if not MAGIC.startswith(file.read(len(MAGIC))):
                raise ChirpfixError(f"{path}: this file is not a model, so it will not be overwritten.")


def read_model(path: Path) -> tuple[bytes, Card]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES)
    if not content.startswith(MAGIC):
        raise ChirpfixError(f"{path}: this is not a chirpfix model. `chirpfix train` writes one.")
    cut_short = ChirpfixError(f"{path}: the model file is truncated. Copy it again, or train again.")
    if len(content) < _HEADER.size:
        raise cut_short
    _, version, table_bytes, card_bytes = _HEADER.unpack_from(content)
    if not 1 <= version <= VERSION:
        raise ChirpfixError(
            f"{path}: the model file has format version {version}, and this chirpfix reads 1 to {VERSION}. "
            "Upgrade chirpfix."
        )
    card_at = _HEADER.size + table_bytes
    end = card_at + card_bytes
    if len(content) < end + _DIGEST_BYTES:
        raise cut_short
    if hashlib.sha256(content[:end]).digest() != content[end:]:
        raise ChirpfixError(f"{path}: the model file is damaged: its checksum does not match.")
    try:
        fields = dict(json.loads(content[card_at:end]))
        fields["timing"] = Timing(**fields.get("timing", {}))
        return content[_HEADER.size : card_at], Card(**fields)
    except (ValueError, TypeError, RecursionError) as error:
        raise ChirpfixError(f"{path}: the model's card is unreadable ({error}).") from error
