"""What the built-in server must remember of each device's LoRaWAN session."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from chirpfix.site.database import Database, put_rows
from chirpfix.site.schema import sessions

_as_row = attrgetter(*sessions.c.keys())


@dataclass
class Session:
    """The nonces are those of the last join. The counters are the lowest that are still unused."""

    dev_eui: str
    dev_nonce: int
    join_nonce: int
    dev_addr: int
    nwk_s_key: bytes = field(repr=False)
    app_s_key: bytes = field(repr=False)
    f_cnt_up: int = 0
    f_cnt_down: int = 0


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self) -> dict[str, Session]:
        """Every session, by DevEUI."""
        return {row.dev_eui: Session(*row) for row in self._database.rows(sessions.select())}

    def save(self, changed: Iterable[Session]) -> None:
        """Store sessions in one transaction. It blocks: gather the changes and call it from a thread."""
        if rows := list({session.dev_eui: _as_row(session) for session in changed}.values()):
            with self._database.writing() as connection:
                put_rows(connection, sessions, rows)

    def forget(self, dev_euis: Collection[str]) -> None:
        if dev_euis:
            with self._database.writing() as connection:
                for dev_eui in dev_euis:
                    connection.execute(sessions.delete().filter_by(dev_eui=dev_eui))
