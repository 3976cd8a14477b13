"""Deleting what a site no longer needs: old unlabelled messages, or all of one device's history.

Both work in small transactions, so that the live service never waits long for the database.
"""

import time
from collections.abc import Iterator

import sqlalchemy as sa

from chirpfix.site import schema
from chirpfix.site.database import Database, count_edit
from chirpfix.site.history.forwarding import limit_forwarded
from chirpfix.site.schema import NO_DEVICE, NO_TIME, devices, labels, messages, sensors, visits

MESSAGES_PER_BATCH = 2000
# SQLite lets a waiting writer try again every 100 ms at most, so a shorter pause could starve it.
PAUSE_S = 0.11
_HISTORY_TABLES = ("visits", "sensors", "fingerprints", "stays", "events", "device_states", "former_names")


def prune(database: Database, before: int) -> Iterator[int]:
    """Delete unlabelled messages older than `before`, in microseconds. Yields the size of each batch.

    The caller pauses between batches. Stays, events and each device's newest message are kept.
    """
    prunable = _prunable(before)
    # Naming the devices lets the database use the index on device and time.
    numbers = sa.union_all(sa.select(devices.c.number), sa.select(sa.literal(NO_DEVICE)))
    span = sa.select(sa.func.min(messages.c.id + 0), sa.func.max(messages.c.id + 0))
    first, last = database.rows(span.where(messages.c.device.in_(numbers), prunable))[0]
    while first is not None:
        # Batches go by id, which is the order on disk, so that each page is rewritten only once.
        batch = sa.select(messages.c.id).where(messages.c.id.between(first, last), prunable)
        ids = database.rows(batch.order_by(messages.c.id).limit(MESSAGES_PER_BATCH))
        if not ids:
            return
        with database.writing() as connection:
            in_batch = messages.c.id.between(ids[0].id, ids[-1].id)
            deleted = connection.execute(messages.delete().where(in_batch, prunable)).rowcount
        yield deleted
        first = ids[-1].id + 1


def _prunable(before: int) -> sa.ColumnElement[bool]:
    later = messages.alias()
    device, sent = messages.c.device, messages.c.time
    return sa.and_(
        sent > NO_TIME,
        sent < before,
        ~sa.exists().where(labels.c.message == messages.c.id),
        # Undone and trimmed parts of visits stay too, so that they can be restored.
        ~sa.exists().where(visits.c.device == device, visits.c.first <= sent, visits.c.last >= sent),
        ~sa.exists().where(sensors.c.device == device, sensors.c.since <= sent),
        sa.exists().where(later.c.device == device, later.c.time > sent),
    )


def erase_history(database: Database, device: int) -> int:
    """Delete everything that says where a device was, and return the number of its messages.

    The device stays registered. If this is interrupted, running it again does the rest.
    """
    erased = 0
    while True:
        with database.writing() as connection:
            deleted = _erase_batch(connection, device)
        erased += deleted
        if deleted < MESSAGES_PER_BATCH:
            break
        time.sleep(PAUSE_S)
    with database.writing("registry") as connection:
        erased += _erase_batch(connection, device)  # what has arrived meanwhile
        _erase_derived(connection, device)
    database.empty_journal()
    return erased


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
    # Touching the row tells a running service to forget what it holds of the device.
    connection.execute(devices.update().filter_by(number=device).values(removed=devices.c.removed))
