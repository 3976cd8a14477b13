"""What the built-in server must remember of each device's LoRaWAN session."""

import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import sqlalchemy as sa

from chirpfix.site.database import Database, put_rows
from chirpfix.site.schema import dev_nonces, pending_sessions, sessions

_as_row = attrgetter(*sessions.c.keys())
_HAS_BECOME_ACTIVE = sa.exists().where(
    sessions.c.dev_eui == pending_sessions.c.dev_eui, sessions.c.join_nonce >= pending_sessions.c.join_nonce
)


@dataclass
class Session:
    """The nonces are those of the join that began it. The counters are the lowest that are still unused."""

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

    def load(self, *, pending: bool = False) -> dict[str, Session]:
        """The active sessions by DevEUI, or the pending ones, in which no uplink has arrived yet."""
        table = pending_sessions if pending else sessions
        return {row.dev_eui: Session(*row) for row in self._database.rows(table.select())}

    def used_nonces(self) -> dict[str, list[int]]:
        """The DevNonces that each device has joined with, oldest first."""
        rows = self._database.rows(dev_nonces.select())
        return {dev_eui: list(struct.unpack(f"<{len(used) // 2}H", used)) for dev_eui, used in rows}

    def save_join(self, session: Session, used_nonces: Sequence[int], *, pending: bool) -> None:
        packed = struct.pack(f"<{len(used_nonces)}H", *used_nonces)
        with self._database.writing() as connection:
            put_rows(connection, pending_sessions if pending else sessions, [_as_row(session)])
            put_rows(connection, dev_nonces, [(session.dev_eui, packed)])

    def save(self, changed: Iterable[Session]) -> None:
        """Store active sessions in one transaction. It blocks: gather changes and call it from a thread."""
        if rows := list({session.dev_eui: _as_row(session) for session in changed}.values()):
            with self._database.writing() as connection:
                put_rows(connection, sessions, rows)
                connection.execute(pending_sessions.delete().where(_HAS_BECOME_ACTIVE))

    def forget(self, dev_euis: Collection[str]) -> None:
        if dev_euis:
            with self._database.writing() as connection:
                for dev_eui in dev_euis:
                    delete_sessions(connection, dev_eui)


def delete_sessions(connection: sa.Connection, dev_eui: str | None) -> None:
    """Delete a device's session keys and the record of its joins."""
    for table in sessions, pending_sessions, dev_nonces:
        connection.execute(table.delete().filter_by(dev_eui=dev_eui))
