"""JSON that is a table: an array of rows, or records without a list of gateways."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.errors import NoHeader
from chirpfix.formats.headings import ROLES, last_word
from chirpfix.formats.logs.records import flatten
from chirpfix.formats.logs.uplink_json import is_server_event, is_server_uplink
from chirpfix.formats.options import ReadOptions
from chirpfix.formats.tables.header import MAX_COLUMNS, first_row_header
from chirpfix.formats.tables.sheet import Sheet

# A log may begin with flat records, as Loriot's do, and list its gateways only in later ones.
_ROWS_JUDGED = 200

Values = Iterable[tuple[int, Any]]  # a file's top-level values, each with its line number


def is_table(first_values: Values, options: ReadOptions) -> bool:
    """Whether JSON that begins with these values holds messages as a table does, and is not a log."""
    rows = list(islice(_rows(first_values), _ROWS_JUDGED))
    if rows and all(isinstance(row, list) for row in rows):
        return not any(isinstance(cell, dict) for row in rows for cell in row)
    keys: set[str] = set()
    for row in rows:
        if not isinstance(row, dict) or is_server_uplink(row) or is_server_event(row):
            return False
        cells, lists = flatten(row)
        if lists:
            return False
        keys.update(cells)
    return bool(keys and options.columns.get("rssi")) or any(map(_names_rssi, keys))


def peek(values: Iterator[tuple[int, Any]]) -> tuple[Values, Values]:
    """As many values as `is_table` needs, and all of them."""
    first = list(islice(values, _ROWS_JUDGED))
    return first, chain(first, values)


def json_sheet(values: Values, source: str, names: Sequence[str] = ()) -> Sheet:
    """The rows or records as a table. Its headings are the records' dotted keys, unless `names` are given."""
    body = io.StringIO()
    writer = csv.writer(body, lineterminator="\n")
    headings: dict[str, None] = {}
    for number, row in enumerate(_rows(values), 1):
        if isinstance(row, dict):
            cells, lists = flatten(row)
            if lists:
                raise ChirpfixError(
                    f"{source}: record {number} holds a list, unlike those before it. Split the file."
                )
            headings |= dict.fromkeys(cells)
            row = [cells.get(heading) for heading in headings]
        if not isinstance(row, list) or len(row) > MAX_COLUMNS:
            raise ChirpfixError(
                f"{source}: item {number} is not a row or record of up to {MAX_COLUMNS:,} values."
            )
        writer.writerow(row)
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerows([headings] if headings else [])
    # JSON can hold half of a surrogate pair, which is not valid in UTF-8.
    text = (header.getvalue() + body.getvalue()).encode(errors="replace").decode()
    if text.isspace():
        raise NoHeader(source, [])
    if names or not headings:
        return Sheet.parse(text, source, names)
    return Sheet.below(first_row_header(text, source), text, source)


def listed_records(values: Values) -> Values:
    """The records of a list that may be wrapped in an object, or be an object whose keys are their ids."""
    for line, value in values:
        if isinstance(value, dict) and value:
            if len(lists := flatten(value)[1]) == 1:
                (value,) = lists.values()
            elif all(isinstance(record, dict) for record in value.values()):
                value = [{"id": key, **record} for key, record in value.items()]
        yield line, value


def _rows(values: Values) -> Iterator[Any]:
    for _, value in values:
        if isinstance(value, list) and (not value or isinstance(value[0], dict | list)):
            yield from value
        else:
            yield value


def _names_rssi(key: str) -> bool:
    return "rssi" in key.casefold() or ROLES.get(last_word(key), ("",))[0] == "rssi"
