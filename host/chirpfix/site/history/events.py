"""The kinds of event, and the site's events in the order in which they were stored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import sqlalchemy as sa

from chirpfix.site.database import Database, insert_rows
from chirpfix.site.schema import changes, devices, events

EventKind = Literal[
    "moved", "zone_entered", "zone_left", "battery_low", "away", "back", "gateway_down", "gateway_up"
]


@dataclass(frozen=True)
class Event:
    """Something that happened at `time`, in microseconds. Gateways, zones and places are numbers."""

    kind: ClassVar[EventKind]
    time: int


@dataclass(frozen=True)
class DeviceEvent(Event):
    """It says where the device was, as far as that is known."""

    place: int | None
    latitude: float | None
    longitude: float | None


@dataclass(frozen=True)
class Moved(DeviceEvent):
    kind = "moved"
    previous_place: int | None


@dataclass(frozen=True)
class Crossing(DeviceEvent):
    zone: int


class ZoneEntered(Crossing):
    kind = "zone_entered"


class ZoneLeft(Crossing):
    kind = "zone_left"


@dataclass(frozen=True)
class BatteryLow(DeviceEvent):
    kind = "battery_low"
    battery_percent: int


class Away(DeviceEvent):
    kind = "away"


class Back(DeviceEvent):
    kind = "back"


@dataclass(frozen=True)
class GatewayEvent(Event):
    gateway: int


class GatewayDown(GatewayEvent):
    kind = "gateway_down"


class GatewayUp(GatewayEvent):
    kind = "gateway_up"


_TYPES: dict[EventKind, type[Event]] = {
    each.kind: each for each in (Moved, ZoneEntered, ZoneLeft, BatteryLow, Away, Back, GatewayDown, GatewayUp)
}
EVENT_KINDS = tuple(_TYPES)

_DETAILS = ("gateway", "zone", "place", "previous_place", "latitude", "longitude", "battery_percent")
_NAMES = ("kind", "time", "device", *_DETAILS, "id")
_COLUMNS = events.c[*_NAMES]
_LAST_ID = sa.select(changes.c.edits).filter_by(topic="events")


class StoredEvent(NamedTuple):
    """Ids only grow, so a reader can resume after the last one it saw. A gateway's event has no `device`."""

    id: int
    device: int | None
    event: Event

    def as_row(self) -> dict[str, Any]:
        """The fields of all kinds of event, with None for those that this kind lacks."""
        own = {"id": self.id, "device": self.device, "kind": self.event.kind}
        return dict.fromkeys(_NAMES) | vars(self.event) | own


def _from_row(row: sa.Row[*tuple[Any, ...]]) -> StoredEvent:
    of_kind = _TYPES[row.kind]
    return StoredEvent(row.id, row.device, of_kind(*(getattr(row, name) for name in of_kind.__match_args__)))


def add_events(connection: sa.Connection, new: Sequence[tuple[int | None, Event]]) -> int:
    """Store events, each with its device, under the next ids. Returns the last of those."""
    # The update locks the counter, so events become visible in the order of their ids.
    connection.execute(changes.update().filter_by(topic="events").values(edits=changes.c.edits + len(new)))
    last_id: int = connection.execute(_LAST_ID).scalar_one()
    stored = (StoredEvent(number, *each) for number, each in enumerate(new, last_id - len(new) + 1))
    insert_rows(connection, list(_COLUMNS), [tuple(each.as_row().values()) for each in stored])
    return last_id


class Events:
    def __init__(self, database: Database) -> None:
        self._database = database

    def last_id(self) -> int:
        """The id of the newest event, or 0 if there has been none."""
        return int(self._database.rows(_LAST_ID)[0][0])

    def read(
        self,
        *,
        limit: int,
        after: int | None = None,
        before: int | None = None,
        kinds: Collection[EventKind] = (),
        device: int | None = None,
        zone: int | None = None,
        device_type: str | None = None,
    ) -> list[StoredEvent]:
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
        if device_type is not None:
            query = query.where(events.c.device.in_(sa.select(devices.c.number).filter_by(type=device_type)))
        if zone is not None:
            query = query.where(events.c.kind.in_((ZoneEntered.kind, ZoneLeft.kind)), events.c.zone == zone)
        order = events.c.id.desc() if after is None else events.c.id
        found = [_from_row(row) for row in self._database.rows(query.order_by(order).limit(limit))]
        return found[::-1] if after is None else found

    def gateways_reported_down(self) -> set[int]:
        """The gateways whose latest event is `gateway_down`."""
        of_gateways = events.c.kind.in_((GatewayDown.kind, GatewayUp.kind))
        latest = sa.select(sa.func.max(events.c.id)).where(of_gateways).group_by(events.c.gateway)
        query = sa.select(events.c.gateway).where(events.c.id.in_(latest), events.c.kind == GatewayDown.kind)
        return {gateway for (gateway,) in self._database.rows(query)}
