"""How far the stored positions have been forwarded to another server."""

import sqlalchemy as sa

from chirpfix.site.database import Database, insert_rows, last_message_id
from chirpfix.site.messages.live import LocatedMessage, stored_after
from chirpfix.site.schema import changes

_TOPIC = "forwarded"


def begin_forwarding(database: Database) -> None:
    """The first time, pass over the messages that are stored already."""
    with database.writing() as connection:
        insert_rows(connection, list(changes.c), [(_TOPIC, last_message_id(connection))])


def unforwarded(database: Database, limit: int) -> list[LocatedMessage]:
    """The next live messages to forward, in the order in which they were stored."""
    return stored_after(database, sa.select(changes.c.edits).filter_by(topic=_TOPIC).scalar_subquery(), limit)


def mark_forwarded(database: Database, message: int) -> None:
    with database.writing() as connection:
        connection.execute(changes.update().filter_by(topic=_TOPIC).values(edits=message))
        limit_forwarded(connection)


def limit_forwarded(connection: sa.Connection) -> None:
    """SQLite reuses the ids of the newest messages once they are erased, and those must be forwarded too."""
    newest = last_message_id(connection)
    connection.execute(
        changes.update().where(changes.c.topic == _TOPIC, changes.c.edits > newest).values(edits=newest)
    )
