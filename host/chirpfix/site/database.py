"""Connections, transactions and migrations. All that differs between SQLite and PostgreSQL is here."""

import sqlite3
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar

import polars as pl
import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.site import schema

LOCK_WAIT_S = 10
# Long jobs commit this often, so that they never keep the live service waiting.
ROWS_PER_TRANSACTION = 20_000
_ROWS_PER_STATEMENT = 512
_VALUES_PER_STATEMENT = 5000  # SQLite takes 32,766, and a statement may use a list several times
_CHECKPOINT_WAIT_MS = 100

Topic = Literal["registry", "labels"]
T = TypeVar("T")


def chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Slices that are short enough for one SQL `IN`."""
    for start in range(0, len(values), _VALUES_PER_STATEMENT):
        yield values[start : start + _VALUES_PER_STATEMENT]


def sqlite_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path.absolute()))


def postgres_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
    except (sa.exc.ArgumentError, ValueError):
        pass
    raise ChirpfixError("the database URL must look like postgresql://USER:PASSWORD@HOST/NAME")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, hide_parameters=True, connect_args={"timeout": LOCK_WAIT_S})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        connection.isolation_level = None  # otherwise the driver begins no transaction for reads
        for pragma in (
            "journal_mode = WAL",
            "foreign_keys = ON",
            "cache_size = -32000",
            "secure_delete = ON",
        ):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A transaction that reads before it writes is refused at once, with no wait, unless it locks first.
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
        )

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    waits = {"connect_timeout": 10, "options": f"-c lock_timeout={LOCK_WAIT_S}s"}
    try:
        return sa.create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=waits)
    except ImportError:
        raise ChirpfixError("PostgreSQL needs its driver: pip install 'chirpfix[postgres]'") from None


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.is_sqlite = url.drivername == "sqlite"
        self.name = url.database if self.is_sqlite else f"database {url.database} at {url.host}"
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)

    @contextmanager
    def writing(self, topic: Topic | None = None) -> Iterator[sa.Connection]:
        """A write transaction. Those with the same `topic` run one at a time, and count as edits of it."""
        with self.reporting(), self.engine.execution_options(writes=True).begin() as connection:
            if topic:
                count_edit(connection, topic)
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A connection whose queries all see the same snapshot."""
        with self.reporting(), self.engine.connect() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turns the driver's errors into ours."""
        try:
            yield
        except sa.exc.DBAPIError as error:
            # Only the first line: PostgreSQL goes on to quote the row, which may hold keys.
            cause = f"{self.name}: {str(error.orig).strip().splitlines()[0]}"
            refused = isinstance(error, sa.exc.DataError | sa.exc.IntegrityError)
            raise (ChirpfixError if refused else DatabaseUnavailable)(cause) from None
        except UnicodeDecodeError:  # SQLite's own complaint quotes the damaged bytes
            raise DatabaseUnavailable(f"{self.name}: the database is damaged") from None

    def rows(self, query: sa.Select[*tuple[Any, ...]]) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        with self.reading() as connection:
            return connection.execute(query).all()

    def edits(self, topic: Topic) -> int:
        """A number that grows whenever any process edits the registries, or the labels."""
        return int(self.rows(sa.select(schema.changes.c.edits).filter_by(topic=topic))[0][0])

    def revision(self) -> str | None:
        """The version of the stored format, or None where no site has been made."""
        with self.reading() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]

    def migrate(self, models: Mapping[str, Mapping[str, int]]) -> None:
        """Bring the tables up to the present version, all or nothing.

        `models` has the place numbers of the site's models by model id, which show what has been renamed.
        """
        with self.writing() as connection:
            self.migrate_in(connection, models)

    def migrate_in(
        self, connection: sa.Connection, models: Mapping[str, Mapping[str, int]] | None = None
    ) -> None:
        from alembic import command, config, util  # slow to import, and seldom needed

        alembic = config.Config()
        alembic.set_main_option("script_location", "chirpfix.site:migrations")
        alembic.attributes.update(connection=connection, models=models or {})
        try:
            command.upgrade(alembic, "head")
        except util.CommandError:
            raise ChirpfixError(f"{self.name}: written by a newer chirpfix; upgrade this one") from None

    def snapshot(self, path: Path) -> None:
        """Write the database as it is at one moment to a new SQLite file."""
        if self.is_sqlite:
            with self._outside_transaction() as cursor:
                cursor.execute("VACUUM INTO ?", [str(path.absolute())])
            return
        with closing(Database(sqlite_url(path))) as copy, copy.writing() as connection:
            copy.migrate_in(connection)
            self.copy_rows(connection)

    def copy_rows(self, target: sa.Connection) -> None:
        """Copy every table into a database that has just been created."""
        target.execute(schema.changes.delete())
        with closing(self._all_rows()) as batches:
            for table, rows in batches:
                if any(isinstance(column.type, sa.JSON) for column in table.c):  # these need encoding
                    target.execute(table.insert(), [row._asdict() for row in rows])
                else:
                    insert_rows(target, list(table.c), rows)
        if target.dialect.name == "postgresql":  # new messages must count on from the highest id
            target.exec_driver_sql("SELECT setval('messages_id_seq', max(id)) FROM messages")

    def _all_rows(self) -> Generator[tuple[sa.Table, Sequence[sa.Row[*tuple[Any, ...]]]]]:
        with self.reading() as connection:
            for table in schema.metadata.sorted_tables:
                query = table.select().order_by(*table.primary_key).execution_options(yield_per=4096)
                for rows in connection.execute(query).partitions():
                    yield table, rows

    def empty_journal(self) -> bool:
        """Overwrite the deleted rows that SQLite's files still hold. False if a reader still needs them."""
        if not self.is_sqlite:
            return True
        with self._outside_transaction() as cursor:
            # Writers are locked out while this waits, and an export can read for minutes.
            cursor.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return not cursor.fetchone()[0]
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {round(LOCK_WAIT_S * 1000)}")

    @contextmanager
    def _outside_transaction(self) -> Iterator[Any]:
        with self.reporting(), closing(self.engine.raw_connection()) as connection:
            try:
                yield connection.cursor()
            except sqlite3.Error as error:
                raise DatabaseUnavailable(f"{self.name}: {error}") from None

    def close(self) -> None:
        self.engine.dispose()


