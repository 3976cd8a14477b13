"""Tables with one row per reception."""

import logging

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import MESSAGE_SCHEMA, RECEPTION_COLUMNS, Messages, conform
from chirpfix.formats.options import ReadOptions
from chirpfix.formats.signals import are_heard, arrival_times, check_signs, possible_snr
from chirpfix.formats.tables.columns import Columns
from chirpfix.formats.tables.fields import typed_fields
from chirpfix.formats.tables.groups import with_message_ids
from chirpfix.formats.tables.sheet import LINE, Sheet
from chirpfix.formats.values import Cells, without

_LONG_NUMBERS = ("frequency_mhz", "latitude", "longitude")  # quicker to parse than to keep as text

log = logging.getLogger(__name__)


def read_long(sheet: Sheet, columns: Columns, options: ReadOptions) -> tuple[Messages, set[int | None]]:
    """The messages, and the positions of the columns that were used."""
    source = sheet.source
    described = {role: position for role, position in columns.roles.items() if role not in RECEPTION_COLUMNS}
    runs, receptions = _load(sheet, columns, described)
    filled = {role: position for role, position in described.items() if str(position) in runs.columns}
    fields, unused = typed_fields(
        {role: sheet.column(runs, i) for role, i in filled.items()}, options.columns
    )
    runs = conform(
        pl.DataFrame({LINE: runs[LINE], **fields}), pl.Schema({LINE: pl.Int64(), **MESSAGE_SCHEMA})
    )
    receptions = _named_and_heard(sheet, receptions, columns.roles["gateway"])

    no_id_or_time = runs["message"].is_null() & runs["time"].is_null()
    stray = receptions["gateway"].is_null() & no_id_or_time.gather(receptions["run"])
    if stray.any():
        first = receptions[LINE].filter(stray)[0]
        log.warning("%s: skipped %d row(s) of no message, the first on line %d", source, stray.sum(), first)
        receptions = receptions.filter(~stray)
        runs = runs[receptions["run"].unique(maintain_order=True)]
        receptions = receptions.with_columns(pl.col("run").rle_id())

    runs = with_message_ids(runs, receptions, source)
    _check_coordinates(runs, receptions, source)
    messages = Messages.from_runs(runs, receptions)
    heard = receptions["rssi"].is_not_null() | receptions["arrival_ns"].is_not_null()
    if repeats := heard.sum() - len(messages.rssi):
        log.warning("%s: skipped %d weaker repeat(s) of a gateway within one message", source, repeats)
    return messages, {position for role, position in columns.roles.items() if role not in unused}


def _check_coordinates(runs: pl.DataFrame, receptions: pl.DataFrame, source: str) -> None:
    """Refuse coordinates that differ within a message and never for a gateway: they are the gateways' own."""
    for axes in (("latitude", "longitude"), ("x", "y")):
        if runs[axes[0]].count() < len(runs):
            continue
        first_rows = receptions.head(10_000)
        rows = runs[first_rows["run"]].select("message", first_rows["gateway"], position=pl.struct(axes))
        fixed, varying = (
            rows.group_by(key).agg(pl.col("position").n_unique()) for key in ("gateway", "message")
        )
        if (fixed["position"] == 1).all() and (varying["position"] > 1).any():
            raise ChirpfixError(
                f"{source}: {axes[0]} and {axes[1]} are those of each gateway, not of the device. "
                f"Name the device's with --column {axes[0]}=HEADING --column {axes[1]}=HEADING, "
                f"or leave them out with --column {axes[0]}=."
            )


def _load(sheet: Sheet, columns: Columns, described: dict[str, int]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first of each run of rows that say the same about a message, and each reception with its run."""
    kept = list(map(str, set(described.values())))
    runs: list[pl.DataFrame] = []
    receptions = []
    gateway = columns.roles["gateway"]
    arrival = columns.roles.get("arrival_ns")
    # A column that the user has given two roles stays text.
    positions = list(columns.roles.values())
    types: dict[int, pl.DataType] = {
        position: pl.Float64()
        for role, position in columns.roles.items()
        if positions.count(position) == 1
        and (role in ("rssi", "snr") or (role in _LONG_NUMBERS and sheet.has_plain_numbers(position)))
    }
    for batch in sheet.batches([types] if types else []):
        filled = [name for name in kept if batch[name].count()]  # an empty column would take memory too
        changes = (pl.col(name).ne_missing(pl.col(name).shift()) for name in filled)
        starts_run = batch.select(pl.any_horizontal(pl.int_range(pl.len()) == 0, *changes)).to_series()
        signals = {
            role: sheet.column(batch, columns.roles[role]).numbers() if role in columns.roles else None
            for role in ("rssi", "snr")
        }
        signals["arrival_ns"] = None if arrival is None else arrival_times(sheet.column(batch, arrival))
        receptions.append(
            batch.select(
                LINE, gateway=pl.col(str(gateway)).cast(pl.Categorical), starts_run=starts_run, **signals
            )
        )
        # Adding nothing copies the text. A filter alone would keep that of all the batch's rows in memory.
        first_rows = batch.select(LINE, *filled).filter(starts_run)
        runs.append(pl.DataFrame([cells + "" if cells.dtype == pl.String else cells for cells in first_rows]))
    joined = sheet.concat(receptions).rechunk()  # in one piece, NumPy can use a column without a copy
    receptions.clear()
    return sheet.concat(runs).rechunk(), joined.with_columns(run=joined["starts_run"].cum_sum() - 1)


def _named_and_heard(sheet: Sheet, receptions: pl.DataFrame, position: int) -> pl.DataFrame:
    """Each row's gateway, RSSI, SNR and arrival time. A row that is no reception has no RSSI and no time."""
    lines, rssi, written = receptions[LINE], receptions["rssi"].cast(pl.Float64), receptions["gateway"]
    arrival_ns = receptions["arrival_ns"]
    first = receptions[written.arg_unique()].drop_nulls("gateway")
    spellings = first["gateway"].cast(pl.String)
    names = Cells(sheet.source, sheet.header[position], first[LINE], spellings).names()
    gateway = written if names.equals(spellings) else written.cast(pl.String).replace(spellings, names)
    check_signs(rssi, lines, sheet.source)
    heard = are_heard(rssi, lines, sheet.source)
    # The Things Stack gives this one name to every gateway of other networks.
    nameless = (heard | arrival_ns.is_not_null()) & (gateway.is_null() | (gateway == "packetbroker"))
    if count := nameless.sum():
        log.warning(
            "%s: skipped %d reception(s) that name no gateway, the first on line %d",
            *(sheet.source, count, lines.filter(nameless)[0]),
        )
    snr = possible_snr(receptions["snr"].cast(pl.Float64))
    return receptions.select(
        LINE,
        "run",
        gateway=gateway,
        rssi=without(rssi, ~heard | nameless),
        snr=snr,
        arrival_ns=without(arrival_ns, nameless) if arrival_ns.count() else arrival_ns,
    )
