"""A whole site in one zip file. Its database is stored as SQLite, whichever kind the site uses."""

import errno
import glob
import logging
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import filelock

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.core.phrases import listed
from chirpfix.formats.toml import read_toml
from chirpfix.site.database import Database, sqlite_url
from chirpfix.site.folder import (
    DATABASE_FILE,
    PLAIN_FILES,
    SECRETS_FILE,
    SETTINGS_FILE,
    SITE_FILES,
    TOKENS_FILE,
    Site,
    claim_folder,
    initialising,
    places_of_models,
)
from chirpfix.site.registers.tokens import Tokens
from chirpfix.site.settings import OWNER_ONLY, Secrets, Settings

log = logging.getLogger(__name__)

_MAX_NAMED_HOLDERS = 30
_MARK = b"chirpfix backup, format "
_FORMAT = b"1"
_UNFINISHED = ".unfinished"
# A changed byte may also claim a password or an unknown method (RuntimeError), or spoil a name.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)


def back_up(site: Site, path: Path) -> None:
    """Write the site as it is at one moment, even while it is being served. The file holds every key."""
    if path.is_dir():
        raise ChirpfixError(f"{path} is a folder. Name a file, or add --keep N to keep several backups in it")
    if path.exists() and _format_of(path) is None:
        raise ChirpfixError(f"{path} exists and is not a backup; choose another name")
    path.parent.stat()
    with _backup_lock(site):
        _write_backup(site, path)


def back_up_rotating(site: Site, folder: Path, keep: int) -> Path:
    """Write a new backup into `folder`, and then delete all but the site's newest `keep`. Returns its path.

    The files are numbered, so that a wrong date cannot make a new backup look old.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    name = site.folder.resolve().name
    pattern = re.compile(rf"{re.escape(name)}-(\d{{5,}})-\d{{4}}-\d\d-\d\d\.backup")
    with _backup_lock(site):
        for leftover in folder.glob(f"{glob.escape(name)}-*{_UNFINISHED}"):
            if pattern.fullmatch(leftover.stem):
                shutil.rmtree(leftover)
        older = sorted(
            (int(match[1]), file) for file in folder.iterdir() if (match := pattern.fullmatch(file.name))
        )
        number = older[-1][0] + 1 if older else 1
        path = folder / f"{name}-{number:05}-{datetime.now(UTC):%F}.backup"
        _write_backup(site, path)
        for _, file in older[: max(len(older) + 1 - keep, 0)]:
            file.unlink()
    return path


@contextmanager
def _backup_lock(site: Site) -> Iterator[None]:
    try:
        with filelock.FileLock(site.folder / "backup.lock", blocking=False):
            yield
    except filelock.Timeout:
        raise ChirpfixError("This site is being backed up already. Wait until that ends.") from None


def _write_backup(site: Site, path: Path) -> None:
    # If the process is killed, this folder stays in plain sight until the next backup deletes it.
    scratch = path.with_name(path.name + _UNFINISHED)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(0o700)
    try:
        snapshot, partial = scratch / DATABASE_FILE, scratch / "backup"
        site.database.snapshot(snapshot)
        partial.touch(OWNER_ONLY)
        with zipfile.ZipFile(
            partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.comment = _MARK + _FORMAT
            for name in SITE_FILES:
                file = snapshot if name == DATABASE_FILE else site.folder / name
                if file.exists():
                    archive.write(file, name)
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        shutil.rmtree(scratch)


def restore(path: Path, folder: Path, database: str | None = None, *, with_tokens: bool = False) -> Site:
    """Make a new site in `folder` from a backup. `database` is as for `Site.create`.

    Tokens come back only `with_tokens`, since a backup cannot know which were removed after it.
    """
    if (found := _format_of(path)) != _FORMAT:
        cause = "written by a newer chirpfix" if found else "not a chirpfix backup, or cut short"
        raise ChirpfixError(f"{path}: {cause}")
    # The backup is unpacked beside the site, because the system's temporary folder is often too small.
    with claim_folder(folder) as scratch:
        _unpack(path, scratch)
        settings = read_toml(scratch / SETTINGS_FILE, Settings).model_dump()
        secrets = read_toml(scratch / SECRETS_FILE, Secrets).root if (scratch / SECRETS_FILE).exists() else {}
        secrets.pop("database_password", None)
        if not with_tokens:
            _leave_out_tokens(Tokens(scratch / TOKENS_FILE))
            _retire_shared_tokens(secrets, has_webhooks=settings["network"] != "builtin")
        with closing(Database(sqlite_url(scratch / DATABASE_FILE))) as saved:
            saved.migrate(places_of_models(scratch))
            with initialising(folder, settings, secrets, database) as connection:
                saved.copy_rows(connection)
                for file in filter(Path.exists, map(scratch.joinpath, PLAIN_FILES)):
                    write_atomically(folder / file.name, file.read_bytes())
    return Site.open(folder)


def _leave_out_tokens(tokens: Tokens) -> None:
    if holders := tokens.all():
        log.warning(
            "The tokens of %s are left out, since some may have been removed after the backup. Make new ones "
            "with `chirpfix token add`, or restore into a new folder with --with-tokens.",
            listed([f"{holder.name} ({holder.role})" for holder in holders], _MAX_NAMED_HOLDERS),
        )
        tokens.path.unlink()


def _retire_shared_tokens(secrets: dict[str, str], *, has_webhooks: bool) -> None:
    """The site makes new ones. A network's webhook still sends the old one, and must lose no uplink."""
    secrets.pop("read_token", None)
    if (token := secrets.pop("http_token", None)) and has_webhooks:
        secrets.setdefault("webhook_token", token)
    log.warning("The shared tokens are new, so earlier links no longer open the page. `serve` prints a link.")


def _format_of(path: Path) -> bytes | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment.removeprefix(_MARK) if archive.comment.startswith(_MARK) else None
    except _DAMAGE:
        return None


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename in SITE_FILES]
            if not {SETTINGS_FILE, DATABASE_FILE} <= {member.filename for member in members}:
                raise zipfile.BadZipFile("the settings or the database are missing")
            if (needed := 2 * sum(member.file_size for member in members)) > shutil.disk_usage(folder).free:
                raise ChirpfixError(f"{path}: restoring it needs {needed >> 20} MB of free disk space")
            archive.extractall(folder, members)
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # such as a full disk
            raise
        raise ChirpfixError(f"{path}: the backup is damaged: {error}") from None
