"""Each device's messages in the order in which it sent them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import MESSAGES_PER_PART, Messages, spanned
from chirpfix.core.threads import in_threads
from chirpfix.model.readings import Readings
from chirpfix_core import kernel
from chirpfix_core.tracker import FORGET_S


@dataclass(frozen=True)
class Tracks:
    """Messages in the kernel's words, to be followed in `order`. Each of `parts` holds whole tracks of it."""

    order: NDArray[Any]
    parts: list[slice]
    _elapsed_ms: NDArray[np.int32]  # in that order
    _words: NDArray[np.int32]  # this and where each message starts in it are in the messages' own order
    _starts: NDArray[np.int64]

    @classmethod
    def of(cls, messages: Messages, readings_of: Callable[[Messages], Readings]) -> "Tracks":
        def packed(part: Messages) -> tuple[NDArray[Any], ...]:
            readings = readings_of(part)
            heard = np.zeros(len(part), bool)
            heard[readings.owner[~np.isnan(readings.rssi)]] = True
            return readings.words(), readings.counts + kernel.MESSAGE_WORDS, heard

        parts = in_threads(packed, messages.parts())
        words, lengths, heard = map(np.concatenate, zip(*parts, strict=True))
        order, seconds = track_order(messages.table, heard)
        firsts = np.flatnonzero(seconds >= FORGET_S)
        cuts = firsts[np.unique(firsts // MESSAGES_PER_PART, return_index=True)[1]].tolist()
        return cls(
            order,
            [slice(*ends) for ends in pairwise([*cuts, len(order)])],
            (1000 * seconds + 0.5).astype(np.int32).clip(1),
            words,
            np.append(0, lengths.cumsum()),
        )

    def words(self, part: slice) -> NDArray[np.int32]:
        starts, picked = spanned(self._starts, self.order[part])
        words = self._words[picked]
        words[starts[:-1] + kernel.ELAPSED_MS] = self._elapsed_ms[part]
        return words


def track_order(table: pl.DataFrame, heard: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An order in which each device's heard messages follow one another in time, and the seconds between."""
    if len(table) and table["time"].null_count() == len(table):
        raise ChirpfixError("Tracking needs the time of each message, and these have none.")
    devices = pl.Enum(table["device"].unique().drop_nulls().sort())  # numbers are quicker to sort than names
    track = pl.col("device").cast(devices).to_physical().cast(pl.Int32).fill_null(-1)
    rows = (
        table.select("time", track=track + pl.Series(heard).cast(pl.Int32) * (len(table) + 1))
        .with_row_index()
        .sort("track", "time", maintain_order=True)
    )
    elapsed = pl.when(pl.col("track").diff() == 0).then(pl.col("time").dt.epoch().diff() / 1e6)
    seconds = rows.select(elapsed.clip(0, FORGET_S).fill_null(FORGET_S)).to_series()
    return rows["index"].to_numpy(), seconds.to_numpy()


def latest_positions(located: pl.DataFrame) -> pl.DataFrame:
    """One row per device: its newest that a gateway of the model heard, or else its newest."""
    if not located["device"].count():
        raise ChirpfixError("--latest needs messages that name their device.")
    by_age = located.sort(located["status"] != "unheard", "time", maintain_order=True)
    return by_age.drop_nulls("device").unique("device", keep="last").sort("device")
