"""Many messages at once in the kernel's words: what Fingerprint and Lookup do for one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.messages import Messages, gateway_key
from chirpfix_core import kernel
from chirpfix_core.fingerprint import MAX_RSSI, MAX_SNR, MIN_RSSI, MIN_SNR, NO_SNR, channel_of


@dataclass(frozen=True)
class Readings:
    """Receptions under a model's gateway rows, sorted by `owner`. A down gateway has NaN for RSSI."""

    owner: NDArray[Any]
    row: NDArray[Any]
    rssi: NDArray[Any]
    snr: NDArray[Any]
    channel: NDArray[Any]  # this and sf are per message, and 0 where unknown
    sf: NDArray[Any]

    @classmethod
    def of(cls, messages: Messages, gateways: Sequence[str], down: Sequence[str] = ()) -> "Readings":
        """Gateways not among `gateways` are left out, as is whatever those `down` seem to have heard."""
        messages = messages.with_rssi()
        rows = {gateway_key(name): row for row, name in enumerate(gateways)}
        always_down = sorted({rows[key] for key in map(gateway_key, down) if key in rows})
        row_of = messages.gateway_indices(gateways)
        row_of[np.isin(row_of, always_down)] = -1
        owner, row, rssi, snr = messages.owner, row_of.take(messages.gateway), messages.rssi, messages.snr
        if not (kept := row >= 0).all():
            owner, row, rssi, snr = owner[kept], row[kept], rssi[kept], snr[kept]

        if always_down or messages.table["down"].list.len().sum():
            outages = messages.table.select("down").with_row_index("owner").explode("down").drop_nulls()
            names = {name: rows.get(gateway_key(name)) for name in outages["down"].unique()}
            down_row = (
                pl.col("down").replace_strict(names, default=None, return_dtype=pl.Int64).cast(pl.Int64)
            )
            listed = outages.select(pl.col("owner").cast(pl.Int64) * len(rows) + down_row).drop_nulls()
            everywhere = np.add.outer(np.arange(len(messages)) * len(rows), np.array(always_down, np.int64))
            links = np.setdiff1d(
                np.append(everywhere, listed.to_series().to_numpy()), owner * len(rows) + row
            )
            nothing = np.full(len(links), np.nan)
            added: Any = (links // len(rows), links % len(rows), nothing, nothing)
            order = np.argsort(np.append(owner, added[0]), kind="stable")
            heard: Any = (owner, row, rssi, snr)
            owner, row, rssi, snr = (np.append(*pair)[order] for pair in zip(heard, added, strict=True))

        hertz = np.rint(messages.table["frequency_mhz"].fill_null(0).to_numpy() * 1e6).astype(np.int64)
        channel: Any = channel_of(hertz)
        return cls(owner, row, rssi, snr, channel, messages.table["sf"].fill_null(0).to_numpy())

    def __len__(self) -> int:
        return len(self.channel)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """How many readings each message has."""
        return np.bincount(self.owner, minlength=len(self))

    def take(self, messages: NDArray[Any]) -> "Readings":
        """Those of some messages, given by rising indices."""
        new_owner = np.full(len(self), -1)
        new_owner[messages] = np.arange(len(messages))
        kept = new_owner[self.owner] >= 0
        receptions = new_owner[self.owner[kept]], self.row[kept], self.rssi[kept], self.snr[kept]
        return Readings(*receptions, self.channel[messages], self.sf[messages])

    def followed_by(self, other: "Readings") -> "Readings":
        return Readings(
            np.append(self.owner, other.owner + len(self)),
            np.append(self.row, other.row),
            np.append(self.rssi, other.rssi),
            np.append(self.snr, other.snr),
            np.append(self.channel, other.channel),
            np.append(self.sf, other.sf),
        )

    def whole_db(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return (
            _whole(self.rssi, MIN_RSSI, MAX_RSSI, kernel.DOWN_RSSI),
            _whole(self.snr, MIN_SNR, MAX_SNR, NO_SNR),
        )

    def words(self, elapsed_ms: NDArray[Any] | int = kernel.UNTRACKED) -> NDArray[np.int32]:
        counts = self.counts
        heads = np.arange(len(self)) * kernel.MESSAGE_WORDS + counts.cumsum() - counts
        words = np.empty(len(self) * kernel.MESSAGE_WORDS + len(self.owner), np.int32)
        words[heads + kernel.READINGS] = counts
        words[heads + kernel.CHANNEL] = self.channel
        words[heads + kernel.SPREADING_FACTOR] = self.sf
        words[heads + kernel.ELAPSED_MS] = elapsed_ms
        packed = kernel.pack_reading(self.row, *self.whole_db())  # type: ignore[arg-type]
        words[np.arange(len(self.owner)) + (self.owner + 1) * kernel.MESSAGE_WORDS] = packed
        return words


def _whole(decibels: NDArray[Any], lowest: int, highest: int, missing: int) -> NDArray[np.int32]:
    whole = decibels + 0.5
    np.floor(whole, out=whole).clip(lowest, highest, out=whole)
    whole[np.isnan(whole)] = missing
    return whole.astype(np.int32)
