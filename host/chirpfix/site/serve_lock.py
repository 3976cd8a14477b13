"""One `serve` to a site. Two would each report the other's devices away, and send every notification."""

from contextlib import suppress
from typing import Self

import filelock
import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.site.folder import SERVE_LOCK_FILE, Site

_ADVISORY_KEY = int.from_bytes(b"chirpfix")
# By default PostgreSQL would keep the lock of a machine that has lost its power for two hours.
_KEEP_ALIVE = "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"


class ServeLock:
    """Locks the folder and, since several folders can name one PostgreSQL database, that too."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._file = filelock.FileLock(site.folder / SERVE_LOCK_FILE, blocking=False)
        self._connection: sa.Connection | None = None

    def __enter__(self) -> Self:
        try:
            self._file.acquire()
        except filelock.Timeout:
            raise ChirpfixError(
                f"{self._site.folder.absolute()} is already being served, or an import is being located"
            ) from None
        try:
            self.renew()
        except ChirpfixError:
            self._file.release()
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        self._disconnect()
        self._file.release()

    def renew(self) -> None:
        """Take the database's lock again if PostgreSQL has restarted. This waits for the database."""
        database = self._site.database
        if database.is_sqlite:
            return
        try:
            with database.reporting():
                if self._is_connected():
                    return
                self._connection = database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
                self._connection.exec_driver_sql(_KEEP_ALIVE)
                locked = self._connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_ADVISORY_KEY)))
        except DatabaseUnavailable:
            self._disconnect()
            raise
        if not locked:
            self._disconnect()
            raise ChirpfixError(
                f"{database.name} is already being served from another folder or machine. "
                "To divide the load, give each `serve` a site and a database of its own."
            )

    def _is_connected(self) -> bool:
        if self._connection:
            try:
                self._connection.exec_driver_sql("SELECT 1")
            except sa.exc.DBAPIError:
                self._disconnect()
        return self._connection is not None

    def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            with suppress(sa.exc.SQLAlchemyError):  # the lock has gone with the connection
                connection.execute(sa.select(sa.func.pg_advisory_unlock_all()))
            connection.close()
