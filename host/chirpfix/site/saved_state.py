"""What a service keeps to go on after a restart: small JSON documents, and how far each output has come."""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from chirpfix.site.database import Database, insert_rows, last_message_id, put_rows
from chirpfix.site.messages.live import LocatedMessage, stored_after
from chirpfix.site.schema import changes, messages, saved_state

_FORWARDED = "forwarded"


class StateStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, key: str, value: object) -> None:
        with self._database.writing() as connection:
            put_rows(connection, saved_state, [(key, json.dumps(value))])

    def load(self, key: str) -> Any:
        """The document saved under `key`, or None."""
        rows = self._database.rows(saved_state.select().filter_by(key=key))
        return json.loads(rows[0].value) if rows else None

    def load_cursor(self, reader: str) -> int | None:
        """The id of the last event that a reader has saved as handled, if it has saved one."""
        rows = self._database.rows(sa.select(changes.c.edits).filter_by(topic=f"events read by {reader}"))
        return rows[0][0] if rows else None

    def save_cursor(self, reader: str, event_id: int) -> None:
        with self._database.writing() as connection:
            put_rows(connection, changes, [(f"events read by {reader}", event_id)])

    def begin_forwarding(self) -> None:
        """When positions are first forwarded, pass over the messages that are stored already."""
        with self._database.writing() as connection:
            insert_rows(connection, list(changes.c), [(_FORWARDED, last_message_id(connection))])

    def unforwarded(self, limit: int) -> list[LocatedMessage]:
        """The next live messages to forward, in the order in which they were stored."""
        return stored_after(
            self._database, sa.select(changes.c.edits).filter_by(topic=_FORWARDED).scalar_subquery(), limit
        )

    def live_message(self, message_id: int) -> LocatedMessage | None:
        """None if it has been erased or pruned."""
        found = stored_after(self._database, message_id - 1, 1)
        return found[0] if found and found[0].id == message_id else None

    def mark_forwarded(self, handled: Sequence[LocatedMessage]) -> None:
        """Go on after the last of these that is still stored. An erased one's id may be a new message's."""
        identities = {(message.id, message.device, message.time) for message in handled}
        query = sa.select(*messages.c["id", "device", "time"])
        with self._database.writing() as connection:
            stored = connection.execute(query.where(messages.c.id.in_([each.id for each in handled])))
            if left := identities.intersection(map(tuple, stored)):
                connection.execute(changes.update().filter_by(topic=_FORWARDED).values(edits=max(left)[0]))


def limit_forwarded(connection: sa.Connection) -> None:
    """SQLite reuses the ids of the newest messages once they are erased, and those must be forwarded too."""
    newest = last_message_id(connection)
    connection.execute(
        changes.update().where(changes.c.topic == _FORWARDED, changes.c.edits > newest).values(edits=newest)
    )
