"""Labelling a site's messages from a table of visits."""

import difflib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed
from chirpfix.formats.options import NO_OPTIONS, ReadOptions
from chirpfix.formats.tables.visits import read_visits
from chirpfix.site import Site
from chirpfix.site.labels.visits import Visit
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.names import as_eui
from chirpfix.site.registers.places import tidy_path
from chirpfix.survey.earlier_runs import EarlierRun
from chirpfix.survey.visits.corrections import compare_with_stored

log = logging.getLogger(__name__)

_ZONES_MINUTES = sorted([*range(-12 * 60, 14 * 60 + 1, 60), -210, 210, 270, 330, 345, 390, 570, 630], key=abs)


def label_visits(
    site: Site, path: Path, *, zone: str | None = None, undo: bool = False, options: ReadOptions = NO_OPTIONS
) -> None:
    """Store the file's visits, or with `undo` delete them.

    A visit that was stored before keeps its edits. One whose row or zone has been corrected is replaced.
    """
    table = _with_sites_names(site, read_visits(path, zone, options), path)
    _check_overlaps(table, path)
    if not undo:
        counts = _messages_by_zone(site, table)
        if table["zoneless"].any():
            _check_utc(counts[table["zoneless"].to_numpy()].sum(axis=0), path)
    places_before = {place.path for place in site.places.all()}
    stored = [visit for visit in site.visits.all() if visit.from_file is not None]
    given = _visits_of(site, table, path, register=not undo)
    known, outdated = compare_with_stored(given, stored)
    earlier = EarlierRun(site, path)
    if earlier.options and earlier.options["zone"] != zone:
        shifted = _with_sites_names(site, read_visits(path, earlier.options["zone"], options), path)
        in_old_zone, _ = compare_with_stored(_visits_of(site, shifted, path, register=False), stored)
        outdated = sorted({*outdated, *in_old_zone.values()} - set(known.values()))
    if undo:
        site.visits.put([], delete=[*known.values(), *outdated])
        log.info("%s: took back %d visits", path, len(known) + len(outdated))
        return
    site.visits.put([visit for visit in given if visit not in known], delete=outdated)
    earlier.replace(zone=zone)
    added = len(given) - len(known)
    log.info(
        "%s: %d visits added, %d known already; %d messages", path, added, len(known), counts[:, 0].sum()
    )
    if outdated:
        log.info("Removed %d visit(s) that an earlier run with this file stored.", len(outdated))
    if new := [place.path for place in site.places.all() if place.path not in places_before]:
        log.info("New places: %s", listed(new, 30))
    if len(empty := table["line"].filter(counts[:, 0] == 0)):
        log.warning("%d visit(s) hold no stored message, the first on line %d", len(empty), empty.min())


def _visits_of(site: Site, table: pl.DataFrame, path: Path, *, register: bool) -> list[Visit]:
    """The table's distinct visits. New places are added to the site only with `register`."""
    numbers = site.places.numbers(table["place"].unique(maintain_order=True), register=register)
    visits = {}
    rows = table.select("line", "number", "place", pl.col("start", "end").dt.epoch())
    for line, device, place, start, end in rows.iter_rows():
        visit = Visit.new(device, numbers[place], start, end)
        visits[visit] = visit._replace(from_file=line, file_name=path.name)
    return list(visits.values())


def _with_sites_names(site: Site, table: pl.DataFrame, path: Path) -> pl.DataFrame:
    devices = site.devices.all(removed=True)
    spellings: dict[str | None, Device] = {device.name.casefold(): device for device in devices}
    spellings |= {name: device for device in devices for name in (device.dev_eui, device.name) if name}
    found, paths = [], []
    for line, name, place in table.select("line", "device", "place").iter_rows():
        device = spellings.get(name) or spellings.get(name.casefold()) or spellings.get(as_eui(name))
        try:
            if device is None:
                near = difflib.get_close_matches(name, [device.name for device in devices], 1)
                advice = f"Is it {near[0]}?" if near else "Import its messages first."
                raise ChirpfixError(f"the site has no device {name[:60]!r}. {advice}")
            paths.append(tidy_path(place))
        except ChirpfixError as error:
            raise ChirpfixError(f"{path}, line {line}: {error}") from None
        found.append(device)
    return table.with_columns(
        device=pl.Series([device.name for device in found]),
        number=pl.Series([device.number for device in found]),
        place=pl.Series(paths),
    ).sort("start", "end", maintain_order=True)


def _check_overlaps(table: pl.DataFrame, path: Path) -> None:
    """A visit may begin at the moment when another ends, and then that moment is the later one's."""
    longest: dict[str, dict[str, Any]] = {}
    for visit in table.iter_rows(named=True):
        other = longest.setdefault(visit["device"], visit)
        if visit["start"] < other["end"] and visit["place"].casefold() != other["place"].casefold():
            raise ChirpfixError(
                f"{path}, lines {other['line']} and {visit['line']}: {visit['device']} cannot be at "
                f"{other['place']} and at {visit['place']} at the same time."
            )
        if visit["end"] > other["end"]:
            longest[visit["device"]] = visit


def _messages_by_zone(site: Site, table: pl.DataFrame) -> NDArray[np.int64]:
    """How many stored messages each visit would hold in each zone, as (visits, zones). UTC is the first."""
    shifts = np.array(_ZONES_MINUTES) * 60_000_000
    counts = np.zeros((len(table), len(shifts)), np.int64)
    for (number,), own in table.with_row_index().group_by("number"):
        start, end = (own[name].dt.epoch().to_numpy()[:, None] - shifts for name in ("start", "end"))
        times = site.timeline.times_sent(number, int(start.min()), int(end.max()))
        counts[own["index"].to_numpy()] = times.searchsorted(end, "right") - times.searchsorted(start)
    return counts


def _check_utc(totals: NDArray[np.int64], path: Path) -> None:
    """People write down local time, so UTC is assumed only where the messages fit no other zone."""
    rival = totals[1:].max()
    if totals[0] and (not rival or rival <= 0.9 * totals[0] - 2):
        log.info("%s: its times name no zone. They fit the messages as UTC, and were read so.", path)
        return
    hours, minutes = divmod(abs(best := _ZONES_MINUTES[totals.argmax()]), 60)
    hint = f" They fit the most messages with --zone={'-' if best < 0 else '+'}{hours:02}:{minutes:02}."
    stands_out = np.sort(totals)[-2] < 0.9 * totals.max()
    raise ChirpfixError(
        f"{path}: its times name no zone. Say which with --zone, such as Europe/Berlin or UTC."
        + (hint if stands_out else "")
    )
