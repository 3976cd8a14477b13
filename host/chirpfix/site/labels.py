"""Labels: where messages really came from. They stand apart from receptions, so mending loses nothing."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import (
    ROWS_PER_TRANSACTION,
    Database,
    count_edit,
    insert_rows,
    next_number,
    put_rows,
    read_frame,
)
from chirpfix.site.devices import number_devices
from chirpfix.site.micros import from_micros, to_micros
from chirpfix.site.places import number_places
from chirpfix.site.schema import COORDINATES, devices, labels, places, visits

LABEL_COLUMNS = ("place", *COORDINATES)
_IDS_PER_STATEMENT = 10_000
_COORDINATE_TYPES = dict.fromkeys(COORDINATES, pl.Float64)


@dataclass(frozen=True)
class Visit:
    """A device stayed at a place from `start` to `end`, both included. Untrimmed, from `first` to `last`."""

    id: int
    device: str
    place: str
    start: datetime
    end: datetime
    undone: bool
    first: datetime
    last: datetime
    from_file: int | None = None

    @classmethod
    def new(cls, device: str, place: str, start: datetime, end: datetime) -> Visit:
        """One that is neither stored nor mended yet."""
        return cls(0, device, place, start, end, False, start, end)


class Labels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def visits(self) -> list[Visit]:
        query = sa.select(visits, devices.c.name, places.c.path).select_from(
            visits.join(devices).join(places, visits.c.place == places.c.number)
        )
        return [
            Visit(
                row.id,
                row.name,
                row.path,
                from_micros(row.start),
                from_micros(row.end),
                row.undone,
                from_micros(row.first),
                from_micros(row.last),
                row.from_file,
            )
            for row in self._database.rows(query.order_by(visits.c.id))
        ]

    def put_visits(self, given: Sequence[Visit]) -> list[int]:
        """Store all of them or none, and give their ids. One whose id is 0 is new.

        A visit labels what its device sent in that time, stored yet or not. Of two, the later added wins.
        """
        if not given:
            return []
        names, paths = (
            dict.fromkeys(getattr(visit, field) for visit in given) for field in ("device", "place")
        )
        device, place = self._known(devices.c.name, names), self._known(places.c.path, paths)
        # A survey stores its visits every second, and the service reads edited registers anew.
        registering = len(device) < len(names) or len(place) < len(paths)
        with self._database.writing("registry" if registering else None) as connection:
            count_edit(connection, "labels")  # first, so that writers take turns with the ids
            if registering:
                numbered = number_devices(connection, [(name, None) for name in names])
                device = {name: number for (name, _), number in numbered.items()}
                place = number_places(connection, paths)
            new_ids = itertools.count(next_number(connection, visits.c.id))
            ids = [visit.id or next(new_ids) for visit in given]
            rows = []
            for number, visit in zip(ids, given, strict=True):
                start, end, first, last = map(to_micros, (visit.start, visit.end, visit.first, visit.last))
                if end < start:
                    raise ChirpfixError(f"the visit of {visit.device} to {visit.place} ends before it starts")
                at = place[visit.place]
                mended = number, device[visit.device], at, start, end, visit.undone
                rows.append(
                    (*mended, min(first, start), max(last, end), at, visit.from_file, None, None, None)
                )
            put_rows(connection, visits, rows, keep=["first_place"])
            return ids

    def _known(self, column: sa.Column[str], names: Collection[str]) -> dict[str, int]:
        """The numbers of those that their register has in this very spelling."""
        query = sa.select(column, column.table.c.number).where(~column.table.c.removed)
        some = column.in_(list(names)[:_IDS_PER_STATEMENT])
        return {row[0]: row[1] for row in self._database.rows(query.where(some))}

    def delete_visits(self, ids: Sequence[int]) -> None:
        with self._database.writing("labels" if ids else None) as connection:
            for number in ids:
                connection.execute(visits.delete().filter_by(id=number))

    def label_messages(self, frame: pl.DataFrame, origin: str) -> None:
        """Label single messages. `frame` has their `message` ids and the canonical label columns."""
        with self._database.writing("registry") as connection:
            numbers = number_places(connection, frame["place"].drop_nulls().unique(maintain_order=True))
        rows = frame.select(
            pl.col("message").cast(pl.Int64),
            pl.col("place").replace_strict(numbers, default=None, return_dtype=pl.Int64),
            *COORDINATES,
            origin=pl.lit(origin),
        )
        for part in rows.unique("message", keep="last", maintain_order=True).iter_slices(
            ROWS_PER_TRANSACTION
        ):
            with self._database.writing() as connection:
                put_labels(connection, part.rows())

    def forget_degrees(self, messages: pl.Series) -> None:
        """Take latitude and longitude out of the labels of the messages with these ids."""
        with self._database.writing() as connection:
            for start in range(0, len(messages), _IDS_PER_STATEMENT):
                own = labels.c.message.in_(messages[start : start + _IDS_PER_STATEMENT].to_list())
                connection.execute(labels.delete().where(own, labels.c.place.is_(None)))
                connection.execute(labels.update().where(own).values(latitude=None, longitude=None))
                count_edit(connection, "labels")


def put_labels(connection: sa.Connection, rows: Sequence[tuple[Any, ...]]) -> None:
    """Store rows of the `labels` table. Each adds to a message's label, unless it names another place."""
    merged = ", ".join(
        f"{name} = CASE WHEN excluded.place <> labels.place THEN excluded.{name} "
        f"ELSE coalesce(excluded.{name}, labels.{name}) END"
        for name in (*LABEL_COLUMNS, "origin")
    )
    if insert_rows(
        connection,
        list(labels.c["message", *LABEL_COLUMNS, "origin"]),
        rows,
        f"(message) DO UPDATE SET {merged}",
    ):
        count_edit(connection, "labels")


