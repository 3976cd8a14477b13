"""CSV that is safe to open in a spreadsheet."""

from typing import IO

import polars as pl

_FORMULA = r"^('*[=+@\t\r-])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"
_ROWS_PER_WRITE = 200_000


def write_csv(frame: pl.DataFrame, stream: IO[bytes], *, header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front, which `read` removes."""
    texts = frame.select(pl.col(pl.String)).iter_columns()
    text = pl.col([column.name for column in texts if _may_hold_formulas(column)])
    guarded = (
        pl.when(text.str.contains(_NEGATIVE_NUMBER)).then(text).otherwise(text.str.replace(_FORMULA, "'$1"))
    )
    in_utc = pl.col(pl.Datetime("us", "UTC")).dt.replace_time_zone(None)  # which is quicker to write
    for start in range(0, max(len(frame), 1), _ROWS_PER_WRITE):
        rows = frame.slice(start, _ROWS_PER_WRITE).with_columns(guarded, in_utc)
        csv = rows.write_csv(include_header=header and start == 0, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        stream.write(csv.encode())


def _may_hold_formulas(column: pl.Series) -> bool:
    """All signs that begin a formula sort before "A" and are no digits. This is quicker than a pattern."""
    return ((column < "0") | ((column >= ":") & (column < "A"))).any()
