"""Messages and their receptions, in columns: what readers produce and every job takes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.scans import access_point_name, is_access_point, parse_access_point
from chirpfix.core.threads import in_threads
from chirpfix.core.uplink import SECOND_NS

CANONICAL_SCHEMA = pl.Schema(
    {
        "message": pl.String(),
        "time": pl.Datetime("us", "UTC"),
        "device": pl.String(),
        "f_cnt": pl.Int64(),
        "sf": pl.Int64(),
        "frequency_mhz": pl.Float64(),
        "gateway": pl.String(),
        "rssi": pl.Float64(),
        "snr": pl.Float64(),
        "place": pl.String(),
        "latitude": pl.Float64(),
        "longitude": pl.Float64(),
        "x": pl.Float64(),
        "y": pl.Float64(),
    }
)
# The canonical table has `arrival_ns` as well where gateways give it.
RECEPTION_SCHEMA = pl.Schema(
    {name: CANONICAL_SCHEMA[name] for name in ("gateway", "rssi", "snr")} | {"arrival_ns": pl.Int64()}
)
RECEPTION_COLUMNS = tuple(RECEPTION_SCHEMA)
# `down` names the gateways that could not have heard a message. Only a site knows them.
MESSAGE_SCHEMA = pl.Schema(
    {name: kind for name, kind in CANONICAL_SCHEMA.items() if name not in RECEPTION_COLUMNS}
    | {"down": pl.List(pl.String)}
)

# Working in parts keeps the memory small, and the arrays within the processor's cache.
MESSAGES_PER_PART = 50_000

_EUI = re.compile(r"(?:eui-)?((?:[0-9a-f]{2}[-:]?){7}[0-9a-f]{2})")


class Position(NamedTuple):
    """What was made of one message: a row of `Model.locate`."""

    status: str
    place: str | None = None
    confidence: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    x: float | None = None
    y: float | None = None
    radius_m: float | None = None
    source: str | None = None  # survey, tdoa, gateways or gps


def gateway_key(name: str) -> str:
    """What the spellings of one gateway share: letter case and an EUI's prefix or separators don't count."""
    key = " ".join(name.casefold().split())
    if access_point := parse_access_point(key):
        return access_point_name(*access_point)
    eui = _EUI.fullmatch(key)
    return re.sub("[-:]", "", eui[1]) if eui else key


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """`frame` with exactly the columns of `schema`; those that it lacks are null."""
    missing = (pl.lit(None, kind).alias(name) for name, kind in schema.items() if name not in frame.columns)
    return frame.with_columns(missing).select(pl.col(name).cast(kind) for name, kind in schema.items())


def are_distinct(values: pl.Series) -> bool:
    """A quick check, by sorted hashes. Very rarely it says False for distinct values."""
    hashes = np.sort(values.hash().to_numpy())
    return bool((hashes[1:] != hashes[:-1]).all())


def number_messages(ids: pl.Series) -> pl.Series:
    """0 for the rows of the first id, 1 for those of the next, and so on."""
    runs = ids.rle_id()
    heads = ids.filter(_first_of_each(runs))
    if are_distinct(heads):  # as they are if each message's rows follow each other
        return runs
    first = pl.col("index").min().over("id")
    return heads.to_frame("id").with_row_index().select(first.rank("dense") - 1).to_series().gather(runs)


def spanned(starts: NDArray[np.int64], rows: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where row i owns the items `starts[i]` to `starts[i + 1]`: the same for some rows, and their items."""
    firsts = starts[rows]
    counts = starts[1:][rows] - firsts
    new_starts = np.append(0, counts.cumsum())
    return new_starts, np.repeat(firsts - new_starts[:-1], counts) + np.arange(new_starts[-1])


def _first_of_each(numbers: pl.Series) -> pl.Series:
    """Which rows are the first with their number, where numbers are given in order of appearance."""
    highest = numbers.cum_max()
    return highest.ne_missing(highest.shift())


