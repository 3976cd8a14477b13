"""Finding a table's separator and header among titles, comments and rows of units."""

import csv
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.errors import NoHeader, NoMessages

MAX_COLUMNS = 10_000
MAX_HEADER_LINE = 200
MAX_ROW_BYTES = 1024**2
TEXT_LINE = re.compile(r".*\n|.+")

_MAX_LINES_IN_A_CELL = 20
_SEPARATORS = ",;\t| "
_ONE_COLUMN = "\x1f"  # a separator that no text holds
_VALUE = re.compile(r"[-+\u2212]?\d[\d.,:/ TZ+-]*(?: ?dBm?)?", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"[^"]*$')
_UNITS = re.compile(r"(?i)\b(dbm?|units?|[kmg]?hz|deg(rees)?|m|kg|s)\b|°|^[\s,;|]*-[-\s,;|]*$")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    quote: str
    size: int  # how many characters of the text come before the first row of data
    sample: list[list[str]]  # the cells of the first rows of data


class _Candidate(NamedTuple):
    """A row that may be the header. The best one compares as the greatest."""

    spans_table: bool
    has_real_separator: bool
    name_count: int
    row: int
    separator: str


def find_header(text: str, source: str) -> Header:
    rows = _first_rows(text, source)
    try:
        best = max(_candidates(rows), key=lambda candidate: candidate[:3])
        index, separator = best.row, best.separator
        names, sample = _split(rows[index], separator), _cells(rows[index + 1 :], separator)
    except (ValueError, csv.Error):
        raise NoHeader(source, rows) from None
    if len(names) > MAX_COLUMNS:
        raise ChirpfixError(f"{source}: {len(names)} columns, and the limit is {MAX_COLUMNS}.")
    _report_titles(rows[:index], source, "the header")
    quote, below = _quote_of(rows[index]), "".join(rows[index + 1 : index + 2])
    if sample and names[0] == "#" and len(sample[0]) == len(names) - 1:
        names = names[1:]  # NumPy writes its header as a comment
    elif sample and below.startswith(f'"1"{separator}') and len(sample[0]) == len(names) + 1:
        names = ["", *names]  # R gives its row names no heading
    if _UNITS.search(below) and not re.search(r"\d", below):
        index, sample = index + 1, sample[1:]
        log.warning("%s: skipped the units on line %d", source, "".join(rows[:index]).count("\n") + 1)
    return Header(names, separator, quote, sum(map(len, rows[: index + 1])), sample)


def given_header(text: str, source: str, names: Sequence[str], *, skip_titles: bool = True) -> Header:
    """Use `names` for the columns. Rows above the first number, such as another header, count as titles."""
    rows = _first_rows(text, source)
    try:
        tables = {separator: [_split(row, separator) for row in rows] for separator in _SEPARATORS}
    except csv.Error as error:
        raise ChirpfixError(f"{source}: the first rows cannot be read as a table ({error}).") from None
    if len(names) == 1:
        return Header(list(names), _ONE_COLUMN, '"', 0, _cells(rows, _ONE_COLUMN))
    fitting = {
        separator: [len(cells) for cells in table].count(len(names)) for separator, table in tables.items()
    }
    separator = max(fitting, key=lambda separator: fitting[separator])
    if not fitting[separator]:
        width = max(len(cells) for table in list(tables.values())[:-1] for cells in table)
        raise ChirpfixError(
            f"{source}: --header names {len(names)} columns, but the rows have up to {width}."
        )
    holds_values = (len(cells) > 1 and any(map(_VALUE.fullmatch, cells)) for cells in tables[separator])
    first = next((index for index, found in enumerate(holds_values) if found), 0) if skip_titles else 0
    _report_titles(rows[:first], source, "the first values")
    size = sum(map(len, rows[:first]))
    return Header(list(names), separator, _quote_of(rows[first]), size, _cells(rows[first:], separator))


