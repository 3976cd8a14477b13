"""Which labelled messages to hold out, so that a score says something about another day."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.geometry import Plane
from chirpfix.core.messages import Messages

_MIN_RECENT_TIMES = 200  # half of these are held out, and fewer would give no steady score
SPLITS = ("visit", "time", "device", "block", "random")
HELD_OUT_SHARE = 0.2
VISIT_GAP_MINUTES = 30
_MIN_VISITS = 3  # shorter runs of one place are a shuffled table or a walk, not visits
_MIN_FIXED_DEVICES = 10  # of which two are held out
_BLOCK_M = 200
_MIN_BLOCKS_ACROSS = 10
_MAX_BLOCK_SHARE = 0.1  # of the messages: held out, one depot would be most of the score


@dataclass(frozen=True)
class Split:
    name: str
    words: str
    held_out: NDArray[np.bool_]


class HoldOut:
    """One of `evaluate`'s splits, as the `cv` of scikit-learn.

    Args:
        messages: The messages whose rows X and y have, in the same order.
        split: "visit", "time", "device", "block" or "random". The default is that of `evaluate`.
        seed: Of the random choices.

    Example:
        >>> cross_val_score(method, messages.rssi_matrix(), y, cv=chirpfix.HoldOut(messages, "block"))
    """

    def __init__(self, messages: Messages, split: str | None = None, seed: int = 0) -> None:
        self.held_out = (split_by(split, messages, seed) if split else default_split(messages, seed)).held_out

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """The rows that train, and those that test."""
        if len(X) != len(self.held_out):
            raise ChirpfixError(f"X has {len(X)} rows, but the split is of {len(self.held_out)} messages.")
        yield np.flatnonzero(~self.held_out), np.flatnonzero(self.held_out)


class ImpossibleSplit(ChirpfixError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Cannot split by {name}: {reason}.")


def default_split(messages: Messages, seed: int = 0) -> Split:
    """Whole visits, or whole devices of a register. Else later times, else random rows."""
    for name in ("device" if _is_of_fixed_devices(messages.table) else "visit", "time"):
        try:
            return split_by(name, messages, seed)
        except ImpossibleSplit:
            continue
    return split_by("random", messages, seed)


def _is_of_fixed_devices(table: pl.DataFrame) -> bool:
    """A model knows such devices by heart, so their later messages say nothing about any other."""
    is_fixed = pl.struct("latitude", "longitude", "x", "y").n_unique().over("device") == 1
    fixed = table.filter(is_fixed, pl.col("place").is_null())["device"].drop_nulls()
    return 2 * len(fixed) > len(table) and fixed.n_unique() >= _MIN_FIXED_DEVICES


def split_by(name: str, messages: Messages, seed: int = 0) -> Split:
    if name not in SPLITS:
        raise ChirpfixError(f"There is no split {name!r}. Choose from {', '.join(SPLITS)}.")
    choose = dict(zip(SPLITS, (_visits, _later_times, _devices, _blocks, _random_rows), strict=True))[name]
    words, held_out = choose(messages.table, np.random.default_rng(seed))
    if held_out.all() or not held_out.any():
        raise ImpossibleSplit(name, "there are too few messages to both train and test")
    return Split(name, words, held_out)


def count_positions(messages: Messages) -> int:
    return messages.table.select("latitude", "longitude", "x", "y").n_unique()


def covers_ground(messages: Messages) -> bool:
    """Whether a survey is of ground, rather than of a few named spots."""
    return count_positions(messages) > max(2 * messages.table["place"].n_unique(), 10)


def visits(table: pl.DataFrame) -> pl.Series:
    """A number for each unbroken visit of one device at one place, rising with the time at which it began."""
    rows = table.with_row_index().sort("device", "time", maintain_order=True)
    paused = (pl.col("time").diff().dt.total_minutes() >= VISIT_GAP_MINUTES).fill_null(False)
    rows = rows.with_columns(run=pl.struct("device", "place", paused.cum_sum()).rle_id()).sort("index")
    began = pl.struct(pl.col("time", "index").min().over("run"))
    return rows.select(began.rank("dense")).to_series()


def _visits(table: pl.DataFrame, _: np.random.Generator) -> tuple[str, NDArray[np.bool_]]:
    if 2 * table["place"].count() <= len(table):
        raise ImpossibleSplit("visit", "most messages have no place")
    rows = table.select("place", visit=visits(table))
    count = pl.col("visit").n_unique().over("place")
    from_last = pl.col("visit").rank("dense", descending=True).over("place")
    revisited = rows.group_by("place").agg(pl.col("visit").n_unique() > 1)["visit"]
    if 2 * revisited.sum() <= len(revisited) or len(rows) < _MIN_VISITS * rows["visit"].n_unique():
        raise ImpossibleSplit("visit", "most places were not visited twice")
    held_out = rows.select((count > 1) & (from_last <= (count * HELD_OUT_SHARE).round().clip(1)))
    return "whole visits, the last to each place", held_out.to_series().to_numpy()


def _later_times(table: pl.DataFrame, _: np.random.Generator) -> tuple[str, NDArray[np.bool_]]:
    timed = table["time"].count()
    if (
        2 * timed <= len(table)
        and not table["place"].count()
        and table["time"].n_unique() > _MIN_RECENT_TIMES
    ):
        # Pruning takes the times from old GPS fixes, and random rows would flatter the model.
        share = min(HELD_OUT_SHARE, timed / 2 / len(table))
        return "later times, the last messages that have one", _last_of_each_place(
            table, table["time"], share
        )
    if 2 * timed <= len(table) or table["time"].n_unique() < 2:
        raise ImpossibleSplit("time", "most messages have no time of their own")
    if not table["place"].count():
        return "later times, the last 20% of the messages", _last_of_each_place(table, table["time"])
    # The end of the whole survey would hold only places that the model has never seen.
    words = "later times, the last 20% at each place (which flatters a model, if they are of the same visit)"
    return words, _last_of_each_place(table, table["time"])


def _random_rows(table: pl.DataFrame, rng: np.random.Generator) -> tuple[str, NDArray[np.bool_]]:
    words = "random rows (which flatters a model, as their neighbours are trained on)"
    return words, stratified(table, HELD_OUT_SHARE, rng)


def stratified(table: pl.DataFrame, share: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """A random `share` of the rows of each place."""
    return _last_of_each_place(table, pl.Series(rng.permutation(len(table))), share)


def _last_of_each_place(
    table: pl.DataFrame, order: pl.Series, share: float = HELD_OUT_SHARE
) -> NDArray[np.bool_]:
    from_last = pl.col("order").rank("ordinal", descending=True)
    held_out = (from_last <= (pl.len() * share).round().clip(1)) & (pl.len() > 1)
    return (
        table.select("place", order=order)
        .select(held_out.over("place").fill_null(False))
        .to_series()
        .to_numpy()
    )


def _devices(table: pl.DataFrame, rng: np.random.Generator) -> tuple[str, NDArray[np.bool_]]:
    if table["device"].drop_nulls().n_unique() < 2:
        raise ImpossibleSplit("device", "the messages do not name two devices")
    return "whole devices", _whole_groups(table["device"].fill_null("").rank("dense").to_numpy(), rng)


def _blocks(table: pl.DataFrame, rng: np.random.Generator) -> tuple[str, NDArray[np.bool_]]:
    plane = Plane.around(table)
    points = plane.metres(table)
    located = ~np.isnan(points[:, 0])
    if not located.any():
        raise ImpossibleSplit("block", "the messages have no coordinates")
    side = min(_BLOCK_M, plane.side_m / _MIN_BLOCKS_ACROSS)
    held_out = np.zeros(len(table), bool)
    held_out[located] = _whole_groups(points[located] // side, rng, _MAX_BLOCK_SHARE)
    return f"{side:.3g} m blocks of ground", held_out


def _whole_groups(keys: NDArray[Any], rng: np.random.Generator, largest: float = 1) -> NDArray[np.bool_]:
    """Groups in random order, each taken if that brings the held-out share closer to its aim."""
    _, group, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    wanted, taken = HELD_OUT_SHARE * len(keys), []
    for i in rng.permutation(len(sizes)):
        if sizes[i] < min(2 * wanted, largest * len(keys)):
            taken.append(i)
            wanted -= sizes[i]
    return np.isin(group, taken or [sizes.argmin()])
