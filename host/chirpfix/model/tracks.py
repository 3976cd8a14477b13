"""Each device's messages in the order in which it sent them."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix_core.tracker import FORGET_S


def track_order(table: pl.DataFrame, heard: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An order in which each device's heard messages follow one another in time, and the seconds between."""
    if len(table) and table["time"].null_count() == len(table):
        raise ChirpfixError("Tracking needs the time of each message, and these have none.")
    rows = (
        table.select("device", "time", heard=heard)
        .with_row_index()
        .sort("heard", "device", "time", maintain_order=True)
    )
    elapsed = pl.col("time").diff().over("heard", "device").dt.total_microseconds() / 1e6
    seconds = rows.select(elapsed.clip(0, FORGET_S).fill_null(FORGET_S)).to_series()
    return rows["index"].to_numpy(), seconds.to_numpy()


def latest_positions(located: pl.DataFrame) -> pl.DataFrame:
    """One row per device: its newest that a gateway of the model heard, or else its newest."""
    if not located["device"].count():
        raise ChirpfixError("--latest needs messages that name their device.")
    by_age = located.sort(located["status"] != "unheard", "time", maintain_order=True)
    return by_age.drop_nulls("device").unique("device", keep="last").sort("device")
