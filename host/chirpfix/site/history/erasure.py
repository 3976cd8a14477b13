"""Erasing all that says where a device was. Each erasure is recorded, for those who hold copies."""

import time

import sqlalchemy as sa

from chirpfix.site import schema
from chirpfix.site.database import Database, count_edit
from chirpfix.site.messages.retention import MESSAGES_PER_BATCH, PAUSE_S
from chirpfix.site.saved_state import limit_forwarded
from chirpfix.site.schema import changes, devices, labels, messages, visits

_HISTORY_TABLES = ("visits", "sensors", "fingerprints", "stays", "events", "device_states", "former_names")
_REGISTRY_EDITS = sa.select(changes.c.edits).filter_by(topic="registry")


class Erasures:
    def __init__(self, database: Database) -> None:
        self._database = database

    def between(self, after: int, until: int) -> set[int]:
        """The devices that were last erased between two counts of the registry's edits."""
        query = sa.select(devices.c.number).where(devices.c.erased > after, devices.c.erased <= until)
        return {number for (number,) in self._database.rows(query)}

    def erase(self, device: int) -> int:
        """Delete everything that says where a device was, and return the number of its messages.

        The device stays registered. If this is interrupted, running it again does the rest.
        """
        erased = 0
        while True:
            with self._database.writing() as connection:
                deleted = _erase_batch(connection, device)
            erased += deleted
            if deleted < MESSAGES_PER_BATCH:
                break
            time.sleep(PAUSE_S)
        with self._database.writing("registry") as connection:
            erased += _erase_batch(connection, device)  # what has arrived meanwhile
            _erase_derived(connection, device)
        return erased


def erased_unnoticed(connection: sa.Connection, edits: int) -> set[int]:
    """The devices that were erased after the registry's edit `edits`. No other is until the commit."""
    connection.execute(_REGISTRY_EDITS.with_for_update(read=True))
    return set(connection.scalars(sa.select(devices.c.number).where(devices.c.erased > edits)))


def _erase_batch(connection: sa.Connection, device: int) -> int:
    ids = connection.scalars(
        sa.select(messages.c.id).filter_by(device=device).limit(MESSAGES_PER_BATCH)
    ).all()
    if connection.execute(labels.delete().where(labels.c.message.in_(ids))).rowcount:
        count_edit(connection, "labels")
    connection.execute(messages.delete().where(messages.c.id.in_(ids)))
    _limit_message_ids(connection)
    return len(ids)


def _limit_message_ids(connection: sa.Connection) -> None:
    """SQLite reuses the ids of the newest messages, so no stored range of ids may reach past them."""
    newest = sa.select(sa.func.coalesce(sa.func.max(messages.c.id), 0)).scalar_subquery()
    for table in (visits, schema.trainings, schema.rescalings):
        connection.execute(table.update().where(table.c.last_message > newest).values(last_message=newest))
    limit_forwarded(connection)


def _erase_derived(connection: sa.Connection, device: int) -> None:
    for name in _HISTORY_TABLES:
        deleted = connection.execute(schema.metadata.tables[name].delete().filter_by(device=device)).rowcount
        if deleted and name in ("visits", "sensors"):
            count_edit(connection, "labels")
    connection.execute(
        devices.update().filter_by(number=device).values(erased=_REGISTRY_EDITS.scalar_subquery())
    )