@dataclass(frozen=True, repr=False)
class Messages:
    """One row of `table` per message. Message i owns receptions `starts[i]` to `starts[i + 1]`.

    A reception is an index into `gateways`, an RSSI, an SNR or NaN, and an arrival time or NaN. One with an
    arrival time may have NaN for RSSI. No message lists a gateway twice.
    """

    table: pl.DataFrame
    gateways: tuple[str, ...]
    starts: NDArray[np.int64]
    gateway: NDArray[np.int32]
    rssi: NDArray[np.float64]
    snr: NDArray[np.float64]
    arrival_ns: NDArray[np.float64] | None = None  # whole nanoseconds within the second; None if none has one
    device_names: Mapping[str, str] = field(default_factory=dict)  # by DevEUI, as a network's log gives them
    # Latitude and longitude by gateway name, as a network's log gives them.
    gateway_positions: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    # And by device, from the network's registry.
    device_positions: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def from_receptions(cls, receptions: pl.DataFrame) -> Messages:
        """Group typed canonical rows by `message`, in order of appearance.

        Columns that do not apply may be left out, and `down` may be added. A row without a gateway, or
        with neither RSSI nor arrival time, stands for a message that nobody heard.
        """
        return cls.from_runs(receptions, conform(receptions, RECEPTION_SCHEMA).with_row_index("run"))

    @classmethod
    def from_runs(cls, runs: pl.DataFrame, receptions: pl.DataFrame) -> Messages:
        """As `from_receptions`, where each reception's `run` is the row of `runs` that describes it."""
        rows = runs.with_columns(owner=number_messages(runs["message"]))
        described = [name for name in MESSAGE_SCHEMA if name in rows.columns]
        # Usually every row of a message describes it, and the first will do.
        sparse = [name for name in described if 0 < rows[name].null_count() < len(rows)]
        table = rows.select(described).filter(_first_of_each(rows["owner"]))
        if sparse:
            filled = rows.group_by("owner").agg(pl.col(sparse).drop_nulls().first()).sort("owner")
            table = table.with_columns(filled.drop("owner"))
        if receptions["arrival_ns"].count():
            heard = receptions.drop_nulls("gateway").filter(pl.coalesce("rssi", "arrival_ns").is_not_null())
            arrival_ns = (heard["arrival_ns"] % SECOND_NS).cast(pl.Float64).to_numpy()
        else:
            heard, arrival_ns = receptions.drop_nulls(["gateway", "rssi"]), None
        names = heard["gateway"].unique(maintain_order=True).to_list()
        owner, gateway, rssi, snr = in_threads(
            lambda column: heard.select(column).to_series().to_numpy(),
            (
                pl.lit(rows["owner"]).gather(pl.col("run")),
                pl.col("gateway").cast(pl.Enum(names)).to_physical(),
                pl.col("rssi"),
                pl.col("snr"),
            ),
        )
        return cls.assemble(table, names, owner, gateway, rssi, snr, arrival_ns)

    @classmethod
    def assemble(
        cls,
        table: pl.DataFrame,
        names: Sequence[str],
        owner: NDArray[Any],
        gateway: NDArray[Any],
        rssi: NDArray[np.float64],
        snr: NDArray[np.float64],
        arrival_ns: NDArray[np.float64] | None = None,
    ) -> Messages:
        """Build from loose receptions of the rows `owner`. A gateway listed twice counts at its strongest."""
        keys = [gateway_key(name) for name in names]
        spelling = dict(zip(reversed(keys), reversed(names), strict=True))
        index = {key: i for i, key in enumerate(dict.fromkeys(keys))}
        if len(index) < len(keys):
            gateway = np.array([index[key] for key in keys])[gateway]
        order = _order_without_repeats(owner, gateway, rssi, snr)
        if arrival_ns is not None and np.isnan(arrival_ns).all():
            arrival_ns = None
        if order is not None:
            if arrival_ns is not None:  # from the strongest copy that has one
                strength = np.where(np.isnan(arrival_ns), np.nan, np.nan_to_num(rssi, nan=-np.inf))
                arrival_ns = arrival_ns[_order_without_repeats(owner, gateway, strength, snr)]
            if len(order) < len(owner):  # it is only counted, so its order does not matter
                owner = owner[order]
            columns: list[Any] = [gateway, rssi, snr]
            gateway, rssi, snr = in_threads(lambda column: column.take(order), columns)
        starts = np.zeros(len(table) + 1, np.int64)
        np.add.at(starts[1:], owner, 1)  # bincount would first copy `owner` to 64 bits
        starts.cumsum(out=starts)
        gateways, gateway = tuple(spelling[key] for key in index), gateway.astype(np.int32, copy=False)
        return cls(conform(table, MESSAGE_SCHEMA), gateways, starts, gateway, rssi, snr, arrival_ns)

    @classmethod
    def concat(cls, parts: Sequence[Messages]) -> Messages:
        """All messages of `parts`, in order. Their ids get the part's number in front where they clash."""
        if len(parts) == 1:
            return parts[0]
        tables = [part.table for part in parts]
        if pl.concat(table["message"] for table in tables).is_duplicated().any():
            tables = [t.with_columns(message=f"{i}:" + pl.col("message")) for i, t in enumerate(tables, 1)]
        first_message = np.cumsum([0] + [len(part) for part in parts])
        first_gateway = np.cumsum([0] + [len(part.gateways) for part in parts])
        are_stamped = any(part.arrival_ns is not None for part in parts)
        joined = cls.assemble(
            pl.concat(tables),
            [name for part in parts for name in part.gateways],
            np.concatenate([part.owner + first_message[i] for i, part in enumerate(parts)]),
            np.concatenate([part.gateway + first_gateway[i] for i, part in enumerate(parts)]),
            np.concatenate([part.rssi for part in parts]),
            np.concatenate([part.snr for part in parts]),
            np.concatenate([part.arrivals for part in parts]) if are_stamped else None,
        )
        return replace(
            joined,
            device_names={eui: name for part in parts for eui, name in part.device_names.items()},
            device_positions={name: at for part in parts for name, at in part.device_positions.items()},
            gateway_positions={name: at for part in parts for name, at in part.gateway_positions.items()},
        )

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<{len(self)} messages, {len(self.rssi)} receptions, {len(self.gateways)} gateways>"

    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> Messages:
        """The messages picked by a slice, indices or a mask."""
        picked = np.arange(len(self))[rows]
        return self._with(self.table[picked], *spanned(self.starts, picked))

    def parts(self) -> Iterator[Messages]:
        """The messages in order, MESSAGES_PER_PART at a time. The parts share their memory with these."""
        for first in range(0, max(len(self), 1), MESSAGES_PER_PART):
            starts = self.starts[first : first + MESSAGES_PER_PART + 1]
            table = self.table.slice(first, MESSAGES_PER_PART)
            yield self._with(table, starts - starts[0], slice(starts[0], starts[-1]))

    def keeping(self, receptions: NDArray[np.bool_]) -> Messages:
        """The same messages with only some of their receptions."""
        return self._with(self.table, np.append(0, receptions.cumsum())[self.starts], receptions)

    def with_rssi(self) -> Messages:
        """Without the receptions that have only an arrival time."""
        return self if self.arrival_ns is None else self.keeping(~np.isnan(self.rssi))

    def without_scans(self) -> Messages:
        """With only what the gateways heard."""
        return self.of_gateways(~self.access_points) if self.access_points.any() else self

    def of_gateways(self, chosen: NDArray[np.bool_]) -> Messages:
        """The same messages, as if there were only those of `gateways` that the mask picks."""
        kept = self.keeping(chosen[self.gateway])
        index = (chosen.cumsum() - 1).astype(np.int32)
        return replace(kept, gateways=tuple(compress(self.gateways, chosen)), gateway=index[kept.gateway])

    def _with(self, table: pl.DataFrame, starts: NDArray[np.int64], heard: slice | NDArray[Any]) -> Messages:
        return replace(
            self,
            table=table,
            starts=starts,
            gateway=self.gateway[heard],
            rssi=self.rssi[heard],
            snr=self.snr[heard],
            arrival_ns=None if self.arrival_ns is None else self.arrival_ns[heard],
        )

    def with_columns(self, **columns: Any) -> Messages:
        """The same receptions with columns of `table` replaced, as by Polars' method of this name."""
        return replace(self, table=conform(self.table.with_columns(**columns), MESSAGE_SCHEMA))

    def at_registered_positions(self) -> Messages:
        """With `device_positions` as the labels of those devices that have no label of their own."""
        if not self.device_positions or self.table["x"].count():
            return self
        is_labelled = pl.any_horizontal(pl.col("place", "latitude").is_not_null()).any().over("device")
        registered = {
            axis: pl.col("device").replace_strict(
                {device: at[i] for device, at in self.device_positions.items()}, default=None
            )
            for i, axis in enumerate(("latitude", "longitude"))
        }
        return self.with_columns(
            **{axis: pl.when(is_labelled).then(axis).otherwise(at) for axis, at in registered.items()}
        )

    @property
    def owner(self) -> NDArray[np.int64]:
        """The row of `table` that each reception belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @property
    def access_points(self) -> NDArray[np.bool_]:
        """Which of `gateways` are access points, which the devices heard in their scans."""
        return np.array([is_access_point(name) for name in self.gateways], bool)

    @property
    def arrivals(self) -> NDArray[np.float64]:
        """`arrival_ns`, as an array even if no reception has one."""
        return np.full(len(self.rssi), np.nan) if self.arrival_ns is None else self.arrival_ns

    def rssi_matrix(self, gateways: Sequence[str] | None = None) -> NDArray[np.float64]:
        """RSSI as (messages, gateways), NaN for not heard: the X of scikit-learn's estimators."""
        gateways = self.gateways if gateways is None else gateways
        column = self.gateway_indices(gateways)[self.gateway]
        known = column >= 0
        matrix = np.full((len(self), len(gateways)), np.nan)
        matrix[self.owner[known], column[known]] = self.rssi[known]
        return matrix

    def gateway_indices(self, others: Sequence[str]) -> NDArray[np.int32]:
        """Where each of our gateways stands in `others`, or -1."""
        index = {gateway_key(name): i for i, name in enumerate(others)}
        return np.array([index.get(gateway_key(name), -1) for name in self.gateways], np.int32)

    def receptions(self) -> pl.DataFrame:
        """The canonical table. A message that nobody heard keeps one row, without a gateway."""
        heard = pl.DataFrame(
            {
                "owner": self.owner,
                "gateway": pl.Series(self.gateways, dtype=pl.String).gather(self.gateway),
                "rssi": pl.Series(self.rssi, nan_to_null=True),
                "snr": pl.Series(self.snr, nan_to_null=True),
            }
        )
        columns = CANONICAL_SCHEMA.names()
        if self.arrival_ns is not None:
            heard = heard.with_columns(arrival_ns=pl.Series(self.arrival_ns, nan_to_null=True).cast(pl.Int64))
            columns.append("arrival_ns")
        messages = self.table.with_columns(owner=pl.int_range(pl.len()))
        return messages.join(heard, "owner", "left", maintain_order="left_right").select(columns)


