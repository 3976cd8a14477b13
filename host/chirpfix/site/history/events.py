"""The site's events, in the order in which they were stored."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, get_args

import sqlalchemy as sa

from chirpfix.site.database import Database, insert_rows, put_rows
from chirpfix.site.schema import changes, events

EventKind = Literal[
    "moved", "zone_entered", "zone_left", "battery_low", "away", "back", "gateway_down", "gateway_up"
]
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)


class Event(NamedTuple):
    """Something that happened at `time`, in microseconds. Devices, gateways, zones and places are numbers.

    `id` is given when the event is stored. Ids only grow, so a reader can resume after the last one it saw.
    """

    kind: EventKind
    time: int
    device: int | None = None
    gateway: int | None = None
    zone: int | None = None
    place: int | None = None
    previous_place: int | None = None
    latitude: float | None = None
    longitude: float | None = None
    battery_percent: int | None = None
    id: int = 0


_COLUMNS = events.c[*Event._fields]
_LAST_ID = sa.select(changes.c.edits).filter_by(topic="events")


def add_events(connection: sa.Connection, new: Sequence[Event]) -> int:
    """Store events under the next ids, and return the last of them."""
    # The update locks the counter, so events become visible in the order of their ids.
    connection.execute(changes.update().filter_by(topic="events").values(edits=changes.c.edits + len(new)))
    first_id = connection.execute(_LAST_ID).scalar_one() - len(new) + 1
    rows = [event._replace(id=number) for number, event in enumerate(new, first_id)]
    insert_rows(connection, list(_COLUMNS), rows)
    return rows[-1].id


def last_event_id(database: Database) -> int:
    """The id of the newest event, or 0 if there has been none."""
    return int(database.rows(_LAST_ID)[0][0])


def load_cursor(database: Database, reader: str) -> int | None:
    """The id of the last event that a reader has saved as handled, if it has saved one."""
    rows = database.rows(sa.select(changes.c.edits).filter_by(topic=f"events read by {reader}"))
    return rows[0][0] if rows else None


def save_cursor(database: Database, reader: str, event_id: int) -> None:
    with database.writing() as connection:
        put_rows(connection, changes, [(f"events read by {reader}", event_id)])


def read_events(
    database: Database,
    *,
    limit: int,
    after: int | None = None,
    before: int | None = None,
    kinds: Collection[EventKind] = (),
    device: int | None = None,
    zone: int | None = None,
) -> list[Event]:
    """Up to `limit` events, oldest first: those that follow the id `after`, or without it the newest."""
    query = sa.select(*_COLUMNS)
    if after is not None:
        query = query.where(events.c.id > after)
    if before is not None:
        query = query.where(events.c.id < before)
    if kinds:
        query = query.where(events.c.kind.in_(kinds))
    if device is not None:
        query = query.where(events.c.device == device)
    if zone is not None:
        query = query.where(events.c.kind.in_(("zone_entered", "zone_left")), events.c.zone == zone)
    order = events.c.id.desc() if after is None else events.c.id
    found = [Event(*row) for row in database.rows(query.order_by(order).limit(limit))]
    return found[::-1] if after is None else found


def gateways_reported_down(database: Database) -> set[int]:
    """The gateways whose latest event is `gateway_down`."""
    of_gateways = events.c.kind.in_(("gateway_down", "gateway_up"))
    latest = sa.select(sa.func.max(events.c.id)).where(of_gateways).group_by(events.c.gateway)
    query = sa.select(events.c.gateway).where(events.c.id.in_(latest), events.c.kind == "gateway_down")
    return {gateway for (gateway,) in database.rows(query)}
