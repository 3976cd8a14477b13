"""The rows of a CSV as people save it, with notes, totals and empty rows among them."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.threads import in_threads
from chirpfix.formats.errors import NoMessages
from chirpfix.formats.tables.header import TEXT_LINE, Header, find_header, given_header
from chirpfix.formats.values import Cells

LINE = "line"
MAX_CELLS = 2_000_000_000  # including empty ones; as many as the largest file could fill

_LEADING_CELLS = 16
_CELLS_PER_BATCH = 4_000_000
_BYTES_PER_BATCH = 16 * 1024**2
_CACHED_BYTES = 400_000
_MAX_UNCLOSED_BYTES = 64 * 1024**2
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_PROSE = r"^[^\d-].*\s|^```"
_COMMENT_OR_TOTAL = r"(?i)^\s*(#(\s|$)|(total|sum)\s*$)"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sheet:
    """A table's header and the text below it. Its frames name columns by position: "0", "1" and so on."""

    source: str
    header: list[str]
    header_line: int
    separator: str
    quote: str
    body: Iterator[bytes]  # UTF-8 in pieces of whole lines; it can be read once
    sample: list[list[str]]  # the cells of the first rows
    keep_lone_cells: bool = False  # otherwise a row with only a few words in its first cell is a note

    @classmethod
    def parse(cls, text: str, source: str, names: Sequence[str] = (), rest: Iterable[bytes] = ()) -> "Sheet":
        """The table that begins in `text` and goes on in `rest`. `names` are the user's for its columns."""
        header = given_header(text, source, names) if names else find_header(text, source)
        return cls.below(header, text, source, rest)

    @classmethod
    def below(cls, header: Header, text: str, source: str, rest: Iterable[bytes] = ()) -> "Sheet":
        header_line = text.count("\n", 0, header.size - 1) + 1 if header.size else 0
        body = chain([text[header.size :].encode()], rest)
        return cls(source, header.names, header_line, header.separator, header.quote, body, header.sample)

    def batches(self, types: Sequence[Mapping[int, pl.DataType]] = ()) -> Iterator[pl.DataFrame]:
        """The rows that hold data, with their line numbers in the column LINE.

        Cells are text. `types` are faster types for some columns, tried in order: a batch has the first
        that all its cells fit.
        """
        # One column more than the header has shows the rows that are too long.
        cells = [str(i) for i in range(len(self.header) + 1)]
        schemas = [
            {cell: typed.get(i, pl.String()) for i, cell in enumerate(cells)} for typed in (*types, {})
        ]
        notes: list[int] = []
        for batch, noted in in_threads(lambda block: self._batch(*block, schemas), self._blocks()):
            notes.extend(noted)
            yield batch
        if notes:
            log.warning(
                "%s: skipped %d note(s), total(s) or repeated header(s), the first on line %d",
                *(self.source, len(notes), notes[0]),
            )

    def sample_values(self, position: int) -> list[str]:
        """The filled cells of a column in the first rows."""
        return [row[position] for row in self.sample if position < len(row) and row[position]]

    def has_plain_numbers(self, position: int) -> bool:
        """Whether the first rows suggest that `batches` can be asked for this column as numbers."""
        if _PLAIN_NUMBER.fullmatch(self.header[position]):
            return False  # a repeated header would pass for values
        return all(map(_PLAIN_NUMBER.fullmatch, set(self.sample_values(position))))

    def column(self, rows: pl.DataFrame, position: int) -> Cells:
        return Cells(self.source, self.header[position], rows[LINE], rows[str(position)])

    def concat(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        """Join what was kept of each batch, and refuse a table without rows."""
        if not any(map(len, parts)):
            raise NoMessages(f"{self.source}: there are no rows below the header on line {self.header_line}.")
        return pl.concat(parts, how="diagonal_relaxed")

    def _batch(
        self, block: bytes, line: int, schemas: list[dict[str, pl.DataType]]
    ) -> tuple[pl.DataFrame, pl.Series]:
        """The block's rows that hold data, and the line numbers of its notes."""
        batch, cells = self._parsed(block, line, schemas), list(schemas[0])
        empty, notes = self._lines_without_data(batch, cells)
        if len(empty) or len(notes):
            batch = batch.filter(~batch[LINE].is_in(pl.concat([empty, notes]).implode()))
        extra = batch[LINE, cells[-1]].drop_nulls()
        if len(too_long := extra[LINE].filter(extra[cells[-1]].str.strip_chars() != "")):
            raise ChirpfixError(
                f"{self.source}, line {too_long[0]}: more cells than the header's {len(self.header)}. "
                f"Put quotes around a value that holds {self.separator!r}."
            )
        return batch.drop(cells[-1]), notes

    def _lines_without_data(self, batch: pl.DataFrame, cells: list[str]) -> tuple[pl.Series, pl.Series]:
        """The line numbers of the empty rows, and those of notes, totals and repeated headers."""
        # Checking every cell is slow. Most rows have two filled cells near their start, and need no check.
        empty = notes = batch[LINE].clear()
        if sum(not batch[cell].has_nulls() for cell in cells[:_LEADING_CELLS]) < 2:
            sparse = batch.filter(pl.sum_horizontal(pl.col(cells[:_LEADING_CELLS]).is_not_null()) <= 1)
            lone = sparse.filter(pl.sum_horizontal(pl.col(cells).is_not_null()) <= 1)
            text = pl.coalesce(pl.col(cells).cast(pl.String)).fill_null("").str.strip_chars()
            empty = lone.filter(text == "")[LINE]
            notes = lone.filter(pl.col("0").cast(pl.String).str.strip_chars().str.contains(_PROSE))[LINE]
        if self.keep_lone_cells:
            return empty, batch[LINE].filter(batch["0"].str.starts_with("```"))
        # Comparing is quicker than the pattern, and most first columns hold only ids or times.
        may_be_words = batch["0"].dtype == pl.String and ((batch["0"] < "0") | (batch["0"] >= ":")).any()
        is_note = pl.col("0").str.contains(_COMMENT_OR_TOTAL) if may_be_words else pl.lit(False)
        named = [(cell, heading) for cell, heading in zip(cells, self.header, strict=False) if heading][:2]
        # If a column was parsed as numbers, no header stands among the rows.
        if named and not any(kind.is_numeric() for kind in batch.dtypes[1:]):
            is_note |= pl.all_horizontal(pl.col(cell).str.strip_chars() == heading for cell, heading in named)
        return empty, pl.concat([notes, batch.select(pl.col(LINE).filter(is_note))[LINE]]).unique().sort()

    def _parsed(self, block: bytes, line: int, schemas: list[dict[str, pl.DataType]]) -> pl.DataFrame:
        """Parse with the first of `schemas` that fits. The last one is all text."""
        quote = self.quote if self._has_quoted_cells(block) else None
        tidy = re.sub(rb"(?m)^ +| +$| +(?= )", b"", block) if self.separator == " " else block
        content = f"{self.separator.join(schemas[0])}\n".encode() + tidy
        for schema in schemas:
            with suppress(pl.exceptions.PolarsError):
                rows = pl.read_csv(
                    content,
                    separator=self.separator,
                    quote_char=quote,
                    schema=schema,
                    truncate_ragged_lines=True,
                )
                return rows.with_row_index(LINE, line)
        raise self._unclosed_quote(block, line)

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        """The body in pieces that never end within a quoted cell, each with the number of its first line."""
        line, unclosed = self.header_line + 1, b""
        for piece in self.body:
            for part, rows in self._parts(piece, line):
                block = unclosed + part
                if self._has_quoted_cells(block) and block.count(self.quote.encode()) % 2:
                    if len(unclosed) > _MAX_UNCLOSED_BYTES:
                        raise self._unclosed_quote(block, line)
                    unclosed = block
                    continue
                yield self._without_cut_line(block, line), line
                line, unclosed = line + rows + unclosed.count(b"\n"), b""
        if unclosed:
            yield self._without_cut_line(unclosed, line), line

    def _parts(self, text: bytes, line: int) -> Iterator[tuple[bytes, int]]:
        """Halve `text` at line ends, because a parsed cell takes many times the memory of its text."""
        rows = _line_breaks(text)
        rows_so_far = line - self.header_line - 1 + rows
        if rows_so_far * len(self.header) > MAX_CELLS:
            raise ChirpfixError(
                f"{self.source}: at least {rows_so_far:,} rows of {len(self.header):,} "
                f"columns, and the limit is {MAX_CELLS:,} cells. Remove the empty rows, or split the file."
            )
        if rows > 1 and (rows * len(self.header) > _CELLS_PER_BATCH or len(text) > _BYTES_PER_BATCH):
            middle = text.rfind(b"\n", 0, len(text) // 2) + 1 or text.find(b"\n") + 1
            yield from self._parts(text[:middle], line)
            yield from self._parts(text[middle:], line)
        elif text:
            yield text, rows

    def _has_quoted_cells(self, text: bytes) -> bool:
        """Whether any cell begins with a quote. If not, quotes are ordinary text, such as inch marks."""
        opening = f"(?:^|[\n{re.escape(self.separator)}]) *{self.quote}"
        return self.quote.encode() in text and bool(re.search(opening.encode(), text))

    def _without_cut_line(self, block: bytes, line: int) -> bytes:
        """Drop a last line that lacks its line break and some cells: it may end within a number."""
        start = block.rfind(b"\n") + 1
        last = block[start:].decode().strip(" ")
        cells = len(last.split()) if self.separator == " " else last.count(self.separator) + 1
        is_only_row = not start and line == self.header_line + 1
        if not last.strip() or cells >= len(self.header) or is_only_row or self.keep_lone_cells:
            return block
        rows_are_full = all(len(row) >= len(self.header) for row in self.sample[:-1])
        if not rows_are_full or block.count(self.quote.encode(), 0, start) % 2:
            return block
        log.warning("%s: skipped the last line, which is cut short: %.60r", self.source, last[:240])
        return block[:start]

    def _unclosed_quote(self, block: bytes, line: int) -> ChirpfixError:
        lines = (found[0] for found in TEXT_LINE.finditer(block.decode()))
        reader = csv.reader(lines, delimiter=self.separator, quotechar=self.quote, strict=True)
        good_lines = 0
        with suppress(csv.Error):
            for row in reader:
                if any(cell.count(self.quote) % 2 for cell in row):
                    break
                good_lines = reader.line_num
        return ChirpfixError(
            f"{self.source}, line {line + good_lines}: a quote ({self.quote}) is not closed."
        )


def _line_breaks(text: bytes) -> int:
    """This is several times as quick as `bytes.count`, in pieces that stay in the processor's cache."""
    pieces = np.array_split(np.frombuffer(text, np.uint8), len(text) // _CACHED_BYTES + 1)
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)
