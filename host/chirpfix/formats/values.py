"""Cells of text as numbers and names, with errors that point at the cell."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

import polars as pl

from chirpfix.core.errors import ChirpfixError

# Matched with their letter case, because "Nan" and "Null" can be names.
NO_TEXT = ["", "null", "NULL", "nan", "NaN", "n/a", "N/A", "#N/A"]
_NO_NUMBER = [*NO_TEXT, "#n/a", "na", "none", "?", "-", "--", "\u2013", "\u2014"]
_LONGEST_BLANK = max(len(word.encode()) for word in _NO_NUMBER)
_UNIT = r"(?i)\s*(dbm?|[kmg]?hz|m|°)$"
_PLAIN_NAME = r"^[0-9][0-9A-Za-z:_-]*$"
_SPOILED_NAMES = {
    r"^#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!)$": "is a spreadsheet's error, not a name",
    # Spreadsheets write numbers of twelve digits or more like this, so two EUIs may have become one.
    r"^\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d|\d{3})$": "has lost digits. Enter the column again as text",
}
_GROUPED = r"^-?\d{1,3}(%s\d{3})+(%s\d*)?$"


def without(values: pl.Series, unwanted: pl.Series) -> pl.Series:
    """`values` with null in place of the unwanted ones. It makes no copy if there are none."""
    return values.set(unwanted, None) if unwanted.any() else values


def blank_to_null(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    if not (text.str.len_bytes() <= _LONGEST_BLANK).any():
        return text
    return without(text, text.str.to_lowercase().is_in(_NO_NUMBER))


def parse_numbers(text: pl.Series, *, thousands: bool = False) -> tuple[pl.Series, pl.Series]:
    """The numbers in `text`, and which cells are neither a number nor blank.

    A lone comma is a decimal mark, unless the caller knows that it separates `thousands`.
    """
    numbers = text.cast(pl.Float64, strict=False)  # `text` may be parsed already
    if numbers.null_count() == text.null_count() and math.isfinite(numbers.sum()):
        return numbers, pl.repeat(False, len(text), eager=True)
    if numbers.null_count() > text.null_count():
        text = blank_to_null(text)
        cell = pl.col("cell").str.normalize("NFKC").str.replace(_UNIT, "").str.replace("\u2212", "-")
        cell = cell.str.replace_all(r"[\s'\u2019](\d{3})\b", "$1").str.strip_chars_start("'")
        cells = text.to_frame("cell").select(cell)
        cell = pl.col("cell")
        english = cell.str.contains(_GROUPED % (",", r"\.")) & (cell.str.contains(r",.*[,.]") | thousands)
        continental = cell.str.contains(_GROUPED % (r"\.", ",")) & cell.str.contains(r"\..*[,.]")
        plain = (
            pl.when(english)
            .then(cell.str.replace_all(",", ""))
            .when(continental)
            .then(cell.str.replace_all(".", "", literal=True))
            .otherwise(cell)
        )
        numbers = cells.select(plain.str.replace(",", ".").cast(pl.Float64, strict=False)).to_series()
    unreadable = (numbers.is_null() & text.is_not_null()) | numbers.is_infinite().fill_null(False)
    return numbers.fill_nan(None), unreadable


def _plain_numbers(names: pl.Series) -> pl.Series:
    """Write 7 for a full-width 7 and for 7E+00, and for 7.0 if all names end like that."""
    if (full_width := names.str.contains(r"^[0-9\uff10-\uff19]+$")).any():
        names = names.str.normalize("NFKC").zip_with(full_width, names)
    if (exponent := names.str.contains(r"^-?\d(\.\d+)?[eE]\+\d\d$")).any():
        numbers = names.cast(pl.Float64, strict=False)
        whole = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        names = whole.zip_with(exponent & (numbers % 1 == 0), names)
    return names.str.strip_suffix(".0") if names.str.contains(r"^-?\d+\.0$").all() else names


@dataclass(frozen=True)
class Cells:
    """One column of a file."""

    source: str
    heading: str
    lines: pl.Series
    text: pl.Series

    def refuse(self, wrong: pl.Series, cause: str) -> NoReturn:
        row = wrong.arg_true()[0]
        raise ChirpfixError(
            f"{self.source}, line {self.lines[row]}, column {self.heading!r}: "
            f"{str(self.text[row] or '')[:60]!r} {cause}."
        )

    def check(self, wrong: pl.Series, cause: str) -> None:
        if wrong.any():
            self.refuse(wrong, cause)

    def by_runs(self, parse: Callable[["Cells"], pl.Series]) -> pl.Series:
        """Apply `parse` once to each run of equal cells, since neighbouring rows often repeat a value."""
        if self.text.null_count() == len(self.text):
            return parse(replace(self, lines=self.lines.head(1), text=self.text.head(1))).new_from_index(
                0, len(self.text)
            )
        starts_run = self.text.ne_missing(self.text.shift()).scatter(0, True)
        if starts_run.sum() > len(starts_run) / 2:
            return parse(self)
        runs = replace(self, lines=self.lines.filter(starts_run), text=self.text.filter(starts_run))
        return parse(runs).gather(starts_run.cum_sum() - 1)

    def numbers(self, *, thousands: bool = False) -> pl.Series:
        numbers, unreadable = parse_numbers(self.text, thousands=thousands)
        self.check(unreadable, "is not a number")
        return numbers

    def counts(self) -> pl.Series:
        """Whole numbers from 0 up, in which a dot or a comma separates thousands."""
        plain = self.text.cast(pl.UInt32, strict=False)
        if plain.null_count() == self.text.null_count():
            return plain.cast(pl.Int64)
        grouped = self.text.str.contains(r"^\s*[1-9]\d{0,2}\.\d{3}\s*$").fill_null(False)
        text = self.text.str.replace(".", "", literal=True).zip_with(grouped, self.text)
        numbers = replace(self, text=text).numbers(thousands=True)
        self.check((numbers % 1 != 0) | ~numbers.is_between(0, 2**53), "is not a whole number from 0 up")
        return numbers.cast(pl.Int64)

    def metres(self) -> pl.Series:
        """Numbers in which "1,234" may mean 1.234 or 1234. The rest of the column must show which."""
        ambiguous = self.text.str.contains(r"^\s*-?[1-9]\d{0,2},\d{3}\s*$")
        if not ambiguous.any():
            return self.numbers()
        others = self.text.filter(~ambiguous)
        thousands = others.str.contains(r"^[^,]*\.|,\d{3}[,.]").any()
        if thousands == others.str.contains(r"^[^,]*,[^,.]*$").any():
            self.refuse(ambiguous, "could hold a decimal comma or a thousands comma. Write 1.234 or 1234")
        return self.numbers(thousands=thousands)

    def names(self) -> pl.Series:
        """The text without what spreadsheets add: an apostrophe before a formula, or no-break spaces."""
        # A million message ids are like this, and would be slow to compare.
        if self.text.str.contains(_PLAIN_NAME).all():
            return self.text
        distinct = self.text.drop_nulls().unique(maintain_order=True)
        clean = distinct.str.strip_chars()
        for pattern, cause in _SPOILED_NAMES.items():
            if len(spoiled := distinct.filter(clean.str.contains(pattern))):
                self.refuse(self.text == spoiled[0], cause)
        clean = without(clean, clean.is_in(NO_TEXT)).str.normalize("NFC").str.replace_all(r"\p{Zs}", " ")
        clean = _plain_numbers(clean.str.replace(r"^'('*[=+@-])", "$1"))
        return self.text if clean.equals(distinct) else self.text.replace(distinct, clean)

    def names_in_any_case(self) -> pl.Series:
        """Like `names`, but names that differ only in letter case all get the first one's spelling."""
        names = self.names()
        distinct = names.drop_nulls().unique(maintain_order=True).to_frame("name")
        first = distinct.select(pl.col("name").first().over(pl.col("name").str.to_lowercase())).to_series()
        return names if first.equals(distinct["name"]) else names.replace(distinct["name"], first)
