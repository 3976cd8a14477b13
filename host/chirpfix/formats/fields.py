"""The canonical columns of a table, typed, from whichever of its columns hold them."""

import logging
from dataclasses import replace

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.columns import PLACE_LEVELS
from chirpfix.formats.times import parse_times
from chirpfix.formats.values import NO_TEXT, Cells, parse_numbers

_SPREADING_FACTOR = r"(?i)^\s*SF ?(\d+)\s*(BW\d+\s*)?$"

log = logging.getLogger(__name__)


def typed_fields(cells: dict[str, Cells]) -> tuple[dict[str, pl.Series], set[str]]:
    """The canonical columns that `cells` (by role) can fill, and the roles that were of no use."""
    cells = dict(cells)
    if "datarate" in cells and "sf" not in cells:
        # A bare data rate's number means another spreading factor in each region.
        rate = cells["datarate"].text
        if rate.str.contains(_SPREADING_FACTOR).any():
            cells["sf"] = replace(cells.pop("datarate"), text=rate.str.extract(_SPREADING_FACTOR))
    if "channel" in cells and (parse_numbers(cells["channel"].text)[0] > 400).any():
        cells.setdefault("frequency_mhz", cells.pop("channel"))
    if "date" in cells and "time" not in cells:
        cells["time"] = cells.pop("date")
    elif "date" in cells and cells["time"].text.str.contains(r"^\s*\d{1,2}:\d\d").any():
        cells["time"] = replace(cells["time"], text=cells.pop("date").text + " " + cells["time"].text)
    fields = {"place": _places(cells)} if cells.keys() & {"place", *PLACE_LEVELS} else {}
    for role, parse in _PARSERS.items():
        if role in cells:
            fields[role] = cells.pop(role).by_runs(parse)
    return fields, set(cells)


def _places(cells: dict[str, Cells]) -> pl.Series:
    """Takes the columns that it uses out of `cells`."""
    levels = [role for role in PLACE_LEVELS if role in cells]
    if "place" in cells:
        # Buildings and floors go in front only where they tell places of one name apart.
        levels = [role for role in ("building", "floor") if role in cells]
        if levels:
            spots = pl.DataFrame({role: cells[role].names() for role in (*levels, "place")})
            levels *= spots.drop_nulls().unique()["place"].is_duplicated().any()
        levels.append("place")
    for role in levels:
        _note_doubtful_names(cells[role])
    return _paths([cells.pop(role).names_in_any_case() for role in levels])


def _note_doubtful_names(cells: Cells) -> None:
    spellings = set(cells.text.drop_nulls().unique().str.strip_chars())
    for words, meaning in ((NO_TEXT[1:], "no label"), (("NA", "None"), "the name of a place")):
        for word in sorted(spellings.intersection(words)):
            log.warning("%s, column %r: took %r for %s", cells.source, cells.heading, word, meaning)


def _paths(levels: list[pl.Series]) -> pl.Series:
    path = pl.select(pl.concat_str(levels, separator="/", ignore_nulls=True)).to_series()
    distinct = path.unique()
    tidy = distinct.str.replace_all(r"\s*/[\s/]*", "/").str.replace_all(r"\s+", " ").str.strip_chars("/")
    return path.replace(distinct, tidy.set(tidy == "", None))


def _spreading_factors(cells: Cells) -> pl.Series:
    factors = replace(cells, text=cells.text.str.replace(_SPREADING_FACTOR, "$1")).counts()
    factors = factors.set(factors == 0, None)
    cells.check(~factors.is_between(5, 12), "is not a spreading factor from 5 to 12")
    return factors


def _megahertz(cells: Cells) -> pl.Series:
    """Hz, kHz and MHz are told apart by size: LoRa's bands lie between 100 and 3000 MHz."""
    numbers = cells.numbers()
    numbers = numbers.set(numbers == 0, None)
    megahertz = (numbers / 1000 ** ((numbers.log10() - 2) // 3)).round(6)
    cells.check(~megahertz.is_between(100, 3000) | (numbers < 100), "is not a frequency in MHz, kHz or Hz")
    return megahertz


def _degrees(cells: Cells) -> pl.Series:
    text = cells.text
    if text.str.contains_any(list("NESW")).any():
        text = text.str.replace(r"^\s*([\d.,]+)\s*°?\s*[SW]\s*$", "-$1")
        text = text.str.replace(r"(\d|°)\s*[NE]\s*$", "$1")
    degrees = replace(cells, text=text).numbers()
    beyond = degrees.abs() > 180
    # A few such values are false fixes, which training sets aside.
    if 2 * beyond.sum() > beyond.count():
        raise ChirpfixError(
            f"{cells.source}, column {cells.heading!r}: {degrees.filter(beyond)[0]} is not in degrees. "
            "If the coordinates are metres, head their columns x and y."
        )
    return degrees


_PARSERS = {
    "message": Cells.names,
    "time": parse_times,
    "device": Cells.names_in_any_case,
    "f_cnt": Cells.counts,
    "sf": _spreading_factors,
    "frequency_mhz": _megahertz,
    "latitude": _degrees,
    "longitude": _degrees,
    "x": Cells.metres,
    "y": Cells.metres,
}
