"""Queries for what devices sent between two times, both included."""

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from chirpfix.site.database import Database, last_message_id, read_frame
from chirpfix.site.labels.visits import may_hold
from chirpfix.site.messages.receptions import unpack, unpack_many
from chirpfix.site.schema import NO_TIME, devices, labels, messages, visits


class Timeline:
    def __init__(self, database: Database) -> None:
        self._database = database

    def time_of_last_stored(self) -> int:
        """The time of the message that was stored last, of those that have one. 0 if there is none."""
        query = sa.select(messages.c.time).where(messages.c.time != NO_TIME).order_by(messages.c.id.desc())
        rows = self._database.rows(query.limit(1))
        return int(rows[0].time) if rows else 0

    def last_heard(self, limit: int) -> dict[int, int]:
        """The time of each gateway's latest reception among the last `limit` messages, by gateway number."""
        query = sa.select(*messages.c["time", "receptions"]).order_by(messages.c.id.desc()).limit(limit)
        with self._database.reading() as connection:
            table = read_frame(connection, query, {"time": pl.Int64, "receptions": pl.Binary})
        owner, heard = unpack_many(table["receptions"])
        receptions = pl.DataFrame({"gateway": heard["gateway"].copy(), "time": table["time"].gather(owner)})
        return dict(receptions.filter(pl.col("time") != NO_TIME).group_by("gateway").max().iter_rows())

    def has_arrival_times(self, limit: int) -> bool:
        """Whether any of the last `limit` messages has one."""
        with self._database.reading() as connection:
            recent = messages.c.id > last_message_id(connection) - limit
            return bool(
                connection.scalar(sa.select(sa.exists().where(recent, messages.c.arrivals.is_not(None))))
            )

    def times_sent(self, device: int, first: int, last: int) -> NDArray[np.int64]:
        """The times of a device's messages, oldest first."""
        query = sa.select(messages.c.time).where(_sent(device, first, last)).order_by(messages.c.time)
        with self._database.reading() as connection:
            return read_frame(connection, query, {"time": pl.Int64})["time"].to_numpy()

    def signals_sent(
        self, device: int, first: int, last: int, *, visit: int, limit: int
    ) -> list[tuple[int, dict[str, float]]]:
        """Each message's time, and its RSSI by gateway number. Over `limit` messages are thinned out evenly.

        Unless `visit` is 0, only messages that the stored visit with that id may hold are given.
        """
        query = sa.select(*messages.c["time", "receptions"]).where(_sent(device, first, last))
        if visit:
            query = query.where(sa.exists().where(visits.c.id == visit, may_hold(messages.c.id)))
        rows = self._database.rows(query.order_by(messages.c.time))
        return [
            (time, {str(gateway): rssi for gateway, rssi, _ in unpack(packed)})
            for time, packed in rows[:: len(rows) // limit + 1]
        ]

    def labels_of_sent(self, device: int, first: int, last: int) -> pl.DataFrame:
        """Each `message` id and its `time`, with the `north`, `east`, `x` and `origin` of its own label."""
        query = sa.select(*messages.c["id", "time"], *labels.c["latitude", "longitude", "x", "origin"])
        types = {"message": pl.Int64, "time": pl.Int64} | dict.fromkeys(("north", "east", "x"), pl.Float64)
        with self._database.reading() as connection:
            query = query.outerjoin(labels).where(_sent(device, first, last))
            return read_frame(connection, query, types | {"origin": pl.String})

    def busiest_senders(self, first: int, last: int, limit: int) -> list[tuple[str, int]]:
        """The names of the devices that sent most, each with its number of messages."""
        query = (
            sa.select(devices.c.name, sa.func.count())
            .where(messages.c.device == devices.c.number, messages.c.time.between(first, last))
            .group_by(devices.c.number)
            .order_by(sa.func.count().desc(), devices.c.number)
        )
        return [(name, count) for name, count in self._database.rows(query.limit(limit))]


def _sent(device: int, first: int, last: int) -> sa.ColumnElement[bool]:
    return (messages.c.device == device) & messages.c.time.between(first, last)