def with_labels(connection: sa.Connection, table: pl.DataFrame) -> pl.DataFrame:
    """Add the label columns to stored messages, given with their `id`, `device` number and `time`.

    A visit overrules a message's own place, and a label without coordinates takes those of its place.
    """
    nearby = labels.c.message.between(table["id"].min() or 0, table["id"].max() or 0)
    query = sa.select(*labels.c["message", *LABEL_COLUMNS]).where(nearby)
    own = read_frame(connection, query, {"id": pl.Int64, "number": pl.Int64, **_COORDINATE_TYPES})
    known = read_frame(
        connection,
        sa.select(*places.c["number", "path", *COORDINATES]),
        {"number": pl.Int64, "place": pl.String, **_COORDINATE_TYPES},
    )
    table = table.join(own, "id", "left", maintain_order="left")
    stayed = pl.lit(pl.Series(_visited_places(connection, table)))
    visited = pl.when(stayed > 0).then(stayed)
    overruled = ((stayed != 0) & (stayed != pl.col("number"))).fill_null(False)
    table = table.with_columns(
        pl.when(~overruled).then(pl.col(COORDINATES)),
        number=pl.coalesce(visited, pl.when(~overruled).then("number")),
    ).join(known, "number", "left", suffix="_of_place", maintain_order="left")
    placed = pl.col("latitude").is_not_null() | pl.col("x").is_not_null()
    return table.with_columns(
        pl.when(placed).then(name).otherwise(f"{name}_of_place").alias(name) for name in COORDINATES
    ).drop("number", "^.*_of_place$")


def _visited_places(connection: sa.Connection, table: pl.DataFrame) -> np.ndarray:
    """The place that each message's device was visiting; -1 if its own was taken back, or else 0."""
    visited = np.zeros(len(table), np.int64)
    own = table["number"].fill_null(0).to_numpy()
    stays = connection.execute(visits.select().order_by(visits.c.id)).all()
    if stays:
        ordered = table.select("device", "time").with_row_index().sort("device", "time")
        row, device, time = (column.cast(pl.Int64).to_numpy() for column in ordered)
        for stay in stays:
            first, last = device.searchsorted([stay.device, stay.device + 1])
            ends = [stay.first, stay.start, stay.end + 1, stay.last + 1]
            untrimmed_start, start, end, untrimmed_end = first + time[first:last].searchsorted(ends)
            covered = row[untrimmed_start:untrimmed_end]
            visited[covered[(visited[covered] == 0) & (own[covered] == stay.first_place)]] = -1
            if not stay.undone:
                visited[row[start:end]] = stay.place
    return visited
