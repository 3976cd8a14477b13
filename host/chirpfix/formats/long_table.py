"""Tables with one row per reception."""

import logging

import polars as pl

from chirpfix.core.messages import MESSAGE_SCHEMA, RECEPTION_COLUMNS, Messages, conform
from chirpfix.formats.columns import Columns
from chirpfix.formats.fields import typed_fields
from chirpfix.formats.groups import with_message_ids
from chirpfix.formats.sheet import LINE, Sheet
from chirpfix.formats.signals import are_heard, possible_snr

log = logging.getLogger(__name__)


def read_long(sheet: Sheet, columns: Columns) -> tuple[Messages, set[int | None]]:
    """The messages, and the positions of the columns that were of use."""
    source = sheet.source
    described = {role: position for role, position in columns.roles.items() if role not in RECEPTION_COLUMNS}
    runs, receptions = _load(sheet, columns, described)
    fields, unused = typed_fields(
        {role: sheet.column(runs, position) for role, position in described.items()}
    )
    runs = conform(
        pl.DataFrame({LINE: runs[LINE], **fields}), pl.Schema({LINE: pl.Int64(), **MESSAGE_SCHEMA})
    )
    receptions = _named_and_heard(sheet, receptions, columns.roles["gateway"])

    unmarked = runs["message"].is_null() & runs["time"].is_null()
    void = receptions["gateway"].is_null() & unmarked.gather(receptions["run"])
    if void.any():
        first = receptions[LINE].filter(void)[0]
        log.warning("%s: skipped %d row(s) of no message, the first on line %d", source, void.sum(), first)
        receptions = receptions.filter(~void)
        runs = runs[receptions["run"].unique(maintain_order=True)]
        receptions = receptions.with_columns(pl.col("run").rle_id())

    messages = Messages.from_runs(with_message_ids(runs, receptions, source), receptions)
    if repeats := receptions["rssi"].count() - len(messages.rssi):
        log.warning("%s: skipped %d weaker repeat(s) of a gateway within one message", source, repeats)
    return messages, {position for role, position in columns.roles.items() if role not in unused}


def _load(sheet: Sheet, columns: Columns, described: dict[str, int]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first of each run of rows that describe their message alike, and each reception with its run."""
    kept = list(map(str, set(described.values())))
    differs = pl.any_horizontal(
        pl.int_range(pl.len()) == 0, *(pl.col(c).ne_missing(pl.col(c).shift()) for c in kept)
    )
    runs: list[pl.DataFrame] = []
    receptions = []
    for batch in sheet.batches():
        opens = batch.select(differs).to_series()
        signals = {
            role: sheet.column(batch, columns.roles[role]).numbers() if role in columns.roles else None
            for role in ("rssi", "snr")
        }
        receptions.append(batch.select(LINE, str(columns.roles["gateway"]), opens=opens, **signals))
        runs.append(batch.select(LINE, *kept).filter(opens))
    return sheet.stacked(runs), sheet.stacked(receptions).with_columns(run=pl.col("opens").cum_sum() - 1)


def _named_and_heard(sheet: Sheet, receptions: pl.DataFrame, position: int) -> pl.DataFrame:
    """The RSSI is null where a row is no reception."""
    lines, rssi, gateway = receptions[LINE], receptions["rssi"], sheet.column(receptions, position).names()
    heard = are_heard(rssi, lines, sheet.source)
    # The Things Stack gives this one name to every gateway of other networks.
    nameless = heard & (gateway.is_null() | gateway.is_in(["packetbroker"]))
    if count := nameless.sum():
        log.warning(
            "%s: skipped %d reception(s) that name no gateway, the first on line %d",
            *(sheet.source, count, lines.filter(nameless)[0]),
        )
    snr = possible_snr(receptions["snr"].cast(pl.Float64))
    return receptions.select(LINE, "run", gateway=gateway, rssi=rssi.set(~heard | nameless, None), snr=snr)
