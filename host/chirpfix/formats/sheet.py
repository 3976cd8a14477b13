"""The grid of a CSV as people save it: any common separator, with titles, notes and empty rows around it."""

import csv
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.values import Cells

LINE = "line"
MAX_COLUMNS = 10_000
MAX_HEADER_LINE = 200
MAX_ROW_BYTES = 1024**2
MAX_CELLS = 2_000_000_000  # empty ones too; as many as the largest file could fill

_TELLING_CELLS = 16
_CELLS_PER_BATCH = 4_000_000
_CHARACTERS_PER_BATCH = 16 * 1024**2
_SEPARATORS = ",;\t| "
_VALUE = re.compile(r"[-+\u2212]?\d[\d.,:/ TZ+-]*(?: ?dBm?)?", re.IGNORECASE)
_LINE = re.compile(r".*\n|.+")
_UNITS = re.compile(r"(?i)\b(dbm?|units?|[kmg]?hz|deg(rees)?|m|kg|s)\b|°|^[\s,;|]*-[-\s,;|]*$")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sheet:
    """A table's header and the text below it. Its frames name columns by position: "0", "1" and so on."""

    source: str
    header: list[str]
    header_line: int
    separator: str
    quote: str
    text: str  # the whole file, which is too large to copy
    body: range  # where in `text` the rows are
    sample: list[list[str]]  # the cells of the first rows

    @classmethod
    def parse(cls, text: str, source: str) -> "Sheet":
        lines = [line[0] for line in islice(_LINE.finditer(text), 2 * MAX_HEADER_LINE)]
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_ROW_BYTES:
                raise ChirpfixError(
                    f"{source}, line {number}: a row may have up to {MAX_ROW_BYTES >> 20} MB."
                )
        # A few rows of a very wide table are enough to find its header.
        above = accumulate(map(len, lines), initial=0)
        top = [line for line, size in zip(lines, above, strict=False) if size < 2 * MAX_ROW_BYTES]
        if not any(line.strip() for line in top):
            raise ChirpfixError(f"{source}: the file is empty.")
        try:
            _, index, separator = max(_header_candidates(top), key=lambda candidate: candidate[0])
            header = _split(top[index], separator)
            sample = [cells for line in top[index + 1 :] if any(cells := _split(line, separator))]
        except (ValueError, csv.Error):
            raise ChirpfixError(
                f"{source}: found no header row. A table needs two or more column names above its values."
            ) from None
        if len(header) > MAX_COLUMNS:
            raise ChirpfixError(f"{source}: {len(header)} columns, and the limit is {MAX_COLUMNS}.")
        if titles := sum(bool(line.strip(_SEPARATORS + "\n")) for line in top[:index]):
            log.warning("%s: skipped %d line(s) above the header", source, titles)
        quote, below = _quote_of(top[index]), "".join(top[index + 1 : index + 2])
        if sample and header[0] == "#" and len(sample[0]) == len(header) - 1:
            header = header[1:]  # NumPy writes its header as a comment
        elif sample and below.startswith(f'"1"{separator}') and len(sample[0]) == len(header) + 1:
            header = ["", *header]  # R gives its row names no heading
        if _UNITS.search(below) and not re.search(r"\d", below):
            index, sample = index + 1, sample[1:]
            log.warning("%s: skipped the units on line %d", source, index + 1)
        body = range(sum(map(len, lines[: index + 1])), len(text))
        if (rows := text.count("\n", body.start)) * len(header) > MAX_CELLS:
            raise ChirpfixError(
                f"{source}: {rows:,} rows of {len(header):,} columns, and the limit is {MAX_CELLS:,} cells. "
                "Remove the empty rows, or split the file."
            )
        sheet = cls(source, header, index + 1, separator, quote, text, body, sample)
        return sheet._without_cut_line() if all(len(cells) >= len(header) for cells in sample[:-1]) else sheet

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows that hold data, as text, with their line numbers in the column LINE."""
        # One column more than the header has shows rows that spill over it.
        cells = [str(i) for i in range(len(self.header) + 1)]
        notes: list[int] = []
        try:
            for batch in self._rows(cells):
                empty, noted = self._lines_without_data(batch, cells)
                notes.extend(noted)
                if len(empty) or len(noted):
                    batch = batch.filter(~batch[LINE].is_in(pl.concat([empty, noted]).implode()))
                spilt = batch[LINE].filter(batch[cells[-1]].str.strip_chars() != "")
                if len(spilt):
                    raise ChirpfixError(
                        f"{self.source}, line {spilt[0]}: more cells than the header's {len(self.header)}. "
                        f"Put quotes around a value that holds {self.separator!r}."
                    )
                yield batch.drop(cells[-1])
        except pl.exceptions.PolarsError as error:
            raise ChirpfixError(self._quoting_fault()) from error
        if notes:
            log.warning(
                "%s: skipped %d note(s), total(s) or repeated header(s), the first on line %d",
                *(self.source, len(notes), notes[0]),
            )

    def _lines_without_data(self, batch: pl.DataFrame, cells: list[str]) -> tuple[pl.Series, pl.Series]:
        """The empty ones; and notes, totals and the header again."""
        first, second = (pl.col(cell).fill_null("").str.strip_chars() for cell in cells[:2])
        # Going through every cell is slow, and two that are filled spare it for most rows.
        sparse = batch.filter(pl.sum_horizontal(pl.col(cells[:_TELLING_CELLS]).is_not_null()) <= 1)
        lone = sparse.filter(pl.sum_horizontal(pl.col(cells).is_not_null()) <= 1).select(
            LINE, first=first, text=pl.coalesce(cells).fill_null("").str.strip_chars()
        )
        prose = lone.filter(pl.col("first").str.contains(r"^[^\d-].*\s|^```"))
        header_again = first.eq(self.header[0]) & second.eq(self.header[1])
        marked = batch.select(LINE).filter(
            batch.select(first.str.contains(r"(?i)^(#(\s|$)|(total|sum)$)") | header_again).to_series()
        )
        return lone.filter(text="")[LINE], pl.concat([prose[LINE], marked[LINE]]).unique().sort()

    def column(self, rows: pl.DataFrame, position: int) -> Cells:
        return Cells(self.source, self.header[position], rows[LINE], rows[str(position)])

    def stacked(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        """What was kept of each batch, as one table."""
        if not any(map(len, parts)):
            raise ChirpfixError(
                f"{self.source}: there are no rows below the header on line {self.header_line}."
            )
        return pl.concat(parts)

    def _rows(self, cells: list[str]) -> Iterator[pl.DataFrame]:
        """A block at a time, since a cell takes many times the room of its text."""
        quoted, line = self._has_quoted_cells(), self.header_line + 1
        for block in self._blocks(quoted):
            if self.separator == " ":
                block = re.sub(r"(?m)^ +| +$| +(?= )", "", block)
            yield pl.read_csv(
                f"{self.separator.join(cells)}\n{block}".encode(),
                separator=self.separator,
                quote_char=self.quote if quoted else None,
                infer_schema=False,
                truncate_ragged_lines=True,
            ).with_row_index(LINE, line)
            line += block.count("\n")

    def _blocks(self, quoted: bool) -> Iterator[str]:
        """Each ends with a line, and never within a quoted cell."""
        text, start, stop = self.text, self.body.start, self.body.stop
        while start < stop:
            size = min(_CHARACTERS_PER_BATCH, stop - start)
            while (cells := text.count("\n", start, start + size) * len(self.header)) > _CELLS_PER_BATCH:
                size = int(0.9 * size * _CELLS_PER_BATCH / cells)
            end = text.find("\n", start + size, stop) + 1 or stop
            unclosed = quoted and text.count(self.quote, start, end) % 2
            while unclosed and end < stop:
                closing = text.find(self.quote, end, stop) + 1 or stop
                end = text.find("\n", closing, stop) + 1 or stop
                unclosed = text.count(self.quote, closing, end) % 2
            yield text[start:end]
            start = end

    def _has_quoted_cells(self) -> bool:
        """If not, a quote is an inch mark or the like."""
        opening = re.compile(f"[\n{re.escape(self.separator)}] *{self.quote}")
        first = self.text.find(self.quote, self.body.start, self.body.stop)
        return first >= 0 and bool(opening.search(self.text, self.body.start - 1, self.body.stop))

    def _without_cut_line(self) -> "Sheet":
        """A last line with neither an end nor all its cells was cut off, perhaps within a number."""
        start = self.text.rfind("\n", self.body.start) + 1
        last = self.text[start:].strip(" ") if start else ""
        cells = len(last.split()) if self.separator == " " else last.count(self.separator) + 1
        if (
            not last.strip()
            or cells >= len(self.header)
            or self.text.count(self.quote, self.body.start, start) % 2
        ):
            return self
        log.warning("%s: skipped the last line, which is cut short: %.60r", self.source, last[:240])
        return replace(self, body=range(self.body.start, start))

    def _quoting_fault(self) -> str:
        lines = (line[0] for line in _LINE.finditer(self.text, self.body.start, self.body.stop))
        reader = csv.reader(lines, delimiter=self.separator, quotechar=self.quote, strict=True)
        read = 0
        try:
            for row in reader:
                if any(cell.count(self.quote) % 2 for cell in row):
                    break
                read = reader.line_num
        except csv.Error:
            pass
        return f"{self.source}, line {self.header_line + read + 1}: a quote ({self.quote}) is not closed."


def _quote_of(line: str) -> str:
    return "'" if re.search(r"(^|[,;\t|])'[^']*'([,;\t|]|$)", line) else '"'


def _split(line: str, separator: str) -> list[str]:
    reader = csv.reader(
        [line.strip("\n ")], delimiter=separator, quotechar=_quote_of(line), skipinitialspace=True
    )
    return [cell.strip() for cell in next(reader)]


def _header_candidates(lines: list[str]) -> Iterator[tuple[tuple[bool, bool, int], int, str]]:
    """Rows of names that stand above every row of values, scored by how well they fit the rows below."""
    for separator in _SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        rows = [(i, cells) for i, line in enumerate(lines) if any(cells := _split(line, separator))]
        widths = sorted(len(cells) for _, cells in rows)
        found = False
        for (index, cells), (_, below) in pairwise([*rows, (0, ["0"])][: MAX_HEADER_LINE + 1]):
            values = [cell for cell in cells if _VALUE.fullmatch(cell)]
            names = set(cells) - set(values) - {""}
            as_wide_as_table = len(cells) >= widths[len(widths) // 2] > 1
            heads_values = any(_VALUE.fullmatch(cell) or _UNITS.fullmatch(cell) for cell in below)
            if cells[0].startswith("#") and not heads_values:
                continue  # a comment
            if as_wide_as_table and any(value[0] in "-\u2212" for value in values):
                break
            numbered = len(values) > 1 and all(map(str.isdigit, values)) and len(set(cells)) == len(cells)
            if numbered and as_wide_as_table and not found:  # gateways may go by numbers
                names.update(values)
            if len(names) > 1:
                found |= as_wide_as_table
                yield (as_wide_as_table, separator != " ", len(names)), index, separator
