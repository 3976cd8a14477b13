"""A whole site in one zip file. Its database is stored as SQLite, whichever kind the site uses."""

import errno
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.formats.toml import read_toml
from chirpfix.site import schema
from chirpfix.site.database import Database, insert_rows, resume_message_ids, sqlite_url
from chirpfix.site.folder import (
    DATABASE_FILE,
    LISTEN_MODEL_FILE,
    MODEL_FILE,
    PREVIOUS_MODEL_FILE,
    SECRETS_FILE,
    SETTINGS_FILE,
    Site,
)
from chirpfix.site.settings import OWNER_ONLY, Secrets, Settings

_MARK = b"chirpfix backup, format "
_FORMAT = b"1"
# The two ledgers hold what has been spent of the duty cycle and of the network's downlinks.
_COPIED = (MODEL_FILE, LISTEN_MODEL_FILE, PREVIOUS_MODEL_FILE, "airtime.json", "downlinks.json")
_FILES = (SETTINGS_FILE, SECRETS_FILE, DATABASE_FILE, *_COPIED)
# A changed byte may also claim a password or an unknown method (RuntimeError), or spoil a name.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)


def back_up(site: Site, path: Path) -> None:
    """Write the site as it is at one moment, even while it is being served. The file holds every key."""
    if path.exists() and _format_of(path) is None:
        raise ChirpfixError(f"{path} exists and is not a backup; choose another name")
    path.parent.stat()
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as scratch:
        snapshot, partial = Path(scratch, DATABASE_FILE), Path(scratch, "backup")
        with closing(Database(sqlite_url(snapshot))) as copy:
            copy.migrate()
            _copy_rows(site.database, copy)
        partial.touch(OWNER_ONLY)
        with zipfile.ZipFile(
            partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.comment = _MARK + _FORMAT
            for name in _FILES:
                file = snapshot if name == DATABASE_FILE else site.folder / name
                if file.exists():
                    archive.write(file, name)
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)


def restore(path: Path, folder: Path, database: str | None = None) -> Site:
    """Make a new site in `folder` from a backup. `database` is as for `Site.create`."""
    if (found := _format_of(path)) != _FORMAT:
        cause = "written by a newer chirpfix" if found else "not a chirpfix backup, or cut short"
        raise ChirpfixError(f"{path}: {cause}")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # Unpacked beside the site: the system's temporary folder is often too small.
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=folder) as name:
        scratch = Path(name)
        _unpack(path, scratch)
        settings = read_toml(scratch / SETTINGS_FILE, Settings)
        secrets = read_toml(scratch / SECRETS_FILE, Secrets).root if (scratch / SECRETS_FILE).exists() else {}
        secrets.pop("database_password", None)
        with closing(Database(sqlite_url(scratch / DATABASE_FILE))) as saved:
            saved.migrate()
            site = Site.create(folder, settings.region, database)
            try:
                _copy_rows(saved, site.database)
                site.configure(**settings.model_dump(exclude={"database"}))
                for secret in secrets.items():
                    site.set_secret(*secret)
                for file in filter(Path.exists, map(scratch.joinpath, _COPIED)):
                    write_atomically(folder / file.name, file.read_bytes())
            except BaseException:
                _discard(site)
                raise
    return site


def _format_of(path: Path) -> bytes | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment.removeprefix(_MARK) if archive.comment.startswith(_MARK) else None
    except _DAMAGE:
        return None


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename in _FILES]
            if not {SETTINGS_FILE, DATABASE_FILE} <= {member.filename for member in members}:
                raise zipfile.BadZipFile("the settings or the database are missing")
            if (needed := 2 * sum(member.file_size for member in members)) > shutil.disk_usage(folder).free:
                raise ChirpfixError(f"{path}: restoring it needs {needed >> 20} MB of free disk space")
            archive.extractall(folder, members)
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # such as a full disk
            raise
        raise ChirpfixError(f"{path}: the backup is damaged: {error}") from None


def _copy_rows(source: Database, target: Database) -> None:
    with source.reading() as reader, target.writing() as writer:
        writer.execute(schema.changes.delete())
        for table in schema.metadata.sorted_tables:
            query = table.select().order_by(*table.primary_key).execution_options(yield_per=4096)
            for rows in reader.execute(query).partitions():
                if any(isinstance(column.type, sa.JSON) for column in table.c):  # needs encoding
                    writer.execute(table.insert(), [row._asdict() for row in rows])
                else:
                    insert_rows(writer, list(table.c), rows)
        resume_message_ids(writer)


def _discard(site: Site) -> None:
    """Take back a site that was only just made, so that half a restore cannot pass for a whole one."""
    site.close()
    for name in _FILES:
        (site.folder / name).unlink(missing_ok=True)
    if not site.database.is_sqlite:
        with closing(site.database), site.database.writing() as connection:
            schema.metadata.drop_all(connection)
            connection.exec_driver_sql("DROP TABLE alembic_version")
