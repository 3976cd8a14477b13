"""The site's messages as the canonical CSV."""

from typing import IO

import polars as pl
import sqlalchemy as sa

from chirpfix.formats.csv_out import write_csv
from chirpfix.site.database import last_message_id, read_frame
from chirpfix.site.folder import Site
from chirpfix.site.messages.queries import LABELLED, read_messages
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.schema import COORDINATES, messages

_MESSAGES_AT_ONCE = 100_000
_POSITION = pl.Schema(
    {"id": pl.Int64, "status": pl.String, "place": pl.Int64}
    | dict.fromkeys(("confidence", *COORDINATES, "radius_m"), pl.Float64)
    | {"source": pl.String}
)


def export_csv(
    site: Site, stream: IO[bytes], *, labelled_only: bool = False, positions: bool = False
) -> None:
    """Write the messages as they are at one moment, in memory that does not grow with their number.

    `positions` adds the position that was found for each.
    """
    places = site.place_index()
    with site.database.reading() as connection:
        is_stamped = connection.scalar(sa.select(sa.exists().where(messages.c.arrivals.is_not(None))))
        for first in range(0, last_message_id(connection) + 1, _MESSAGES_AT_ONCE):
            in_part = messages.c.id.between(first, first + _MESSAGES_AT_ONCE - 1)
            table = read_messages(connection, in_part & LABELLED if labelled_only else in_part).receptions()
            if is_stamped and "arrival_ns" not in table.columns:
                table = table.with_columns(arrival_ns=None)
            if positions:
                found = _positions(connection, in_part, places)
                table = table.join(found, "message", "left", maintain_order="left")
            write_csv(table, stream, header=first == 0)


def _positions(
    connection: sa.Connection, condition: sa.ColumnElement[bool], places: PlaceIndex
) -> pl.DataFrame:
    stored = read_frame(connection, sa.select(*messages.c[*_POSITION]).where(condition), _POSITION)
    present = places.in_present_terms(stored, lambda change: pl.col("id") <= change.last_message)
    # The prefix keeps an estimate from being imported again as a label.
    names = {name: f"located_{name}" for name in ("place", *COORDINATES)}
    return present.with_columns(pl.col("id").cast(pl.String)).rename(names | {"id": "message"})
