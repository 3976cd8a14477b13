"""Times as people and programs write them. Those without a zone are in UTC."""

from itertools import product

import polars as pl

from chirpfix.formats.values import Cells, blank_to_null, parse_numbers

_UTC = pl.Datetime("us", "UTC")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%B %d %Y", "%d-%B-%y", "%d-%B-%Y")
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", " %H%M%S", " %H.%M.%S", "")
_TWO_NUMBERS_AND_A_YEAR = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})\b"
_DIGITS_OF_A_DATE = r"^(20\d\d[01]\d[0-3]\d)(\d{6})?$"
_SPREADSHEET_DAYS = (36_526, 73_051)  # 2000 to 2100
_SPREADSHEET_1970 = 25_569
# As seconds since 1970, these would be the years 1970 to 2008 and 2040 to 2106.
_UNLIKELY_SECONDS = ((1_000_000, 1_200_000_000), (2_200_000_000, 2**32))


def is_counter(text: pl.Series) -> bool:
    """Whether these are readings of a 32-bit timer, such as a gateway's microsecond counter."""
    numbers = parse_numbers(text.filter(~text.str.contains(_DIGITS_OF_A_DATE)), thousands=True)[0]
    unlikely = sum(numbers.is_between(*years).sum() for years in _UNLIKELY_SECONDS)
    return (numbers % 1 == 0).all() and unlikely > len(text) / 5


def parse_times(cells: Cells) -> pl.Series:
    text = blank_to_null(cells.text)
    if text.null_count() == len(text):
        return text.cast(pl.Null).cast(_UTC)
    if text.str.contains(_DIGITS_OF_A_DATE).all():
        text = text.str.replace(_DIGITS_OF_A_DATE, "$1 $2").str.strip_chars()
    elif not parse_numbers(text.drop_nulls().head(1))[1].any():
        return _from_numbers(cells)
    times = text.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False, cache=False)
    if times.null_count() > text.null_count():
        text = _year_first(cells, _tidy(text))
    while (pending := times.is_null() & text.is_not_null()).any():
        example = text.filter(pending).head(1)
        for parts in product(_DATES, _CLOCKS, ("", "%#z")):
            if _parse(example, "".join(parts)).null_count() == 0:
                times = times.fill_null(_parse(text, "".join(parts)))
                break
        else:
            cells.refuse(pending, "is not a time. Write it like 2027-01-31 14:05:09")
    return times


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    times = text.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
    return times.set(times.dt.year() < 1900, None)


def _tidy(text: pl.Series) -> pl.Series:
    return (
        text.str.strip_chars("'")
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", "")
        .str.replace(r"(:\d\d),(\d)", "$1.$2")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace_all(r"[,\s]+", " ")
        .str.replace(r"(?i)(\d)T(\d)", "$1 $2")
        .str.replace(r"(?i)(\d) ?(Z|UTC|GMT)$", "$1")
        .str.replace(r"(?i) ?(UTC|GMT)? ?([-+]\d\d:?\d\d)( UTC)?$", "$2")
    )


def _year_first(cells: Cells, text: pl.Series) -> pl.Series:
    """Rewrite 31/01/2027 and 01/31/2027 as 2027-01-31, taking the order from the whole column."""
    parts = text.str.extract_groups(_TWO_NUMBERS_AND_A_YEAR).struct.unnest()
    first, second = parts["1"].cast(pl.Int8), parts["3"].cast(pl.Int8)
    day_first = (first > 12).any() or (parts["2"] == ".").any()
    if not day_first and not (second > 12).any():
        cells.check(first != second, "could be day/month or month/day. Write dates like 2027-01-31")
    text = text.str.replace(_TWO_NUMBERS_AND_A_YEAR, "$4-$3-$1" if day_first else "$4-$1-$3")
    return text.zip_with(parts["4"].str.len_chars().ne_missing(2), "20" + text)


def _from_numbers(cells: Cells) -> pl.Series:
    numbers = cells.numbers()
    if numbers.is_between(*_SPREADSHEET_DAYS).all():
        microseconds = ((numbers - _SPREADSHEET_1970) * 86_400_000).round() * 1000
    else:
        # Seconds since 1970 stay below 1e11 for three thousand years, so the size tells the unit.
        powers_of_1000 = (numbers.clip(1).log10() - 8).clip(0) // 3
        microseconds = (numbers * 1e6 / 1000**powers_of_1000).round()
    cells.check(~microseconds.is_between(0, 1e16), "is not a time since 1970")
    return microseconds.cast(pl.Int64).cast(_UTC)
