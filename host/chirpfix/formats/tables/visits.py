"""A table of visits: device, place, start and end."""

import re
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.options import NO_OPTIONS, ReadOptions
from chirpfix.formats.tables.fields import place_paths
from chirpfix.formats.tables.small import read_small_table
from chirpfix.formats.text import bare_name
from chirpfix.formats.times import parse_times
from chirpfix.formats.values import Cells, blank_to_null, parse_numbers

MAX_VISITS = 100_000
_HEADINGS = {
    "device": "device beacon deviceid devicename deveui",
    "building": "building",
    "floor": "floor level storey",
    "sector": "sector",
    "place": "place label location placename",
    "room": "room",
    "point": "point spot",
    "start": "start starttime from begin arrived",
    "end": "end endtime to until stop left",
    "date": "date day",
}
_LEVELS = ("building", "floor", "sector", "place", "room", "point")
_ZONE = r"(?i)(\d ?Z|UTC|GMT|:\d\d([.,]\d+)? ?[-+]\d\d(:?\d\d)?|[T ]\d{6}[-+]\d\d(:?\d\d)?)\s*$"
_CLOCK = r"\d:\d\d|[T ]\d{6}|\s\d\d?\.\d\d\.\d\d"
_LAST_SPREADSHEET_DAY = 1e6


def read_visits(path: Path, zone: str | None, options: ReadOptions = NO_OPTIONS) -> pl.DataFrame:
    """The columns line, device, place, start, end and `zoneless`.

    Times that name no zone are in `zone`. Without one they are read as UTC, and their row is `zoneless`.
    """
    cells = read_small_table(path, _HEADINGS, MAX_VISITS, options)
    if options.place_from_name and "start" in cells:
        cells = {role: column for role, column in cells.items() if role not in _LEVELS}
        cells["place"] = replace(cells["start"], text=pl.Series([bare_name(path)] * len(cells["start"].text)))
    _check_columns(cells, path)
    # Starts and ends are parsed as one column, so that they agree on the order of day and month.
    start, end = cells["start"], cells["end"]
    ends = Cells(
        str(path),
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
            "place": _places(cells),
            "start": times[:count],
            "end": times[count:],
            "zoneless": zoneless[:count] | zoneless[count:],
        }
    )


def _check_columns(cells: dict[str, Cells], path: Path) -> None:
    found = {"place" if role in _LEVELS else role for role in cells}
    for role in ("device", "place", "start", "end"):
        if role not in found:
            raise ChirpfixError(
                f"{path}: needs one column headed {role}, or --column {role}=HEADING. A table of visits has "
                "device, place, start and end; `chirpfix import` takes tables of messages."
            )
    for role in cells.keys() - _LEVELS:
        cells[role].check(cells[role].names().is_null(), "is empty")


def _places(cells: dict[str, Cells]) -> pl.Series:
    """The levels joined from coarse to fine. A level that the place's own path holds already is left out."""
    levels = {role: cells[role] for role in _LEVELS if role in cells}
    if "place" in levels:
        path = "/" + place_paths({"place": levels["place"]}).str.to_lowercase()
        for role in levels.keys() & {"building", "floor", "sector", "room"}:
            own = path + "/" if role == "room" else path
            level = "/" + levels[role].names().str.to_lowercase() + "/"
            repeated = pl.select(pl.lit(own).str.contains(pl.lit(level), literal=True)).to_series()
            levels[role] = replace(levels[role], text=levels[role].text.set(repeated.fill_null(False), ""))
    # A floor alone is not a place, so the column that names the place must be filled.
    required = cells.get("place") or cells.get("room") or next(iter(levels.values()))
    required.check(place_paths({"place": required}).is_null(), "is empty")
    return place_paths(levels)


def _times(cells: Cells, zone: str | None, *, in_utc: bool) -> tuple[pl.Series, pl.Series]:
    """The times in UTC, and which of them were read as UTC only because no zone is known."""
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
                f"{zone!r} is not a time zone. Give one like Europe/Berlin, +01:00 or UTC."
            ) from None
        cells.check(local & moved.is_null(), "falls in a change of the clocks. Add its offset, like +01:00")
    return moved.dt.convert_time_zone("UTC").zip_with(local, times), pl.repeat(False, len(times), eager=True)
