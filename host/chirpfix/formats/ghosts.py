"""Leaving the ghosts out of a file's messages."""

import logging

import numpy as np
import polars as pl

from chirpfix.core.ghosts import (
    MAX_SECONDS_APART,
    MAX_UNCOUNTED_SECONDS_APART,
    MIN_ORIGINAL_DBM,
    Report,
    is_ghost,
)
from chirpfix.core.messages import Messages

_MAX_GHOSTS = 2  # on either side of an original, in order of time

log = logging.getLogger(__name__)


def without_ghosts(messages: Messages, source: str) -> Messages:
    heard = messages.without_scans()
    pairs = _suspects(heard).iter_rows() if heard.table["frequency_mhz"].count() else ()
    ghosts = {row for row, original in pairs if is_ghost(_report(heard, row), _report(heard, original))}
    if not ghosts:
        return messages
    log.warning(
        "%s: skipped %d ghost(s), which a gateway near the device heard on another channel",
        source,
        len(ghosts),
    )
    return messages[np.delete(np.arange(len(messages)), list(ghosts))]


def _suspects(messages: Messages) -> pl.DataFrame:
    """The few pairs that are worth judging: a message, and a strong one of its sender at that moment."""
    is_strong = np.zeros(len(messages), bool)
    is_strong[
        np.searchsorted(messages.starts, np.flatnonzero(messages.rssi >= MIN_ORIGINAL_DBM), "right") - 1
    ] = True
    rows = (
        messages.table.select("device", "f_cnt", "time", "frequency_mhz", is_strong=pl.Series(is_strong))
        .with_row_index("row")
        .drop_nulls(["time", "frequency_mhz"])
        .with_columns(sender=pl.struct("device", "f_cnt").hash(), time=pl.col("time").dt.epoch() / 1e6)
        .filter(pl.col("sender").is_in(pl.col("sender").filter("is_strong").implode()))
        .sort("sender", "time")
    )
    max_seconds = (
        pl.when(pl.col("f_cnt").is_null()).then(MAX_UNCOUNTED_SECONDS_APART).otherwise(MAX_SECONDS_APART)
    )
    pairs = []
    for step in {*range(-_MAX_GHOSTS, _MAX_GHOSTS + 1)} - {0}:
        is_suspect = pl.all_horizontal(
            pl.col("is_strong").shift(step),
            pl.col("sender").shift(step) == pl.col("sender"),
            pl.col("frequency_mhz").shift(step) != pl.col("frequency_mhz"),
            pl.col("time").diff(step).abs() <= max_seconds,
        )
        pairs.append(rows.select("row", original=pl.col("row").shift(step), is_suspect=is_suspect))
    return pl.concat(pairs).filter("is_suspect").drop("is_suspect")


def _report(messages: Messages, row: int) -> Report:
    about, own = messages.table.row(row, named=True), slice(*messages.starts[row : row + 2])
    heard = zip(messages.gateway[own], messages.rssi[own], strict=True)
    rssi = {messages.gateways[gateway]: dbm for gateway, dbm in heard if not np.isnan(dbm)}
    return Report(about["device"], about["f_cnt"], about["time"].timestamp(), about["frequency_mhz"], rssi)
