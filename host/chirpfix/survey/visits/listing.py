"""The list of a site's visits, and editing one of them.

Besides the stored visits, the list has each run of messages that name their own place, and each group of
labelled messages without a device or a time. Both have the id 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.site import Site
from chirpfix.site.labels.visits import MessageIndex, Visit, with_numbers
from chirpfix.training.scoring.splits import visits as number_runs


@dataclass(frozen=True)
class ListedVisit:
    """A visit with the present names of its device and places, and the number of messages that it labels."""

    visit: Visit
    device: str | None
    place: str
    first_place: str
    messages: int

    @property
    def version(self) -> str:
        """Changes with every edit, but not when a beacon's own burst grows by more messages."""
        visit = self.visit
        return f"{visit.place}:{visit.undone:d}:{visit.start - visit.first}:{visit.last - visit.end}"


def assign_visits(site: Site, table: pl.DataFrame) -> tuple[pl.DataFrame, list[ListedVisit]]:
    """List the visits, newest first, given the table of the site's messages that have a place.

    The table is returned with two more columns: `visit`, the id of the stored visit that labels the message
    or 0, and `run`, a number for each unbroken run of one device's messages at one place.
    """
    stored = site.visits.all()
    devices = {device.number: device.name for device in site.devices.all(removed=True)}
    paths = {place.number: place.path for place in site.places.all(removed=True)}
    numbered = with_numbers(table, devices, paths).with_columns(run=number_runs(table))
    index = MessageIndex(numbered)
    visit_ids = np.zeros(len(table), np.int64)
    counted = []
    for visit in stored:
        rows = index.rows(visit, visit.start, visit.end)[: 0 if visit.undone else None]
        visit_ids[rows] = visit.id
        counted.append((visit, len(rows)))
    counted += _self_labelled(numbered.with_columns(visit=visit_ids))
    present = site.places.present_paths()
    listed = [
        ListedVisit(visit, devices.get(visit.device), present[visit.place], paths[visit.first_place], count)
        for visit, count in _newest_first(counted) + site.visits.groups()
        if visit.place in paths
    ]
    return table.with_columns(visit=visit_ids, run=numbered["run"]), listed


def _self_labelled(numbered: pl.DataFrame) -> Iterator[tuple[Visit, int]]:
    """Runs of messages that no stored visit labels. A stored visit in the middle of a run divides it."""
    timed = numbered.filter("fits_visit").drop_nulls("place")
    parts = timed.sort("device", "time").with_columns(part=pl.struct("run", "visit").rle_id()).filter(visit=0)
    spans = parts.group_by("part", "device", "place").agg(
        pl.min("time"), pl.max("time").alias("end"), pl.len()
    )
    for _, device, place, start, end, count in spans.iter_rows():
        yield Visit.new(device, place, start, end), count


def _newest_first(counted: list[tuple[Visit, int]]) -> list[tuple[Visit, int]]:
    """By time, except that visits made on the page keep their true order, whatever the clock said."""
    by_time = sorted(counted, key=lambda entry: (entry[0].first, entry[0].device), reverse=True)
    from_page = sorted((entry for entry in counted if entry[0].first_message), key=lambda entry: entry[0].id)
    return [from_page.pop() if entry[0].first_message else entry for entry in by_time]


def edit_visit(
    site: Site,
    visit: Visit,
    *,
    place: int | None = None,
    start: int | None = None,
    end: int | None = None,
    undone: bool | None = None,
) -> None:
    """Relabel, trim, undo or restore a listed visit. Whatever is not given stays as it is."""
    changes = {"place": place, "start": start, "end": end, "undone": undone}
    edited = visit._replace(**{name: value for name, value in changes.items() if value is not None})  # type: ignore[arg-type]
    if not visit.first <= edited.start <= edited.end <= visit.last:
        raise ChirpfixError("a visit can be trimmed, but not made longer than it was")
    if not visit.has_times:
        site.visits.edit_group(visit, edited.place, edited.undone)
    elif visit.id:
        site.visits.put([edited])
    else:
        site.visits.put([edited._replace(last_message=site.last_message_id())])
