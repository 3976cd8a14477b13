"""Tables that list something other than messages, such as visits or gateways."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.header import given_header, header_naming
from chirpfix.formats.headings import chosen_positions, heading_word, report_reading
from chirpfix.formats.options import NO_OPTIONS, ReadOptions
from chirpfix.formats.sheet import Sheet
from chirpfix.formats.text import read_text
from chirpfix.formats.values import Cells
from chirpfix.formats.workbook import is_workbook, sheets_as_csv

_MAX_BYTES = 50 * 1024**2


def read_small_table(
    path: Path,
    headings: Mapping[str, str],
    max_rows: int,
    options: ReadOptions = NO_OPTIONS,
    *,
    keep_lone_cells: bool = False,
) -> dict[str, Cells]:
    """The columns of a CSV file or of a workbook's only sheet, by role.

    `headings` gives the spellings of each role as `heading_word` does, the best first.
    `keep_lone_cells` is for a list of names, in which a row with one filled cell is not a note.
    """
    options.check_roles(list(headings))
    text, source = _text_of(path), str(path)
    if keep_lone_cells:
        known = {*" ".join(headings.values()).split(), *map(heading_word, options.columns.values())} - {""}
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


def _text_of(path: Path) -> str:
    if not is_workbook(path):
        return read_text(path, _MAX_BYTES)
    sheets = dict(sheets_as_csv(path))
    if len(sheets) != 1:
        raise ChirpfixError(f"{path}: the workbook must have one filled sheet, and has {len(sheets)}.")
    return sheets.popitem()[1]