def _order_without_repeats(
    owner: NDArray[Any], gateway: NDArray[Any], rssi: NDArray[np.float64], snr: NDArray[np.float64]
) -> NDArray[np.intp] | None:
    """The strongest reception of each owner and gateway, sorted by these. None if they are so already."""
    if not len(owner) or (owner[1:] < owner[:-1]).any():
        return _order_of_part(owner, gateway, rssi, snr)
    ends = owner.searchsorted(np.arange(0, owner[-1] + 1, MESSAGES_PER_PART, dtype=owner.dtype)).tolist()
    parts = [slice(*part) for part in pairwise([*ends, len(owner)])]
    orders = list(
        in_threads(lambda part: _order_of_part(owner[part], gateway[part], rssi[part], snr[part]), parts)
    )
    if all(order is None for order in orders):
        return None
    return np.concatenate(
        [
            np.arange(part.start, part.stop) if order is None else order + part.start
            for part, order in zip(parts, orders, strict=True)
        ]
    )


def _order_of_part(
    owner: NDArray[Any], gateway: NDArray[Any], rssi: NDArray[np.float64], snr: NDArray[np.float64]
) -> NDArray[np.intp] | None:
    gateways = int(gateway.max(initial=0)) + 1
    is_small = (int(owner.max(initial=0)) + 1) * gateways < 2**31
    link: NDArray[Any] = owner.astype(np.int32 if is_small else np.int64)
    link *= gateways
    link += gateway
    if (link[1:] > link[:-1]).all():
        return None
    order = np.argsort(link, kind="stable")
    link = link[order]
    is_repeat = np.append(False, link[1:] == link[:-1])
    if not is_repeat.any():
        return order
    # Sorting by strength is many times as slow, so only the copies are sorted again.
    at = np.flatnonzero(is_repeat | np.roll(is_repeat, -1))
    copies = order[at]
    order[at] = copies[np.lexsort((-snr[copies], -rssi[copies], link[at]))]
    return np.delete(order, is_repeat)
