"""The rows of a CSV as people save it, with notes, totals and empty rows among them."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.errors import NoMessages
from chirpfix.formats.header import TEXT_LINE, Header, find_header, given_header
from chirpfix.formats.values import Cells

LINE = "line"
MAX_CELLS = 2_000_000_000  # including empty ones; as many as the largest file could fill

_LEADING_CELLS = 16
_CELLS_PER_BATCH = 4_000_000
_CHARACTERS_PER_BATCH = 16 * 1024**2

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
    keep_lone_cells: bool = False  # otherwise a row with only a few words in its first cell is a note

    @classmethod
    def parse(cls, text: str, source: str, names: Sequence[str] = ()) -> "Sheet":
        """The table in `text`. `names` are those of its columns, if the user has given them."""
        return cls.below(
            given_header(text, source, names) if names else find_header(text, source), text, source
        )

    @classmethod
    def below(cls, header: Header, text: str, source: str) -> "Sheet":
        names, body = header.names, range(header.size, len(text))
        if (
            len(body) * len(names) > MAX_CELLS
            and (rows := text.count("\n", body.start)) * len(names) > MAX_CELLS
        ):
            raise ChirpfixError(
                f"{source}: {rows:,} rows of {len(names):,} columns, and the limit is {MAX_CELLS:,} cells. "
                "Remove the empty rows, or split the file."
            )
        header_line = text.count("\n", 0, body.start - 1) + 1 if body.start else 0
        sheet = cls(source, names, header_line, header.separator, header.quote, text, body, header.sample)
        rows_are_full = all(len(cells) >= len(names) for cells in header.sample[:-1])
        return sheet._without_cut_line() if rows_are_full else sheet

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows that hold data, as text, with their line numbers in the column LINE."""
        # One column more than the header has shows the rows that are too long.
        cells = [str(i) for i in range(len(self.header) + 1)]
        notes: list[int] = []
        try:
            for batch in self._rows(cells):
                empty, noted = self._lines_without_data(batch, cells)
                notes.extend(noted)
                if len(empty) or len(noted):
                    batch = batch.filter(~batch[LINE].is_in(pl.concat([empty, noted]).implode()))
                too_long = batch[LINE].filter(batch[cells[-1]].str.strip_chars() != "")
                if len(too_long):
                    raise ChirpfixError(
                        f"{self.source}, line {too_long[0]}: more cells than the header's "
                        f"{len(self.header)}. Put quotes around a value that holds {self.separator!r}."
                    )
                yield batch.drop(cells[-1])
        except pl.exceptions.PolarsError as error:
            raise ChirpfixError(self._quoting_error()) from error
        if notes:
            log.warning(
                "%s: skipped %d note(s), total(s) or repeated header(s), the first on line %d",
                *(self.source, len(notes), notes[0]),
            )

    def _lines_without_data(self, batch: pl.DataFrame, cells: list[str]) -> tuple[pl.Series, pl.Series]:
        """The line numbers of the empty rows, and those of notes, totals and repeated headers."""
        first = pl.col(cells[0]).fill_null("").str.strip_chars()
        # Checking every cell is slow. Most rows have two filled cells near their start, and need no check.
        sparse = batch.filter(pl.sum_horizontal(pl.col(cells[:_LEADING_CELLS]).is_not_null()) <= 1)
        lone = sparse.filter(pl.sum_horizontal(pl.col(cells).is_not_null()) <= 1).select(
            LINE, first=first, text=pl.coalesce(cells).fill_null("").str.strip_chars()
        )
        if self.keep_lone_cells:
            return lone.filter(text="")[LINE], lone[LINE].clear()
        prose = lone.filter(pl.col("first").str.contains(r"^[^\d-].*\s|^```"))
        named = [(cell, heading) for cell, heading in zip(cells, self.header, strict=False) if heading][:2]
        header_again = pl.all_horizontal(
            pl.lit(bool(named)),
            *(pl.col(cell).str.strip_chars().eq_missing(heading) for cell, heading in named),
        )
        marked = batch.select(LINE).filter(
            batch.select(first.str.contains(r"(?i)^(#(\s|$)|(total|sum)$)") | header_again).to_series()
        )
        return lone.filter(text="")[LINE], pl.concat([prose[LINE], marked[LINE]]).unique().sort()

    def sample_values(self, position: int) -> list[str]:
        """The filled cells of a column in the first rows."""
        return [row[position] for row in self.sample if position < len(row) and row[position]]

    def column(self, rows: pl.DataFrame, position: int) -> Cells:
        return Cells(self.source, self.header[position], rows[LINE], rows[str(position)])

    def concat(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        """Join what was kept of each batch, and refuse a table without rows."""
        if not any(map(len, parts)):
            raise NoMessages(f"{self.source}: there are no rows below the header on line {self.header_line}.")
        return pl.concat(parts)

    def _rows(self, cells: list[str]) -> Iterator[pl.DataFrame]:
        """Parse a block at a time, because a parsed cell takes many times the memory of its text."""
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
        """The body in pieces that end at the end of a line, and never within a quoted cell."""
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
        """Whether any cell begins with a quote. If not, quotes are ordinary text, such as inch marks."""
        opening = re.compile(f"(?:^|[\n{re.escape(self.separator)}]) *{self.quote}")
        first = self.text.find(self.quote, self.body.start, self.body.stop)
        return first >= 0 and bool(opening.search(self.text, max(self.body.start - 1, 0), self.body.stop))

    def _without_cut_line(self) -> "Sheet":
        """Drop a last line that lacks its line break and some cells: it may end within a number."""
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

    def _quoting_error(self) -> str:
        lines = (line[0] for line in TEXT_LINE.finditer(self.text, self.body.start, self.body.stop))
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
