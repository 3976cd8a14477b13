"""Tables that list something other than messages, such as visits or gateways."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed
from chirpfix.formats.headings import chosen_positions, heading_word, report_reading
from chirpfix.formats.logs.json_values import is_json, json_values
from chirpfix.formats.options import NO_OPTIONS, ReadOptions
from chirpfix.formats.tables.from_json import json_sheet, listed_records
from chirpfix.formats.tables.header import MAX_HEADER_LINE, given_header, header_naming
from chirpfix.formats.tables.sheet import Sheet
from chirpfix.formats.tables.workbook import is_workbook, sheets_as_csv
from chirpfix.formats.text import read_text
from chirpfix.formats.values import Cells

_MAX_BYTES = 50 * 1024**2

log = logging.getLogger(__name__)


def read_small_table(
    path: Path,
    headings: Mapping[str, str],
    max_rows: int,
    options: ReadOptions = NO_OPTIONS,
    *,
    keep_lone_cells: bool = False,
) -> dict[str, Cells]:
    """The columns of a CSV file, a workbook or JSON records, by role.

    `headings` gives the spellings of each role as `heading_word` does, the best first.
    `keep_lone_cells` is for a list of names, in which a row with one filled cell is not a note.
    """
    options.check_roles(list(headings))
    known = {*" ".join(headings.values()).split(), *map(heading_word, options.columns.values())} - {""}
    text, source = _text_of(path, known), str(path)
    if is_json(text):
        sheet = json_sheet(listed_records(json_values(iter([text]), source)), source, options.header)
        sheet = replace(sheet, keep_lone_cells=keep_lone_cells)
    elif keep_lone_cells:
        if options.header:
            header = given_header(text, source, options.header, skip_titles=False)
        else:
            header = header_naming(text, source, lambda heading: heading_word(heading) in known)
        sheet = replace(Sheet.below(header, text, source), keep_lone_cells=True)
    else:
        sheet = Sheet.parse(text, source, options.header)
    rows = sheet.concat(list(sheet.batches()))
    if len(rows) > max_rows:
        raise ChirpfixError(f"{path}: {len(rows):,} rows, and the limit is {max_rows:,}.")
    positions = chosen_positions(sheet.header, options, sheet.source)
    words = [heading_word(heading).removesuffix("utc") for heading in sheet.header]
    free = [word if position not in positions.values() else "" for position, word in enumerate(words)]
    for role, spellings in headings.items():
        word = next((word for word in spellings.split() if word in free), None)
        if word is None or role in options.columns:
            continue
        if free.count(word) > 1:
            raise ChirpfixError(
                f"{path}: two columns are headed {sheet.header[free.index(word)]!r}. Remove one."
            )
        positions[role] = free.index(word)
    ignored = [heading for i, heading in enumerate(sheet.header) if heading and i not in positions.values()]
    used = {role: sheet.header[position] for role, position in positions.items()}
    report_reading(sheet.source, f"{len(rows):,} row(s)", used, ignored)
    rows = rows.with_columns(pl.col(pl.String).fill_null(""))
    return {role: sheet.column(rows, position) for role, position in positions.items()}


def _text_of(path: Path, known: set[str]) -> str:
    """Of a workbook's sheets, those without any of the `known` headings count as notes."""
    if not is_workbook(path):
        return read_text(path, _MAX_BYTES)
    sheets = dict(sheets_as_csv(path))
    tables = [name for name, text in sheets.items() if len(sheets) == 1 or _has_heading(text, known)]
    if len(tables) != 1:
        raise ChirpfixError(
            f"{path}: the workbook must have one sheet with such a table, and has {len(tables)}."
        )
    if others := [name for name in sheets if name not in tables]:
        log.warning("%s: read the sheet %r, and skipped %s", path, tables[0], listed(others, 5))
    return sheets[tables[0]]


def _has_heading(text: str, known: set[str]) -> bool:
    rows = text.split("\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]
    return any(heading_word(cell) in known for row in rows for cell in row.split(","))
