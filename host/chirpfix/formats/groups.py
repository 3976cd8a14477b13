"""Which rows of a one-row-per-reception table make up one message."""

import numpy as np
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import number_messages
from chirpfix.formats.sheet import LINE

_SECOND = 1_000_000
# Gateways' clocks differ, but rows further apart than this are not of one message, whatever their id says.
_MAX_SECONDS_APART = 600


def with_message_ids(rows: pl.DataFrame, receptions: pl.DataFrame, source: str) -> pl.DataFrame:
    """`rows` (canonical columns and LINE) with an id in every row. A reception's `run` is its row."""
    named = rows["message"].is_not_null()
    _check_ids(rows.filter(named), source)
    if named.all():
        return rows
    loose = rows.filter(~named)
    _check_timing(loose, source)
    if loose["f_cnt"].has_nulls() and _lack_seconds(loose["time"].unique()):
        _check_whole_minutes(rows, receptions, source)
    first_line = loose.select(pl.col(LINE).min().over(_groups(loose))).to_series()
    ids = "line " + first_line.cast(pl.String) if named.any() else first_line.rank("dense").cast(pl.String)
    return rows.with_columns(rows["message"].clone().scatter((~named).arg_true(), ids))


def _check_ids(rows: pl.DataFrame, source: str) -> None:
    """Ids that start again, as in two files pasted together, would merge strangers into one fingerprint."""
    time = pl.col("time")
    clashes = {name: pl.col(name).min() != pl.col(name).max() for name in ("device", "f_cnt", "place")}
    clashes["time"] = (time.max() - time.min()).dt.total_seconds() > _MAX_SECONDS_APART
    filled = {name: clash for name, clash in clashes.items() if rows[name].null_count() < len(rows)}
    if not filled:
        return
    messages = rows.group_by(number_messages(rows["message"])).agg(pl.col(LINE).max(), **filled)
    for name in filled:
        if len(clashing := messages.filter(name).sort(LINE)):
            line = clashing[LINE][0]
            message = rows.filter(pl.col(LINE) == line)["message"][0]
            raise ChirpfixError(
                f"{source}, line {line}: the rows of message {message!r} differ in {name}. "
                "Give each message its own id, or remove the message column."
            )


def _check_timing(rows: pl.DataFrame, source: str) -> None:
    timeless = rows.filter(pl.col("time").is_null(), pl.col("f_cnt").is_null())
    if len(timeless):
        raise ChirpfixError(
            f"{source}, line {timeless[LINE][0]}: nothing says which message this reception belongs to. "
            "It needs a message id, a time or a frame counter."
        )


def _lack_seconds(moments: pl.Series) -> bool:
    return len(moments) > 10 and (moments.dt.truncate("1m") == moments).all()


def _groups(rows: pl.DataFrame) -> pl.Series:
    """Rows of one device, frame and channel, within a second of the first of them."""
    channel = (pl.col("frequency_mhz") * 10).round()
    ordered = (
        rows.select(sender=pl.struct("device", "f_cnt", channel), time=pl.col("time").dt.epoch().fill_null(0))
        .with_row_index()
        .sort("sender", "time")
    )
    time = ordered["time"].to_numpy()
    opens = ordered["sender"].is_first_distinct().to_numpy() | (np.diff(time, prepend=0) > _SECOND)
    # A quick sender's rows are each within a second of the next, and must not chain into one message.
    chain = np.maximum.accumulate(np.where(opens, np.arange(len(time)), 0))
    opener = 0
    for row in np.flatnonzero(time - time[chain] > _SECOND):
        opener = max(opener, chain[row])
        if time[row] - time[opener] > _SECOND:
            opens[row], opener = True, int(row)
    groups = np.empty(len(rows), np.int64)
    groups[ordered["index"].to_numpy()] = opens.cumsum()
    return pl.Series(groups)


def _check_whole_minutes(rows: pl.DataFrame, receptions: pl.DataFrame, source: str) -> None:
    """Spreadsheets drop the seconds when they save. A gateway heard twice in a minute gives that away."""
    rows = (
        rows[receptions["run"]].with_columns(receptions[LINE, "gateway"]).filter(pl.col("message").is_null())
    )
    again = rows.filter(~pl.struct("device", "f_cnt", "frequency_mhz", "time", "gateway").is_first_distinct())
    if len(again):
        raise ChirpfixError(
            f"{source}, line {again[LINE][0]}: the times have no seconds, so the messages of one minute "
            "cannot be told apart. Save the file with seconds, or add a message column."
        )
