"""Tables with one column per gateway."""

import logging
import re
import shlex
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages, gateway_key
from chirpfix.core.phrases import listed
from chirpfix.formats.errors import NoMessages
from chirpfix.formats.options import ReadOptions
from chirpfix.formats.signals import NOT_HEARD, are_heard, arrival_times, check_signs, possible_snr
from chirpfix.formats.tables.columns import Columns, GatewayColumn
from chirpfix.formats.tables.fields import typed_fields
from chirpfix.formats.tables.sheet import LINE, Sheet
from chirpfix.formats.values import Cells, parse_numbers

# Most cells of such a table mean "not heard", and each public data set has its own mark for that.
_FILLERS = (*NOT_HEARD, -9999, -1000, -999, -255, -1, 1, 99, 127, 200, 255, 999)
_FILLER_WORDS = ("x", "X", "-inf", "-Inf", "NaN", "nan", "NA")
_FILLER_TEXTS = [*_FILLER_WORDS, *(f"{mark}{decimals}" for mark in _FILLERS for decimals in ("", ".0"))]
_SIGNS_CHECKED = 100_000
ONLY_GATEWAY = "gateway"
_MAY_NAME_A_GATEWAY = re.compile(r"(?i)id\b|name|eui|mac|addr|sensor|station|source|gateway|gw|rx")
# A column whose heading does not show that it is a gateway must mostly lie below this. Temperatures do not.
_TYPICAL_RSSI_BELOW = -30

log = logging.getLogger(__name__)


def read_wide(sheet: Sheet, columns: Columns, options: ReadOptions) -> tuple[Messages, set[int | None]]:
    """The messages, and the positions of the columns that were used."""
    roles = columns.roles
    if "rssi" in roles:
        columns.gateways.append(
            GatewayColumn(ONLY_GATEWAY, roles["rssi"], certain=False, snr=roles.get("snr"))
        )
    if not columns.gateways:
        raise _no_gateways(sheet)
    rows, readings, unreadable = _load(sheet, columns)
    cells = {role: sheet.column(rows, position) for role, position in roles.items()}
    if "time" in cells and "date" not in cells and _are_times_of_day(cells["time"]):
        del cells["time"]
    fields, unused = typed_fields(cells, options.columns)
    table = pl.DataFrame({LINE: rows[LINE], **fields})
    readings, gateways = _gateway_readings(sheet, columns, readings, unreadable)
    readings = _without_floor(readings, len(table) * len(gateways), sheet.source)
    first, *others = gateways
    # In a lone `meta.stats.rssi`, the beginning is more likely an object's path than a gateway's name.
    is_unnamed = first.rssi == roles.get("rssi") or (not others and "." in first.name)
    if is_unnamed and first.named_by is None and "gateway" not in options.columns:
        _check_one_gateway(sheet, table, {*roles.values(), first.rssi, first.snr})
    # Each row is a message, so repeated or missing ids are replaced by row numbers.
    if "message" not in table.columns or table["message"].drop_nulls().n_unique() < len(table):
        table = table.with_columns(message=pl.int_range(1, pl.len() + 1).cast(pl.String))
        unused.add("message")
    used = {i for column in gateways for i in (column.rssi, column.snr, column.arrival, column.named_by)}
    used |= {roles[role] for role in cells.keys() - unused}
    return _from_gateway_columns(sheet, table, rows, readings, gateways), used


def _are_times_of_day(cells: Cells) -> bool:
    """Whether the cells hold times without dates, which are of no use."""
    return cells.text.str.contains(r"(?i)^\s*\d\d?:[\d:.,]+\s*([ap]m)?\s*$").all()


def _no_gateways(sheet: Sheet) -> NoMessages:
    if {"start", "end"} <= set(map(str.casefold, sheet.header)):
        return NoMessages(
            f"{sheet.source}: this is a table of visits, which holds no messages. `chirpfix label` takes it."
        )
    return NoMessages(
        f"{sheet.source}, line {sheet.header_line}: "
        f"no gateways among the columns {listed(sheet.header, 20)}. "
        "A table needs one column of RSSI (negative dBm) per gateway, or the columns gateway and rssi. "
        "Name those with --column gateway=HEADING --column rssi=HEADING."
    )


