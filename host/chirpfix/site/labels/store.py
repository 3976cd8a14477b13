"""Labels: where messages really came from. They are kept apart from receptions, so edits lose nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from chirpfix.site.database import ROWS_PER_TRANSACTION, Database, chunks, count_edit, insert_rows, read_frame
from chirpfix.site.labels.visits import MessageIndex, read_visits
from chirpfix.site.registers.places import number_places, present_places
from chirpfix.site.schema import COORDINATES, labels, places

LABEL_COLUMNS = ("place", *COORDINATES)
# Degrees without a place are a GPS fix.
IS_FIX = labels.c.place.is_(None) & labels.c.latitude.is_not(None)
FROM_TRACK = "gpx"  # the origin of a fix that a phone has recorded, and not the device itself
_COORDINATE_TYPES = dict.fromkeys(COORDINATES, pl.Float64)
_NO_VISIT = 0
_LABEL_UNDONE = -1


class Labels:
    """The labels of single messages. Visits label many at once."""

    def __init__(self, database: Database) -> None:
        self._database = database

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

    def spots_without_plan(self) -> pl.DataFrame:
        """The `place`, `x` and `y` of the places that are on no plan, and of their labels to 0.1 m."""
        unplanned = places.c.plan.is_(None) & ~places.c.removed
        registered = sa.select(*places.c["path", "x", "y"]).where(unplanned, places.c.x.is_not(None))
        labelled = sa.select(places.c.path, *(sa.func.round(10 * axis) / 10 for axis in labels.c["x", "y"]))
        labelled = labelled.select_from(labels.join(places)).where(unplanned, labels.c.x.is_not(None))
        query = sa.union(registered, labelled).subquery().select()
        with self._database.reading() as connection:
            return read_frame(connection, query, {"place": pl.String, "x": pl.Float64, "y": pl.Float64})

    def clear(self, messages: pl.Series, columns: Sequence[str], origin: str) -> int:
        """Clear these columns in the labels that the messages with these ids last got from `origin`.

        A label that has nothing left is deleted. Returns the number of labels that changed.
        """
        cleared = 0
        empty = [labels.c[name].is_(None) for name in LABEL_COLUMNS]
        values = dict.fromkeys([*columns, "edited_place"] if "place" in columns else columns)
        for some in chunks(messages.to_list()):
            own = labels.c.message.in_(some)
            with self._database.writing("labels") as connection:
                update = labels.update().where(own, labels.c.origin == origin).values(values)
                cleared += connection.execute(update).rowcount
                connection.execute(labels.delete().where(own, *empty))
        return cleared


def put_labels(connection: sa.Connection, rows: Sequence[tuple[Any, ...]]) -> None:
    """Store rows of message id, LABEL_COLUMNS and origin.

    Each adds to its message's label. One that names another place replaces the label and its edits.
    """
    merged = {name: f"coalesce(excluded.{name}, labels.{name})" for name in (*LABEL_COLUMNS, "origin")}
    merged |= {name: f"labels.{name}" for name in ("edited_place", "undone")}
    changes = ", ".join(
        f"{name} = CASE WHEN excluded.place <> labels.place THEN excluded.{name} ELSE {value} END"
        for name, value in merged.items()
    )
    columns = list(labels.c["message", *LABEL_COLUMNS, "origin"])
    if insert_rows(connection, columns, rows, f"(message) DO UPDATE SET {changes}"):
        count_edit(connection, "labels")


def with_labels(connection: sa.Connection, table: pl.DataFrame) -> pl.DataFrame:
    """Add the label columns to stored messages, given with their `id`, `device` number and `time`.

    A visit or an edit overrules a message's own place. A label without coordinates takes those of its place.
    """
    nearby = labels.c.message.between(table["id"].min() or 0, table["id"].max() or 0)
    query = sa.select(*labels.c["message", "edited_place", *LABEL_COLUMNS]).where(nearby, ~labels.c.undone)
    own_types = dict.fromkeys(("id", "edited", "number"), pl.Int64) | _COORDINATE_TYPES
    known = read_frame(
        connection,
        present_places.select(),
        {"number": pl.Int64, "place": pl.String, **_COORDINATE_TYPES},
    )
    table = table.join(read_frame(connection, query, own_types), "id", "left", maintain_order="left")
    override = pl.coalesce("edited", pl.lit(pl.Series(_visited_places(connection, table))))
    overruled = ((override != _NO_VISIT) & (override != pl.col("number"))).fill_null(False)
    table = table.with_columns(
        pl.when(~overruled).then(pl.col(COORDINATES)),
        number=pl.when(override > 0).then(override).when(~overruled).then("number"),
    ).join(known, "number", "left", suffix="_of_place", maintain_order="left")
    has_coordinates = pl.col("latitude").is_not_null() | pl.col("x").is_not_null()
    return table.with_columns(
        pl.when(has_coordinates).then(name).otherwise(f"{name}_of_place").alias(name) for name in COORDINATES
    ).drop("number", "edited", "^.*_of_place$")


def _visited_places(connection: sa.Connection, table: pl.DataFrame) -> NDArray[np.int64]:
    """For each message, the place that its device was visiting, or else _NO_VISIT or _LABEL_UNDONE."""
    visited = np.full(len(table), _NO_VISIT, np.int64)
    if visits := read_visits(connection):
        joins = connection.execute(places.select().where(places.c.joined_to.is_not(None)))
        joined_to = {place.number: place.joined_to for place in joins}
        own_place = table["number"].fill_null(0).replace(joined_to).to_numpy()
        index = MessageIndex(table)
        for visit in visits:
            untrimmed = index.rows(visit, visit.first, visit.last)
            first_place = joined_to.get(visit.first_place, visit.first_place)
            self_labelled = (visited[untrimmed] == _NO_VISIT) & (own_place[untrimmed] == first_place)
            visited[untrimmed[self_labelled]] = _LABEL_UNDONE
            if not visit.undone:
                visited[index.rows(visit, visit.start, visit.end)] = visit.place
    return visited
