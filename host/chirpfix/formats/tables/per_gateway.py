"""Tables that each hold what one gateway heard, and so share their messages."""

import logging
from collections.abc import Sequence

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.core.phrases import counted, listed
from chirpfix.formats.tables.groups import with_message_ids
from chirpfix.formats.tables.sheet import LINE

log = logging.getLogger(__name__)


def check_named(unnamed: Sequence[str]) -> None:
    """Several tables that name no gateway may be one gateway's days, or each another gateway's."""
    if len(unnamed) > 1:
        raise ChirpfixError(
            f"{listed(unnamed, 3)}: no column says which gateway heard these. If one gateway heard them all, "
            "say so with --column gateway=. If each table is another gateway's, it needs the columns gateway "
            "and time, by which the rows of one message are found."
        )


def joined_by_message(tables: Sequence[tuple[str, Messages]]) -> list[tuple[str, Messages]]:
    """One table if each is of one gateway and they have messages in common; otherwise the tables."""
    parts = [messages for _, messages in tables]
    if any(len(part.gateways) != 1 or part.table["time"].has_nulls() for part in parts):
        return list(tables)
    if len({part.gateways for part in parts}) < 2:
        return list(tables)
    source = listed([name for name, _ in tables], 3)
    separate = Messages.concat(parts)
    rows = separate.receptions().with_columns(message=pl.lit(None, pl.String)).with_row_index(LINE, 1)
    try:
        joined = Messages.from_receptions(with_message_ids(rows, rows.with_row_index("run"), source))
    except ChirpfixError:
        raise ChirpfixError(
            f"{source}: each is one gateway's, and their times are too coarse to join them. "
            "Save them with a frame counter, or with finer times."
        ) from None
    if len(joined) == len(separate):
        return list(tables)
    log.info(
        "%s: each is one gateway's, so their rows were joined into %s",
        source,
        counted(len(joined), "message"),
    )
    return [(source, joined)]
