"""What devices sent within a span of time, both ends included: what labels from a file are matched with."""

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from chirpfix.site.database import Database, read_frame
from chirpfix.site.schema import devices, labels, messages


def times_sent(database: Database, device: int, first: int, last: int) -> NDArray[np.int64]:
    """In rising order."""
    query = sa.select(messages.c.time).where(_sent(device, first, last)).order_by(messages.c.time)
    with database.reading() as connection:
        return read_frame(connection, query, {"time": pl.Int64})["time"].to_numpy()


def labels_of_sent(database: Database, device: int, first: int, last: int) -> pl.DataFrame:
    """Each `message` id and its `time`, with the `north`, `east`, `x` and `origin` of its own label."""
    query = sa.select(*messages.c["id", "time"], *labels.c["latitude", "longitude", "x", "origin"])
    types = {"message": pl.Int64, "time": pl.Int64} | dict.fromkeys(("north", "east", "x"), pl.Float64)
    with database.reading() as connection:
        query = query.outerjoin(labels).where(_sent(device, first, last))
        return read_frame(connection, query, types | {"origin": pl.String})


def busiest_senders(database: Database, first: int, last: int, most: int) -> list[tuple[str, int]]:
    """Names, each with its number of messages."""
    query = (
        sa.select(devices.c.name, sa.func.count())
        .where(messages.c.device == devices.c.number, messages.c.time.between(first, last))
        .group_by(devices.c.number)
        .order_by(sa.func.count().desc(), devices.c.number)
    )
    return [(name, count) for name, count in database.rows(query.limit(most))]


def _sent(device: int, first: int, last: int) -> sa.ColumnElement[bool]:
    return (messages.c.device == device) & messages.c.time.between(first, last)