def _load(sheet: Sheet, columns: Columns) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The columns with a role, the gateway columns' filled cells in order of line, and unreadable cells."""
    beside = (
        i
        for column in columns.gateways
        for i in (column.snr, column.arrival, column.named_by)
        if i is not None
    )
    kept = {*columns.roles.values(), *beside}
    numeric = [
        column.rssi
        for column in columns.gateways
        if column.rssi not in kept and sheet.has_plain_numbers(column.rssi)
    ]
    rows, readings = [], []
    wrong: list[pl.DataFrame] = []
    for batch in sheet.batches([dict.fromkeys(numeric, kind) for kind in (pl.Int16(), pl.Float64())]):
        rows.append(batch.select(LINE, *map(str, kept)))
        by_type = defaultdict(list)
        for index, column in enumerate(columns.gateways):
            by_type[batch[str(column.rssi)].dtype].append(index)
        if len(batch):
            parts = [_filled_cells(batch, indices, columns) for indices in by_type.values()]
            readings.append(pl.concat(filled for filled, _ in parts).sort(LINE, maintain_order=True))
            wrong.extend(cells for _, cells in parts)
    return sheet.concat(rows), pl.concat(readings), pl.concat(wrong)


def _filled_cells(
    batch: pl.DataFrame, indices: list[int], columns: Columns
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The readings in these gateway columns, which all have one type, and the cells that are not numbers."""
    cells = pl.concat([batch[str(columns.gateways[index].rssi)] for index in indices], rechunk=True)
    # This quick check leaves few cells to parse.
    may_be_reading = (
        ~cells.is_in(_FILLER_TEXTS)
        if cells.dtype == pl.String
        else (cells > -9999) & (cells != -200) & (cells != 0) & (cells != 100)
    )
    filled = may_be_reading.arg_true()
    values = cells.gather(filled)
    rssi, unreadable = parse_numbers(values)
    readings = pl.DataFrame(
        {
            LINE: batch[LINE].gather(filled % len(batch)),
            "column": pl.Series(indices, dtype=pl.UInt16).gather(filled // len(batch)),
            "rssi": rssi,
        }
    )
    # Of the cells that are not numbers, each column's first is kept for the error message.
    wrong = readings.filter(unreadable).with_columns(text=values.filter(unreadable).cast(pl.String))
    is_reading = unreadable | ~rssi.is_in([float(mark) for mark in _FILLERS])
    return readings.filter(is_reading), wrong.unique("column", keep="first").select(LINE, "column", "text")


def _gateway_readings(
    sheet: Sheet, columns: Columns, readings: pl.DataFrame, unreadable: pl.DataFrame
) -> tuple[pl.DataFrame, list[GatewayColumn]]:
    """The columns that prove to be gateways, and their receptions."""
    candidates = columns.gateways
    typical = pl.col("rssi").is_between(-200, _TYPICAL_RSSI_BELOW).fill_null(False).mean() > 0.5
    rarely_positive = ((pl.col("rssi") > 0) & pl.col("rssi").is_finite()).mean() < 0.1
    doubtful = pl.col("column").is_in([i for i, column in enumerate(candidates) if not column.certain])
    looks_like_rssi = dict(
        readings.filter(doubtful).group_by("column").agg(typical & rarely_positive).iter_rows()
    )
    chosen = [i for i, column in enumerate(candidates) if column.certain or looks_like_rssi.get(i)]
    headed_rssi = [i for i, column in enumerate(candidates) if column.certain or column.name == ONLY_GATEWAY]
    certain = readings.head(_SIGNS_CHECKED).filter(pl.col("column").is_in(headed_rssi))
    check_signs(certain["rssi"], certain[LINE], sheet.source)
    if not chosen:
        raise _no_gateways(sheet)
    # A plain `rssi` column beside the gateways' columns is a summary of them.
    chosen = [i for i in chosen if candidates[i].rssi != columns.roles.get("rssi")] or chosen
    gateways = [candidates[i] for i in chosen]
    key, count = Counter(gateway_key(column.name) for column in gateways).most_common(1)[0]
    if count > 1:
        raise ChirpfixError(
            f"{sheet.source}: {count} columns hold the gateway {key!r}. Give each its own name."
        )
    if len(chosen) < len(candidates):
        renumbered = pl.col("column").replace_strict(chosen, range(len(chosen)), default=None)
        readings = readings.with_columns(renumbered).drop_nulls("column")
    if len(wrong := unreadable.filter(pl.col("column").is_in(chosen)).sort(LINE)):
        heading = sheet.header[candidates[wrong["column"][0]].rssi]
        Cells(sheet.source, heading, wrong[LINE], wrong["text"]).numbers()
    heard = readings.filter(are_heard(readings["rssi"], readings[LINE], sheet.source))
    if len(readings) > 2 * len(heard):
        raise ChirpfixError(
            f"{sheet.source}: most values in the gateways' columns are not between -200 and 0 dBm."
        )
    return heard, gateways


def _without_floor(readings: pl.DataFrame, cells: int, source: str) -> pl.DataFrame:
    """Drop a weak RSSI that stands for "not heard". Real readings get rarer towards the weak end."""
    if len(readings) < cells:
        return readings
    weakest = readings.group_by("rssi").agg(pl.len(), pl.col("column").n_unique()).sort("rssi").head(2).rows()
    (floor, count, columns), (_, next_count, _) = weakest[0], weakest[-1]
    if columns < 2 or count < max(5 * next_count, cells / 50):
        return readings
    log.warning(
        '%s: took %g dBm for "not heard", as %d cells hold it and none is weaker. '
        "Leave such cells empty in files of a few rows, where this cannot be seen",
        *(source, floor, count),
    )
    return readings.filter(pl.col("rssi") > floor)


def _check_one_gateway(sheet: Sheet, table: pl.DataFrame, used: set[int | None]) -> None:
    """Stop if the rows may come from several gateways, whose column has a heading that we do not know."""
    choice = "If one gateway heard them all, say so with --column gateway=."
    for position, heading in enumerate(sheet.header):
        values = sheet.sample_values(position)
        if (
            position not in used
            and _MAY_NAME_A_GATEWAY.search(heading)
            and 1 < len(set(values)) < len(values)
        ):
            raise ChirpfixError(
                f"{sheet.source}: no column says which gateway each row is from. If it is {heading!r}, "
                f"give --column gateway={shlex.quote(heading)}. {choice}"
            )
    for name in ("message", "time"):
        if name in table.columns and (table[name] == table[name].shift()).sum() >= len(table) / 5:
            raise ChirpfixError(
                f"{sheet.source}: rows share their {name}, but no column says which gateway each is from. "
                f"Name one of {listed(sheet.header, 20)} with --column gateway=HEADING. {choice}"
            )
    log.warning("%s: no column is headed gateway, so all rows count as heard by the same one", sheet.source)


def _from_gateway_columns(
    sheet: Sheet,
    table: pl.DataFrame,
    rows: pl.DataFrame,
    readings: pl.DataFrame,
    gateways: list[GatewayColumn],
) -> Messages:
    row_of_line = np.empty(table[LINE][-1] + 1, np.int32)
    row_of_line[table[LINE].to_numpy()] = np.arange(len(table))
    owner = row_of_line[readings[LINE].to_numpy()]
    gateway = readings["column"].to_numpy()
    unknown = np.broadcast_to(np.nan, len(readings))  # this takes no memory
    snr = unknown.copy() if any(column.snr is not None for column in gateways) else unknown
    arrival_ns = unknown.copy() if any(column.arrival is not None for column in gateways) else None
    for i, column in enumerate(gateways):
        if arrival_ns is not None and column.arrival is not None:
            own = np.flatnonzero(gateway == i)
            arrival_ns[own] = arrival_times(sheet.column(rows, column.arrival)).to_numpy()[owner[own]]
        if column.snr is not None:
            own = np.flatnonzero(gateway == i)
            snr[own] = possible_snr(sheet.column(rows, column.snr).numbers()).to_numpy()[owner[own]]
    names = [column.name for column in gateways]
    if gateways[0].named_by is not None:
        heard_by = pl.concat(sheet.column(rows, column.named_by or 0).names() for column in gateways)
        heard_by = heard_by.gather(gateway.astype(np.int64) * len(rows) + owner)
        if heard_by.has_nulls():
            line = readings[LINE].filter(heard_by.is_null())[0]
            raise ChirpfixError(f"{sheet.source}, line {line}: an RSSI has no gateway beside it.")
        names = heard_by.unique(maintain_order=True).to_list()
        gateway = heard_by.cast(pl.Enum(names)).to_physical().to_numpy()
    return Messages.assemble(table, names, owner, gateway, readings["rssi"].to_numpy(), snr, arrival_ns)
