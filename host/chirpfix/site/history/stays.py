"""Stays: the periods that a device spent in one room, or around one position. Times are microseconds."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from chirpfix.site.database import Database, insert_rows
from chirpfix.site.schema import COORDINATES, NO_TIME, STILL_THERE, devices, messages, stays


class Stay(NamedTuple):
    """A stay at a place has no coordinates of its own. `end` is STILL_THERE until the device leaves."""

    device: int
    start: int
    end: int = STILL_THERE
    place: int | None = None
    latitude: float | None = None
    longitude: float | None = None
    x: float | None = None
    y: float | None = None
    radius_m: float | None = None

    @property
    def is_open(self) -> bool:
        return self.end == STILL_THERE


class Arrival(NamedTuple):
    """The start of a stay, with the fields of `Stay` that say where it is."""

    time: int
    place: int | None = None
    latitude: float | None = None
    longitude: float | None = None
    x: float | None = None
    y: float | None = None
    radius_m: float | None = None


class Departure(NamedTuple):
    """The end of the open stay."""

    time: int


class Rewind(NamedTuple):
    """Takes back the stays from `time` on, so that they can be found again."""

    time: int


StayChange = Arrival | Departure | Rewind

Span = tuple[int, int]  # from and to


class FirstHeard(NamedTuple):
    """Either is STILL_THERE if there is no such time."""

    time: int
    unpruned: int  # from then on, all messages of the device are stored


class SilenceSearch(NamedTuple):
    after: int
    before: int
    longer_than: int


def _silences() -> sa.Select[*tuple[Any, ...]]:
    """Hops along the index to the last message within reach, and so passes over most of them unread."""
    after, before, reach = (sa.cast(sa.bindparam(name), sa.BigInteger) for name in SilenceSearch._fields)
    hops = sa.select(after.label("start"), after.label("end")).cte("hops", recursive=True)
    later = (messages.c.device == sa.bindparam("number")) & (messages.c.time > hops.c.end)
    near = sa.select(sa.func.max(messages.c.time)).where(later, messages.c.time <= hops.c.end + reach)
    far = sa.select(sa.func.min(messages.c.time)).where(later)
    following = sa.func.coalesce(near.scalar_subquery(), far.scalar_subquery())
    hops = hops.union_all(sa.select(hops.c.end, following).where(hops.c.end < before))
    end = sa.case((hops.c.end < before, hops.c.end), else_=before)
    return sa.select(hops.c.start, end).where(end - hops.c.start > reach).order_by(hops.c.start)


_COLUMNS = stays.c[*Stay._fields]
_SILENCES = _silences()
_MESSAGES_PER_PLACE = 100  # enough to average out their scatter


def update_stays(connection: sa.Connection, changes: Iterable[tuple[int, StayChange]]) -> None:
    """Open, close and take back the stays of these devices, in the order given."""
    for is_rewind, group in groupby(changes, lambda each: isinstance(each[1], Rewind)):
        if is_rewind:
            for device, rewind in group:
                own = stays.c.device == device
                connection.execute(stays.delete().where(own, stays.c.start >= rewind.time))
                connection.execute(
                    stays.update().where(own, stays.c.end > rewind.time).values(end=rewind.time)
                )
        else:
            _open_and_close(connection, group)


def _open_and_close(connection: sa.Connection, changes: Iterable[tuple[int, StayChange]]) -> None:
    opened: dict[int, Stay] = {}
    closed: list[Stay] = []
    departures: list[tuple[int, int]] = []
    for device, change in changes:
        if isinstance(change, Arrival):
            opened[device] = Stay._make((device, change.time, STILL_THERE, *change[1:]))
        elif stay := opened.pop(device, None):
            closed.append(stay._replace(start=min(stay.start, change.time), end=change.time))
        else:
            departures.append((device, change.time))
    _close(connection, departures)
    insert_rows(connection, list(_COLUMNS), [*closed, *opened.values()])


def _close(connection: sa.Connection, departures: list[tuple[int, int]]) -> None:
    """End the open stay of each device at the time beside it."""
    if not departures:
        return
    time = sa.bindparam("left", type_=sa.BigInteger)
    is_open = (stays.c.device == sa.bindparam("number")) & (stays.c.end == STILL_THERE)
    rows = [{"number": device, "left": left} for device, left in departures]
    # A stay that began after its end was dated by a wrong clock, and its length is unknown.
    connection.execute(stays.delete().where(is_open, stays.c.start > time), rows)
    connection.execute(stays.update().where(is_open).values(end=time), rows)


def close_at_last_message(connection: sa.Connection, device: int) -> None:
    last = connection.scalar(sa.select(sa.func.max(messages.c.time)).filter_by(device=device))
    if last is not None:
        _close(connection, [(device, last)])


def _overlapping(after: int | None, before: int | None) -> sa.Select[*tuple[Any, ...]]:
    query = sa.select(*_COLUMNS)
    if after is not None:
        query = query.where(stays.c.end > after)
    if before is not None:
        query = query.where(stays.c.start < before)
    return query


class Stays:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_device(self, device: int, after: int | None, before: int | None, limit: int | None) -> list[Stay]:
        """The latest `limit` stays that overlap the time between `after` and `before`, oldest first."""
        query = _overlapping(after, before).where(stays.c.device == device)
        return [
            Stay(*row)
            for row in reversed(self._database.rows(query.order_by(stays.c.start.desc()).limit(limit)))
        ]

    def at_places(self, places: Collection[int], first: int, last: int, limit: int) -> list[Stay]:
        """The first `limit` stays at any of `places` that overlap the time from `first` to `last`."""
        # Written into the statement, since a site can have more places than a query can have parameters.
        numbers = sa.bindparam("places", list(places), sa.Integer, expanding=True, literal_execute=True)
        query = sa.select(*_COLUMNS).where(
            stays.c.place.in_(numbers), stays.c.end > first, stays.c.start <= last
        )
        return [
            Stay(*row)
            for row in self._database.rows(query.order_by(stays.c.start, stays.c.device).limit(limit))
        ]

    def by_device(self, after: int | None, before: int | None) -> Iterator[tuple[int, list[Stay]]]:
        """Each device that has stays between the two times, with those stays, oldest first."""
        query = _overlapping(after, before).order_by(stays.c.device, stays.c.start)
        with self._database.reading() as connection:
            for device, own in groupby(map(Stay._make, connection.execute(query)), lambda stay: stay.device):
                yield device, list(own)

    def mean_coordinates(self, place: int) -> tuple[float | None, ...]:
        """Where devices were located while they stayed at a place. It may have no coordinates of its own."""
        during = (messages.c.device == stays.c.device) & messages.c.time.between(stays.c.start, stays.c.end)
        located = sa.select(*messages.c[*COORDINATES]).join_from(stays, messages, during)
        some = located.where(stays.c.place == place, messages.c.place == place).limit(_MESSAGES_PER_PLACE)
        return tuple(self._database.rows(sa.select(*map(sa.func.avg, some.subquery().c)))[0])

    def first_heard(self, pruned_before: int) -> dict[int, FirstHeard]:
        """By device. Of the messages before `pruned_before`, only a few may be left."""
        message = sa.select(sa.func.min(messages.c.time)).where(messages.c.device == devices.c.number)
        firsts = (
            sa.select(sa.func.min(stays.c.start)).where(stays.c.device == devices.c.number),
            message.where(messages.c.time > NO_TIME),
            message.where(messages.c.time >= pruned_before),
        )
        query = sa.select(
            devices.c.number, *(sa.func.coalesce(each.scalar_subquery(), STILL_THERE) for each in firsts)
        )
        return {device: FirstHeard(min(times), times[-1]) for device, *times in self._database.rows(query)}

    def silences(self, searches: Mapping[int, SilenceSearch]) -> dict[int, Sequence[Span]]:
        """By device: the long gaps between its messages, oldest first, cut off at the ends of the search."""
        with self._database.reading() as connection:
            return {
                device: connection.execute(_SILENCES, {"number": device, **search._asdict()}).all()
                for device, search in searches.items()
            }
