"""Turning a table's columns of text into the typed columns of the canonical table."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.threads import in_threads
from chirpfix.formats.options import PLACE_LEVELS
from chirpfix.formats.times import parse_times
from chirpfix.formats.values import NO_TEXT, Cells, parse_numbers
from chirpfix_core.paths import room_and_point

_SPREADING_FACTOR = r"(?i)^\s*SF ?(\d+)\s*(BW ?\d+\s*)?(4/\d\s*)?$"
_NO_PLACE = ["?", "??", "???", "-", "--", "\u2013", "\u2014"]

log = logging.getLogger(__name__)


def typed_fields(
    cells: dict[str, Cells], chosen: Collection[str] = ()
) -> tuple[dict[str, pl.Series], set[str]]:
    """The canonical columns that `cells` (by role) can fill, and the roles that were not used.

    `chosen` holds the roles that the user has named with `--column`.
    """
    cells = dict(cells)
    if "datarate" in cells and "sf" not in cells:
        # A data rate's number alone is of no use: it means a different spreading factor in each region.
        rate = cells["datarate"].text
        if rate.str.contains(_SPREADING_FACTOR).any():
            cells["sf"] = replace(cells.pop("datarate"), text=rate.str.extract(_SPREADING_FACTOR))
    if "date" in cells and "time" not in cells:
        cells["time"] = cells.pop("date")
    elif "date" in cells and cells["time"].text.str.contains(r"^\s*\d{1,2}:\d\d").any():
        cells["time"] = replace(cells["time"], text=cells.pop("date").text + " " + cells["time"].text)
    fields = {}
    if levels := _place_levels(cells, chosen):
        fields["place"] = place_paths({role: cells.pop(role) for role in levels})
    roles = [role for role in _PARSERS if role in cells]
    fields.update(
        zip(roles, in_threads(lambda role: cells[role].by_runs(_PARSERS[role]), roles), strict=True)
    )
    return fields, cells.keys() - roles


def _place_levels(cells: dict[str, Cells], chosen: Collection[str]) -> list[str]:
    """The roles that make up a place's path, from coarse to fine."""
    if "place" not in cells:
        return [role for role in PLACE_LEVELS if role in cells]
    if chosen_levels := [role for role in PLACE_LEVELS if role in cells and role in chosen]:
        return sorted([*chosen_levels, "place"], key=lambda role: role == "point")
    # Buildings and floors go in front only if they tell places of the same name apart.
    outer = [role for role in ("building", "floor") if role in cells]
    if outer:
        places = pl.DataFrame({role: cells[role].names() for role in (*outer, "place")}).drop_nulls().unique()
        if places["place"].is_duplicated().any():
            return [*outer, "place"]
    return ["place"]


def place_paths(levels: Mapping[str, Cells]) -> pl.Series:
    """Join columns, by role, into paths such as `Ground/Kitchen/1`. Empty cells are left out."""
    names = {role: cells.by_runs(_place_names) for role, cells in levels.items()}
    if "point" in names and (room := names.get("place", names.get("room"))) is not None:
        points = names["point"].drop_nulls().unique()
        marked = names["point"].replace(points, pl.Series(map(_as_point, points), dtype=pl.String))
        names["point"] = marked.zip_with(room.is_not_null(), names["point"])
    path = pl.select(pl.concat_str(names.values(), separator="/", ignore_nulls=True)).to_series()
    distinct = path.unique()
    tidy = distinct.str.replace_all(r"\s*/[\s/]*", "/").str.replace_all(r"\s+", " ").str.strip_chars("/")
    return path.replace(distinct, tidy.set(tidy == "", None))


def _as_point(name: str) -> str:
    """A path that ends in a longer name would make a room of it."""
    return name if room_and_point(f"room/{name}")[1] else f"Point {name}"


def _place_names(cells: Cells) -> pl.Series:
    spellings = set(cells.text.drop_nulls().unique().str.strip_chars())
    for words, meaning in (([*NO_TEXT[1:], *_NO_PLACE], "no label"), (["NA", "None"], "the name of a place")):
        for word in sorted(spellings.intersection(words)):
            log.warning("%s, column %r: took %r for %s", cells.source, cells.heading, word, meaning)
    names = cells.names_in_any_case()
    return names.set(names.is_in(_NO_PLACE), None)


def _spreading_factors(cells: Cells) -> pl.Series:
    spellings = cells.text.unique()
    plain = spellings.str.replace(_SPREADING_FACTOR, "$1")
    factors = (
        cells if plain.equals(spellings) else replace(cells, text=cells.text.replace(spellings, plain))
    ).counts()
    factors = factors.set(factors == 0, None)
    cells.check(~factors.is_between(5, 12), "is not a spreading factor from 5 to 12")
    return factors


def _megahertz(cells: Cells) -> pl.Series:
    """Hz, kHz and MHz are told apart by size: LoRa's bands lie between 100 and 3000 MHz."""
    numbers = cells.numbers()
    numbers = numbers.set(numbers == 0, None)
    megahertz = (numbers / 1000 ** ((numbers.log10() - 2) // 3)).round(4)
    cells.check(~megahertz.is_between(100, 3000) | (numbers < 100), "is not a frequency in MHz, kHz or Hz")
    return megahertz


def _degrees(cells: Cells) -> pl.Series:
    degrees, unreadable = parse_numbers(cells.text)
    if unreadable.any():
        text = cells.text.cast(pl.String).str.replace(r"^\s*([\d.,]+)\s*°?\s*[SW]\s*$", "-$1")
        degrees = replace(cells, text=text.str.replace(r"(\d|°)\s*[NE]\s*$", "$1")).numbers()
    beyond = degrees.abs() > 180
    # A few such values are false fixes, which training sets aside.
    if 2 * beyond.sum() > beyond.count():
        raise ChirpfixError(
            f"{cells.source}, column {cells.heading!r}: {degrees.filter(beyond)[0]} is not in degrees. "
            "If the coordinates are metres, name their columns with --column x=HEADING --column y=HEADING."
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