def header_naming(text: str, source: str, is_known: Callable[[str], bool]) -> Header:
    """The first row with a known heading, for a table of names that has no numbers to find its header by."""
    rows = _first_rows(text, source)
    for index, row in enumerate(rows[:MAX_HEADER_LINE]):
        separator = max(_SEPARATORS.strip(" "), key=row.count)
        separator = separator if separator in row else _ONE_COLUMN
        with suppress(csv.Error):
            if any(map(is_known, names := _split(row, separator))):
                _report_titles(rows[:index], source, "the header")
                size = sum(map(len, rows[: index + 1]))
                return Header(names, separator, _quote_of(row), size, _cells(rows[index + 1 :], separator))
    raise ChirpfixError(f"{source}: found no header row. Name the columns with --header, or use --column.")


def first_row_header(text: str, source: str) -> Header:
    """The header of a CSV that a program wrote, with commas and nothing above it."""
    first, *rows = _first_rows(text, source)
    return Header(_split(first, ","), ",", '"', len(first), _cells(rows, ","))


def _first_rows(text: str, source: str) -> list[str]:
    """The rows among which the header must be. A row has several lines if a quoted cell has line breaks."""
    lines: list[str] = []
    size = 0
    for number, line in enumerate(islice(TEXT_LINE.finditer(text), 2 * MAX_HEADER_LINE), 1):
        if line.end() - line.start() > MAX_ROW_BYTES:
            raise ChirpfixError(f"{source}, line {number}: a row may have up to {MAX_ROW_BYTES >> 20} MB.")
        if size < 2 * MAX_ROW_BYTES:  # a few rows of a very wide table are enough
            lines.append(line[0])
        size += len(line[0])
    if not any(line.strip() for line in lines):
        raise NoMessages(f"{source}: the file is empty.")
    rows, start = [], 0
    while start < len(lines):
        end = _end_of_row(lines, start)
        rows.append("".join(lines[start:end]))
        start = end
    return rows


def _end_of_row(lines: list[str], start: int) -> int:
    quotes = lines[start].count('"')
    if quotes % 2 and _OPEN_QUOTE.search(lines[start]):
        for index in range(start + 1, min(start + _MAX_LINES_IN_A_CELL, len(lines))):
            quotes += lines[index].count('"')
            if quotes % 2 == 0:
                return index + 1
    return start + 1


def _report_titles(rows: list[str], source: str, below: str) -> None:
    if titles := sum(bool(row.strip(_SEPARATORS + "\n")) for row in rows):
        log.warning("%s: skipped %d line(s) above %s", source, titles, below)


def _quote_of(row: str) -> str:
    return "'" if "'" in row and re.search(r"(^|[,;\t|])'[^']*'([,;\t|]|$)", row) else '"'


def _split(row: str, separator: str) -> list[str]:
    line = row.strip("\n ").replace("\n", " ")
    reader = csv.reader([line], delimiter=separator, quotechar=_quote_of(row), skipinitialspace=True)
    return list(map(str.strip, next(reader)))


def _cells(rows: list[str], separator: str) -> list[list[str]]:
    return [cells for row in rows if any(cells := _split(row, separator))]


def _candidates(rows: list[str]) -> Iterator[_Candidate]:
    """For each separator, the rows of names that stand above the first row with a negative number."""
    for separator in _SEPARATORS:
        if not any(separator in row for row in rows):
            continue
        table = [(index, cells) for index, row in enumerate(rows) if any(cells := _split(row, separator))]
        if not table:
            continue
        median_width = sorted(len(cells) for _, cells in table)[len(table) // 2]
        found = False
        table.append((len(rows), ["0"]))  # so that the last row can be the header of an empty table
        for (index, cells), (_, below) in pairwise(table[: MAX_HEADER_LINE + 1]):
            values = [cell for cell in cells if _VALUE.fullmatch(cell)]
            names = set(cells) - set(values) - {""}
            spans_table = len(cells) >= median_width > 1
            is_above_values = any(_VALUE.fullmatch(cell) or _UNITS.fullmatch(cell) for cell in below)
            if cells[0].startswith("#") and not is_above_values:
                continue  # a comment
            if spans_table and any(value[0] in "-\u2212" for value in values):
                break
            numbered = len(values) > 1 and all(map(str.isdigit, values)) and len(set(cells)) == len(cells)
            if numbered and spans_table and not found:  # gateways may be named by numbers
                names.update(values)
            if len(names) > 1:
                found |= spans_table
                yield _Candidate(spans_table, separator != " ", len(names), index, separator)
