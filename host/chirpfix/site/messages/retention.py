"""Pruning old messages. It works in small transactions, so that the live service never waits long."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from chirpfix.core.uplink import SECOND_NS
from chirpfix.site.database import Database, count_edit, insert_rows
from chirpfix.site.labels.store import IS_FIX
from chirpfix.site.messages.receptions import digest, pack_arrivals, unpack_arrivals
from chirpfix.site.schema import (
    NO_DEVICE,
    NO_TIME,
    STILL_THERE,
    devices,
    labels,
    messages,
    sensors,
    training_choices,
    visits,
)

MESSAGES_PER_BATCH = 2000
# SQLite lets a waiting writer try again every 100 ms at most, so a shorter pause could starve it.
PAUSE_S = 0.11
# The origin of a label that is all that is left of a pruned GPS trail.
PRUNED_TRAIL = "pruned"

Condition = sa.ColumnElement[bool]

_LEARNT_FROM = messages.c["sf", "frequency_mhz", "receptions", "down", "arrivals"]
# A fix that training leaves out for its device could not be left out once it has none.
_TRAINS = sa.func.coalesce(training_choices.c.included, ~devices.c.removed, sa.true()) & ~labels.c.undone


def prune(database: Database, before: int, future: int = STILL_THERE) -> Iterator[int]:
    """Prune the messages older than `before`, in microseconds. Yields the size of each batch.

    Those without a label are deleted. Those whose label is a GPS fix lose all but what training needs. Stays,
    events and each device's newest message are kept. The caller pauses between batches.

    A time after `future` is wrong, so such a message is as old as the next one of its device.
    """
    later, sent = messages.alias(), messages.c.time
    of_device = sa.exists().where(later.c.device == messages.c.device)
    misdated = (sent > future) & of_device.where(
        later.c.id > messages.c.id, later.c.time.between(NO_TIME + 1, before)
    )
    old = (sent > NO_TIME) & (sent < before) & of_device.where(later.c.time > sent, later.c.time <= future)
    for due in (misdated, old):
        yield from _prune_batches(database, due & _is_unprotected())


def _is_unprotected() -> Condition:
    device, sent = messages.c.device, messages.c.time
    return sa.and_(
        ~sa.exists().where(labels.c.message == messages.c.id, ~IS_FIX),
        # Undone and trimmed parts of visits stay too, so that they can be restored.
        ~sa.exists().where(visits.c.device == device, visits.c.first <= sent, visits.c.last >= sent),
        # A register may hold every device, and so must not switch pruning off.
        ~sa.exists().where(sensors.c.device == device, sensors.c.since <= sent, sensors.c.register.is_(None)),
    )


def _prune_batches(database: Database, prunable: Condition) -> Iterator[int]:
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
            due = messages.c.id.between(ids[0].id, ids[-1].id) & prunable
            labelled = sa.select(labels.c.message).where(labels.c.message.between(ids[0].id, ids[-1].id))
            fixes = connection.scalars(sa.select(messages.c.id).where(messages.c.id.in_(labelled), due)).all()
            if fixes:
                _anonymise(connection, fixes)
            deleted = connection.execute(messages.delete().where(due)).rowcount
        yield len(fixes) + deleted
        first = ids[-1].id + 1


def _from_first(arrivals: bytes | None) -> bytes | None:
    """The differences between arrival times, without the moment within the second."""
    stamps = unpack_arrivals(arrivals)
    return pack_arrivals([(gateway, (ns - stamps[0][1]) % SECOND_NS) for gateway, ns in stamps])


def _anonymise(connection: sa.Connection, ids: Sequence[int]) -> None:
    """Replace the messages with these ids, whose labels are fixes, by what training learns from them."""
    senders = messages.join(labels).outerjoin(devices, devices.c.number == messages.c.device)
    query = sa.select(messages.c.id, *labels.c["latitude", "longitude"], *_LEARNT_FROM)
    query = query.select_from(
        senders.outerjoin(training_choices, training_choices.c.device == messages.c.device)
    )
    fixes = connection.execute(query.where(messages.c.id.in_(ids), _TRAINS).order_by(messages.c.id)).all()
    count_edit(connection, "labels")
    connection.execute(labels.delete().where(labels.c.message.in_(ids)))
    connection.execute(messages.delete().where(messages.c.id.in_(ids)))
    # They take each other's ids in the order of their digests, since the order of ids would show the route.
    by_digest = {digest(fix.receptions + f"{fix.latitude},{fix.longitude}".encode()): fix for fix in fixes}
    anonymous = (messages.c.device == NO_DEVICE) & (messages.c.time == NO_TIME)
    known = connection.scalars(
        sa.select(messages.c.digest).where(anonymous, messages.c.digest.in_(by_digest))
    )
    kept = list(zip((fix.id for fix in fixes), sorted(by_digest.keys() - set(known)), strict=False))
    insert_rows(
        connection,
        [*messages.c["id", "device", "time", "digest"], *_LEARNT_FROM],
        [
            (number, NO_DEVICE, NO_TIME, key, *by_digest[key][3:-1], _from_first(by_digest[key].arrivals))
            for number, key in kept
        ],
    )
    insert_rows(
        connection,
        list(labels.c["message", "latitude", "longitude", "origin"]),
        [(number, *by_digest[key][1:3], PRUNED_TRAIL) for number, key in kept],
    )
