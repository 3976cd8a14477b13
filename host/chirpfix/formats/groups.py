"""Which rows of a one-row-per-reception table make up one message."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import number_messages
from chirpfix.formats.sheet import LINE

_SECOND = 1_000_000
_MIN_AIRTIME = 20_000  # a gateway's readings that are closer together than this are copies of one message
_COMMON = 0.2  # as a share of the rows
_NAME_A_COLUMN = "name a column with --column message=HEADING or --column f_cnt=HEADING."
# Gateways' clocks differ, but rows further apart than this are not of one message, whatever their id says.
_MAX_SECONDS_APART = 600


def with_message_ids(
    runs: pl.DataFrame, receptions: pl.DataFrame, source: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give every row of `runs` a message id. A reception's `run` is its row there, before and after."""
    has_id = runs["message"].is_not_null()
    _check_ids(runs.filter(has_id), source)
    if has_id.all():
        return runs, receptions
    _check_timing(runs.filter(~has_id), source)
    rows = runs[receptions["run"]].with_columns(receptions[LINE, "gateway", "rssi"])
    has_id = rows["message"].is_not_null()
    loose = rows.filter(~has_id)
    if loose["f_cnt"].has_nulls() and _lack_seconds(loose["time"].unique()):
        _check_whole_minutes(loose, source)
    _check_counters(loose.filter(pl.col("time").is_null()), source)
    loose = loose.with_columns(group=_groups(loose))
    _check_repeats(loose.filter(pl.col("f_cnt").is_null()), source)
    first_line = loose.select(pl.col(LINE).min().over("group")).to_series()
    ids = "line " + first_line.cast(pl.String) if has_id.any() else first_line.rank("dense").cast(pl.String)
    rows = rows.with_columns(rows["message"].clone().scatter((~has_id).arg_true(), ids))
    return rows.drop("gateway", "rssi"), receptions.with_columns(run=pl.int_range(pl.len()))


def _check_ids(rows: pl.DataFrame, source: str) -> None:
    """Refuse ids that start again, as in two files pasted together, which would merge different messages."""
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
                "Give each message its own id, or ignore the ids with --column message=."
            )


def _check_timing(rows: pl.DataFrame, source: str) -> None:
    timeless = rows.filter(pl.col("time").is_null(), pl.col("f_cnt").is_null())
    if len(timeless):
        raise ChirpfixError(
            f"{source}, line {timeless[LINE][0]}: nothing says which message this reception belongs to. "
            f"It needs a time, or {_NAME_A_COLUMN}"
        )


def _lack_seconds(moments: pl.Series) -> bool:
    return len(moments) > 10 and (moments.dt.truncate("1m") == moments).all()


def _groups(rows: pl.DataFrame) -> pl.Series:
    """Number the messages: rows of one device, frame and channel, within a second of the first."""
    channel = (pl.col("frequency_mhz") * 10).round()
    ordered = (
        rows.select(
            "gateway",
            counted=pl.col("f_cnt").is_not_null(),
            sender=pl.struct("device", "f_cnt", channel),
            time=pl.col("time").dt.epoch().fill_null(0),
        )
        .with_row_index()
        .sort("sender", "time")
    )
    time = ordered["time"].to_numpy()
    gaps = np.diff(time, prepend=0)
    starts = ordered["sender"].is_first_distinct().to_numpy() | (gaps > _SECOND)
    # A gateway that hears the sender again has heard its next message, which begins after the longest gap.
    for earlier, later in _heard_again(ordered, starts):
        if not starts[earlier + 1 : later + 1].any():
            starts[earlier + 1 + gaps[earlier + 1 : later + 1].argmax()] = True
    # A fast sender's rows are each within a second of the next, and must not chain into one message.
    chain = np.maximum.accumulate(np.where(starts, np.arange(len(time)), 0))
    first = 0
    for row in np.flatnonzero(time - time[chain] > _SECOND):
        first = max(first, chain[row])
        if time[row] - time[first] > _SECOND:
            starts[row], first = True, int(row)
    groups = np.empty(len(rows), np.int64)
    groups[ordered["index"].to_numpy()] = starts.cumsum()
    return pl.Series(groups)


def _heard_again(ordered: pl.DataFrame, starts: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The pairs of rows without a frame counter in which one gateway heard two messages within a second."""
    rows = ordered.with_columns(row=pl.int_range(pl.len()), chain=pl.Series(starts.cumsum())).filter(
        ~pl.col("counted")
    )
    before = pl.col("row", "time").shift().over("chain", "gateway").name.prefix("earlier_")
    pairs = rows.with_columns(before).filter(
        (pl.col("time") - pl.col("earlier_time")).is_between(_MIN_AIRTIME, _SECOND)
    )
    # Where times are whole seconds, an occasional second copy of one message falls into the next second.
    if (rows["time"] % _SECOND == 0).all() and len(pairs) < _COMMON * len(rows):
        return []
    return list(pairs["earlier_row", "row"].iter_rows())


def _check_repeats(rows: pl.DataFrame, source: str) -> None:
    """Two antennas give two copies of a message. More copies, in much of the file, are different messages."""
    if not rows.select(pl.struct("group", "gateway").is_duplicated().any()).item():
        return
    copies = rows.group_by("group", "gateway").agg(
        pl.col(LINE).max(), pl.len(), levels=pl.col("rssi").n_unique()
    )
    crowded = copies.filter(pl.col("len") > 2, pl.col("levels") > 1)
    if crowded["len"].sum() >= _COMMON * len(rows):
        raise ChirpfixError(
            f"{source}, line {crowded[LINE].min()!s}: a gateway has several readings with the same time, so "
            f"the messages cannot be told apart. Save the times with decimals, or {_NAME_A_COLUMN}"
        )


def _check_counters(rows: pl.DataFrame, source: str) -> None:
    """Without times, a frame counter that starts again would merge different messages."""
    if rows.is_empty():
        return
    changes = rows.filter(pl.col("f_cnt").ne_missing(pl.col("f_cnt").shift().over("device", "gateway")))
    again = changes.filter(~pl.struct("device", "gateway", "f_cnt").is_first_distinct())
    if len(again):
        raise ChirpfixError(
            f"{source}, line {again[LINE][0]}: frame counter {again['f_cnt'][0]} comes again, and there is "
            "no time. Tell the messages apart with --column time=HEADING or --column message=HEADING."
        )


def _check_whole_minutes(rows: pl.DataFrame, source: str) -> None:
    """Spreadsheets drop the seconds when they save. It shows in a gateway that is heard twice in a minute."""
    again = rows.filter(~pl.struct("device", "f_cnt", "frequency_mhz", "time", "gateway").is_first_distinct())
    if len(again):
        raise ChirpfixError(
            f"{source}, line {again[LINE][0]}: the times have no seconds, so the messages of one minute "
            f"cannot be told apart. Save the file with seconds, or {_NAME_A_COLUMN}"
        )
