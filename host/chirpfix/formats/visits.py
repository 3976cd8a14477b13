"""A table of visits: device, place, start and end."""

import re
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.sheet import Sheet
from chirpfix.formats.text import read_text
from chirpfix.formats.times import parse_times
from chirpfix.formats.values import Cells, blank_to_null, parse_numbers

MAX_VISITS = 100_000
_MAX_BYTES = 50 * 1024**2
_HEADINGS = {
    "device": "device beacon deviceid devicename deveui",
    "place": "place label location placename room",
    "start": "start starttime from begin arrived",
    "end": "end endtime to until stop left",
    "date": "date day",
}
_ZONE = r"(?i)(\d ?Z|UTC|GMT|:\d\d([.,]\d+)? ?[-+]\d\d(:?\d\d)?|[T ]\d{6}[-+]\d\d(:?\d\d)?)\s*$"
_CLOCK = r"\d:\d\d|[T ]\d{6}|\s\d\d?\.\d\d\.\d\d"
_LAST_SPREADSHEET_DAY = 1e6


def read_visits(path: Path, zone: str | None) -> pl.DataFrame:
    """The columns line, device, place, start, end and `zoneless`.

    Times that name no zone are in `zone`. Without one they are read as UTC, and their row is `zoneless`.
    """
    sheet = Sheet.parse(read_text(path, _MAX_BYTES), str(path))
    batches = list(sheet.batches())
    if not 0 < sum(map(len, batches)) <= MAX_VISITS:
        raise ChirpfixError(f"{path}: a table needs 1 to {MAX_VISITS:,} visits below its header.")
    cells = _columns(sheet, pl.concat(batches))
    # As one column, so that both ends agree on the order of day and month.
    start, end = cells["start"], cells["end"]
    ends = Cells(
        sheet.source,
        f"{start.heading}/{end.heading}",
        pl.concat([start.lines, end.lines]),
        pl.concat([start.text, end.text]),
    )
    if "date" in cells:
        dated = pl.concat([cells["date"].text] * 2) + " " + ends.text
        ends = replace(ends, text=dated.zip_with(ends.text.str.contains(r"^\s*\d\d?:\d\d"), ends.text))
    times, zoneless = _times(ends, zone, in_utc="utc" in start.heading.casefold())
    count = len(start.text)
    end.check(times[count:] < times[:count], "is before the start")
    return pl.DataFrame(
        {
            "line": start.lines,
            "device": cells["device"].names(),
            "place": cells["place"].names(),
            "start": times[:count],
            "end": times[count:],
            "zoneless": zoneless[:count] | zoneless[count:],
        }
    )


def _columns(sheet: Sheet, rows: pl.DataFrame) -> dict[str, Cells]:
    words = [re.sub(r"[\W_]|utc", "", heading.casefold()) for heading in sheet.header]
    rows = rows.fill_null("")
    columns = {}
    for role, spellings in _HEADINGS.items():
        word = next((word for word in spellings.split() if word in words), None)
        if word is None and role == "date":
            continue
        if word is None or words.count(word) > 1:
            raise ChirpfixError(
                f"{sheet.source}: needs one column headed {role}. A table of visits has device, place, "
                "start and end; `chirpfix import` takes tables of messages."
            )
        position = words.index(word)
        cells = sheet.column(rows, position)
        cells.check(cells.names().is_null(), "is empty")
        columns[role] = cells
    return columns


def _times(cells: Cells, zone: str | None, *, in_utc: bool) -> tuple[pl.Series, pl.Series]:
    cells.check(blank_to_null(cells.text).is_null(), "is not a time")
    numbers = parse_numbers(cells.text)[0]
    cells.check(numbers.is_null() & ~cells.text.str.contains(_CLOCK), "has no time of day")
    times = parse_times(cells)
    local = ~(cells.text.str.contains(_ZONE) | (numbers > _LAST_SPREADSHEET_DAY).fill_null(False) | in_utc)
    if zone is None:
        return times, local
    clocks = times.dt.replace_time_zone(None)
    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)?(?:([-+])(1[0-4]|0?\d)(?::?([0-5]\d))?)?", zone):
        minutes = (60 * int(offset[2] or 0) + int(offset[3] or 0)) * (-1 if offset[1] == "-" else 1)
        moved = times.dt.offset_by(f"{-minutes}m")
    else:
        try:
            ZoneInfo(zone)
            moved = clocks.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        except (ZoneInfoNotFoundError, ValueError, OSError, pl.exceptions.PolarsError):
            raise ChirpfixError(
                f"{zone!r} is no time zone. Give one like Europe/Berlin, +01:00 or UTC."
            ) from None
        cells.check(local & moved.is_null(), "falls in a change of the clocks. Add its offset, like +01:00")
    return moved.dt.convert_time_zone("UTC").zip_with(local, times), local & False
