"""Visits: periods in which a device was at a known place, so that its messages are labelled with it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, count_edit, next_number, put_rows
from chirpfix.site.registers.places import bring_back
from chirpfix.site.schema import NO_DEVICE, NO_TIME, labels, messages, places, visits

_FITS_NO_VISIT = (messages.c.device == NO_DEVICE) | (messages.c.time == NO_TIME)


class Visit(NamedTuple):
    """A device was at a place from `start` to `end`, both included. Times are microseconds since 1970.

    `first`, `last` and `first_place` describe the visit before it was edited. `first_message` and
    `last_message`, if set, limit it to messages with ids in that range.
    """

    id: int
    device: int
    place: int
    start: int
    end: int
    undone: bool
    first: int
    last: int
    first_place: int
    from_file: int | None = None
    file_name: str | None = None
    first_message: int | None = None
    last_message: int | None = None

    @classmethod
    def new(cls, device: int, place: int, start: int, end: int) -> Visit:
        """Make a visit that is not stored yet, from the numbers of its device and place."""
        return cls(0, device, place, start, end, undone=False, first=start, last=end, first_place=place)

    @property
    def has_times(self) -> bool:
        """False for a group of labels that is described as a visit."""
        return self.first != NO_TIME


class Visits:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Visit]:
        with self._database.reading() as connection:
            return read_visits(connection)

    def put(self, given: Sequence[Visit], *, delete: Sequence[int] = ()) -> list[int]:
        """Store visits and delete those with the ids `delete`, all or nothing. Returns the ids of `given`.

        A visit with id 0 is new. Where two visits overlap, the one that was added later wins.
        """
        if not given and not delete:
            return []
        if any(visit.end < visit.start for visit in given):
            raise ChirpfixError("a visit cannot end before it starts")
        # A running survey stores its visits every second, and each edit of the registry makes the service
        # read it again. So it is edited only to bring back a removed place.
        removed = {row.number for row in self._database.rows(places.select().where(places.c.removed))}
        restored = removed & {visit.place for visit in given if not visit.undone}
        with self._database.writing("registry" if restored else None) as connection:
            count_edit(connection, "labels")  # first, so that writers take turns with the ids
            bring_back(connection, restored)
            new_ids = itertools.count(next_number(connection, visits.c.id))
            numbered = [visit._replace(id=visit.id or next(new_ids)) for visit in given]
            for number in delete:
                connection.execute(visits.delete().filter_by(id=number))
            put_rows(connection, visits, numbered)
            return [visit.id for visit in numbered]

    def groups(self) -> list[tuple[Visit, int]]:
        """The groups of labelled messages that lack a device or a time, each with its number of messages.

        No visit can hold such messages. A group is those of one device, or of none, that a file labelled with
        one place. It is described as a `Visit` whose times are all NO_TIME.
        """
        group = messages.c.device, labels.c.place, labels.c.edited_place, labels.c.undone
        query = sa.select(*group, sa.func.count()).select_from(labels.join(messages))
        query = query.where(labels.c.place.is_not(None), _FITS_NO_VISIT).group_by(*group).order_by(*group)
        return [
            (Visit.new(device, place, NO_TIME, NO_TIME)._replace(place=edited or place, undone=undone), count)
            for device, place, edited, undone, count in self._database.rows(query)
        ]

    def edit_group(self, group: Visit, place: int, undone: bool) -> None:
        """Give a group another place, or undo or restore it."""
        of_device = sa.select(messages.c.id).where(messages.c.device == group.device, _FITS_NO_VISIT)
        edit = labels.update().where(
            labels.c.place == group.first_place,
            sa.func.coalesce(labels.c.edited_place, labels.c.place) == group.place,
            labels.c.undone == group.undone,
            labels.c.message.in_(of_device),
        )
        with self._database.writing("registry") as connection:
            count_edit(connection, "labels")
            connection.execute(
                edit.values(edited_place=None if place == group.first_place else place, undone=undone)
            )
            if not undone:
                bring_back(connection, {place})


def read_visits(connection: sa.Connection) -> list[Visit]:
    """All visits, in the order in which they were added."""
    return [Visit(*row) for row in connection.execute(visits.select().order_by(visits.c.id))]


def with_numbers(table: pl.DataFrame, devices: Mapping[int, str], paths: Mapping[int, str]) -> pl.DataFrame:
    """The `id`, `device`, `place` and `time` of a table of the site's messages, as they are stored.

    `fits_visit` says whether a message has both a device and a time.
    """

    def numbers(column: str, names: Mapping[int, str], default: int | None) -> pl.Expr:
        by_name = {name: number for number, name in names.items()}
        return pl.col(column).replace_strict(by_name, default=default, return_dtype=pl.Int64)

    return table.select(
        id=pl.col("message").cast(pl.Int64),
        device=numbers("device", devices, NO_DEVICE),
        place=numbers("place", paths, None),
        time=pl.col("time").dt.epoch("us").fill_null(NO_TIME),
        fits_visit=pl.col("device").is_not_null() & pl.col("time").is_not_null(),
    )


def may_hold(message_id: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """The SQL condition that a message's id is within a visit's range of ids."""
    return message_id.between(
        sa.func.coalesce(visits.c.first_message, message_id),
        sa.func.coalesce(visits.c.last_message, message_id),
    )


class MessageIndex:
    """Finds the rows that belong to a visit, in a table with message `id`, `device` number and `time`."""

    def __init__(self, table: pl.DataFrame) -> None:
        ordered = table.select("id", "device", "time").with_row_index().sort("device", "time").cast(pl.Int64)
        self._row, self._id, self._device, self._time = (column.to_numpy() for column in ordered)

    def rows(self, visit: Visit, start: int, end: int) -> NDArray[np.int64]:
        """The rows that the visit may hold from `start` to `end`, both included."""
        low, high = self._device.searchsorted([visit.device, visit.device + 1])
        span = slice(*(low + self._time[low:high].searchsorted([start, end + 1])))
        ids = self._id[span]
        held = np.ones(len(ids), bool)
        if visit.first_message is not None:
            held &= ids >= visit.first_message
        if visit.last_message is not None:
            held &= ids <= visit.last_message
        return self._row[span][held]
