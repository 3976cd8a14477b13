"""Which rows of a one-row-per-reception table make up one message."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import are_distinct, number_messages
from chirpfix.formats.tables.sheet import LINE

_SENDER = ("device", "f_cnt", "frequency_mhz")
_SECOND = 1_000_000
_MIN_AIRTIME = 20_000  # a gateway's readings that are closer together than this are copies of one message
_COMMON = 0.2  # as a share of the rows
_NAME_A_COLUMN = "name a column with --column message=HEADING or --column f_cnt=HEADING."
# Gateways' clocks differ, but rows further apart than this are not of one message, whatever their id says.
_MAX_SECONDS_APART = 600


def with_message_ids(runs: pl.DataFrame, receptions: pl.DataFrame, source: str) -> pl.DataFrame:
    """Give every row of `runs` a message id. A reception's `run` is its row there."""
    has_id = runs["message"].is_not_null()
    _check_ids(runs.filter(has_id), source)
    if has_id.all():
        return runs
    loose = runs.select(LINE, *_SENDER, "time").with_row_index("run").filter(~has_id)
    _check_timing(loose, source)
    if loose["f_cnt"].has_nulls() and _lack_seconds(loose["time"].unique()):
        _check_whole_minutes(_receptions_of(loose, receptions), source)
    _check_counters(_receptions_of(loose.filter(pl.col("time").is_null()), receptions), source)
    loose = loose.with_columns(group=_groups(loose, receptions))
    uncounted = loose.filter(pl.col("f_cnt").is_null()).select("run", "group")
    _check_repeats(_receptions_of(uncounted, receptions), source)
    if not has_id.any():
        return runs.with_columns(message=(number_messages(loose["group"]) + 1).cast(pl.String))
    ids = loose.select(pl.format("line {}", pl.col(LINE).min().over("group"))).to_series()
    return runs.with_columns(runs["message"].clone().scatter(loose["run"], ids))


def _receptions_of(runs: pl.DataFrame, receptions: pl.DataFrame) -> pl.DataFrame:
    """The receptions of some runs, in the file's order, each with the columns of its run."""
    heard = receptions.select(LINE, "run", "gateway", "rssi")
    if runs.is_empty():
        heard = heard.clear()
    return heard.join(runs.drop(LINE, strict=False), "run", maintain_order="left")


def _check_ids(rows: pl.DataFrame, source: str) -> None:
    """Refuse ids that start again, as in two files pasted together, which would merge different messages."""
    time = pl.col("time")
    clashes = {name: pl.col(name).min() != pl.col(name).max() for name in ("device", "f_cnt", "place")}
    clashes["time"] = (time.max() - time.min()).dt.total_seconds() > _MAX_SECONDS_APART
    filled = {name: clash for name, clash in clashes.items() if rows[name].null_count() < len(rows)}
    if not filled:
        return
    numbers = number_messages(rows["message"]).to_numpy()
    comes_again = pl.Series((np.bincount(numbers) > 1)[numbers])
    messages = rows.filter(comes_again).group_by("message").agg(pl.col(LINE).max(), **filled)
    for name in filled:
        if len(clashing := messages.filter(name).sort(LINE)):
            line, message = clashing[LINE, "message"].row(0)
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


def _groups(runs: pl.DataFrame, receptions: pl.DataFrame) -> pl.Series:
    """Number the messages: runs of one device, frame and channel, within a second of the first."""
    channel = (pl.col("frequency_mhz") * 10).round()
    ordered = (
        runs.select(
            "run",
            counted=pl.col("f_cnt").is_not_null(),
            sender=pl.struct("device", "f_cnt", channel).hash(),
            time=pl.col("time").dt.epoch().fill_null(0),
        )
        .with_row_index()
        .sort("sender", "time")
    )
    time = ordered["time"].to_numpy()
    gaps = np.diff(time, prepend=0)
    starts = ordered["sender"].ne_missing(ordered["sender"].shift()).to_numpy() | (gaps > _SECOND)
    # A gateway that hears the sender again has heard its next message, which begins after the longest gap.
    for earlier, later in _heard_again(ordered, starts, receptions):
        if not starts[earlier + 1 : later + 1].any():
            starts[earlier + 1 + gaps[earlier + 1 : later + 1].argmax()] = True
    # A fast sender's rows are each within a second of the next, and must not chain into one message.
    chain = np.maximum.accumulate(np.where(starts, np.arange(len(time)), 0))
    first = 0
    for row in np.flatnonzero(time - time[chain] > _SECOND):
        first = max(first, chain[row])
        if time[row] - time[first] > _SECOND:
            starts[row], first = True, int(row)
    groups = np.empty(len(runs), np.int64)
    groups[ordered["index"].to_numpy()] = starts.cumsum()
    return pl.Series(groups)


def _heard_again(
    ordered: pl.DataFrame, starts: NDArray[np.bool_], receptions: pl.DataFrame
) -> list[tuple[int, int]]:
    """The pairs of runs without a frame counter in which one gateway heard two messages within a second."""
    runs = ordered.select("run", "time", row=pl.int_range(pl.len()), chain=pl.Series(starts.cumsum()))
    rows = _receptions_of(runs.filter(~ordered["counted"]), receptions).drop(LINE, "run", "rssi")
    rows = rows.sort(pl.col("gateway").to_physical(), "row")
    same = pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in ("gateway", "chain"))
    pairs = rows.select(pl.col("row").shift().alias("earlier_row"), "row").filter(
        rows.select(same & pl.col("time").diff().is_between(_MIN_AIRTIME, _SECOND)).to_series()
    )
    # Where times are whole seconds, an occasional second copy of one message falls into the next second.
    if (rows["time"] % _SECOND == 0).all() and len(pairs) < _COMMON * len(rows):
        return []
    return list(pairs.sort("row", "earlier_row").iter_rows())


def _check_repeats(rows: pl.DataFrame, source: str) -> None:
    """Two antennas give two copies of a message. More copies, in much of the file, are different messages."""
    if are_distinct(rows.select(pl.struct("group", "gateway")).to_series()):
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