def count_edit(connection: sa.Connection, topic: Topic) -> None:
    connection.execute(
        schema.changes.update().filter_by(topic=topic).values(edits=schema.changes.c.edits + 1)
    )


def read_frame(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], types: Mapping[str, Any]
) -> pl.DataFrame:
    """The rows of `query`, under the names and types of `types`."""
    parts = [pl.DataFrame(schema=types)]
    # Small parts keep few Python objects alive, which spares the garbage collector.
    for rows in connection.execute(query.execution_options(yield_per=2000)).partitions():
        parts.append(pl.DataFrame(dict(zip(types, zip(*rows, strict=True), strict=True)), types))
    return pl.concat(parts, rechunk=True)


def insert_rows(
    connection: sa.Connection,
    columns: Sequence[sa.Column[Any]],
    rows: Sequence[Sequence[Any]],
    on_conflict: str = "DO NOTHING",
) -> int:
    """Insert many rows of plain values, and return how many went in.

    On SQLite rows share a statement, because its driver gives up the GIL for each one, and a thread beside a
    busy event loop is slow to get it back. Sizes are powers of two, so that few statements are prepared.
    """
    names = ", ".join(f'"{column.name}"' for column in columns)

    def statement(mark: str, count: int) -> str:
        values = ", ".join([f"({', '.join([mark] * len(columns))})"] * count)
        return f"INSERT INTO {columns[0].table} ({names}) VALUES {values} ON CONFLICT {on_conflict}"

    if rows and connection.dialect.name == "postgresql":  # its driver is slow to parse long statements
        return connection.exec_driver_sql(statement("%s", 1), list(map(tuple, rows))).rowcount
    start = inserted = 0
    while start < len(rows):
        largest_power_of_two = 1 << ((len(rows) - start).bit_length() - 1)
        count = min(largest_power_of_two, _ROWS_PER_STATEMENT)
        values = tuple(chain.from_iterable(rows[start : start + count]))
        inserted += connection.exec_driver_sql(statement("?", count), values).rowcount
        start += count
    return inserted


def put_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[Any]]) -> None:
    """Insert whole rows. One whose key, the first column, exists already replaces the stored row."""
    key, *others = (f'"{column.name}"' for column in table.c)
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    insert_rows(connection, list(table.c), rows, f"({key}) DO UPDATE SET {changes}")


def last_message_id(connection: sa.Connection) -> int:
    return next_number(connection, schema.messages.c.id) - 1


def next_number(connection: sa.Connection, column: sa.Column[int]) -> int:
    return (connection.scalar(sa.select(sa.func.max(column))) or 0) + 1
