"""The tokens that people were given, each with a name and a role.

They are kept in a file and not in the database, so that they work while the database is unavailable.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import filelock
import tomli_w

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.formats.toml import Section, read_toml
from chirpfix.site.registers.names import checked_name

MAX_TOKENS = 2000  # so that the file stays within the size that `read_toml` takes

Role = Literal["read", "survey", "admin"]


class Holder(Section):
    """The person or program that has a token. `digest` is the token's SHA-256."""

    name: str
    role: Role
    digest: str
    added: datetime | None = None


class _File(Section):
    format: Literal[1] = 1
    tokens: list[Holder] = []  # noqa: RUF012 (pydantic copies it)


def new_token() -> str:
    return secrets.token_urlsafe(24)


def digest_of(token: str) -> str:
    """A token has 192 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, path: Path) -> None:
        self.path = path

    def all(self) -> list[Holder]:
        return read_toml(self.path, _File).tokens if self.path.exists() else []

    def add(self, name: str, role: Role) -> str:
        """Make a token for `name`. It is returned only now, since only its digest is stored."""
        name, token = checked_name(name, "token"), new_token()
        with self._editing() as holders:
            if known := _named(holders, name):
                raise ChirpfixError(f"{known.name} has a token already. To replace it, remove it first.")
            if len(holders) >= MAX_TOKENS:
                raise ChirpfixError(f"A site may have up to {MAX_TOKENS} tokens. Remove one first.")
            added = datetime.now(UTC).replace(microsecond=0)
            holders.append(Holder(name=name, role=role, digest=digest_of(token), added=added))
        return token

    def remove(self, name: str) -> Holder:
        with self._editing() as holders:
            holder = _named(holders, checked_name(name, "token"))
            if holder is None:
                raise ChirpfixError(f"There is no token named {name!r}. `chirpfix token list` shows them.")
            holders.remove(holder)
        return holder

    @contextmanager
    def _editing(self) -> Iterator[list[Holder]]:
        """Without the lock, an addition could bring back a token that is being removed."""
        with filelock.FileLock(self.path.with_suffix(".lock")):
            holders = self.all()
            yield holders
            document = _File(tokens=holders).model_dump(exclude_none=True)
            write_atomically(self.path, tomli_w.dumps(document).encode())


def _named(holders: list[Holder], name: str) -> Holder | None:
    return next((holder for holder in holders if holder.name.casefold() == name.casefold()), None)
