"""Checks on the names, EUIs and keys that users type."""

import re
import secrets
import unicodedata

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key

MAX_NAME_LENGTH = 200


def checked_name(name: str, what: str) -> str:
    name = unicodedata.normalize("NFC", name).strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ChirpfixError(f"the name of a {what} needs 1 to {MAX_NAME_LENGTH} characters: {name[:40]!r}")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise ChirpfixError(f"the name of a {what} cannot hold control characters: {name!r}")
    return name


def checked_hex(text: str, digits: int, what: str) -> str:
    """`text` as bare lower-case hex. The error does not repeat it, since it may be a key."""
    bare = re.sub(r"^(eui-|0x)|[-:\s]", "", text.strip().lower())
    if not re.fullmatch(f"[0-9a-f]{{{digits}}}", bare):
        raise ChirpfixError(f"{what} must be {digits} hex digits")
    return bare


def as_eui(name: str) -> str | None:
    """The name as 16 lower-case hex digits if it is an EUI in any usual spelling, or else None."""
    key = gateway_key(name)
    return key if re.fullmatch("[0-9a-f]{16}", key) else None


def made_up_eui() -> str:
    """A random EUI. It is marked as locally administered, so it cannot clash with a manufacturer's."""
    multicast_bit, local_bit = 1 << 56, 1 << 57
    return f"{secrets.randbits(64) & ~multicast_bit | local_bit:016x}"
