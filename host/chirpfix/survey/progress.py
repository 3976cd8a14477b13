"""How far a survey has come: what each place still needs, and the visits that gave its messages."""

import asyncio
from dataclasses import dataclass

import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.model.scans import kinds_reported
from chirpfix.site import Site
from chirpfix.site.labels.sources import is_left_out
from chirpfix.survey.models import summary
from chirpfix.survey.visits.listing import ListedVisit, assign_visits

VISITS_WANTED = 2
MESSAGES_WANTED = 30  # two visits of the default length, less some that get lost
SCANS_WANTED = 6  # two of the shortest visits of a slow tracker
GATEWAYS_WANTED = 3
_NEEDS = ("unvisited", "one_visit", "few_messages", "confused", "few_gateways")  # most urgent first


@dataclass(frozen=True)
class PlaceProgress:
    """`gateways` counts those, access points too, that half of its messages have. `needs` is by urgency."""

    place: str
    messages: int
    visits: int
    devices: list[str]
    gateways: int
    confused_with: list[str]
    needs: list[str]


@dataclass(frozen=True)
class Progress:
    """`places` has the most urgent first, and `visits` the newest."""

    places: list[PlaceProgress]
    visits: list[ListedVisit]


class ProgressCache:
    """Computes the progress once for each state of the site, however many phones ask for it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._lock = asyncio.Lock()
        self._state: object = None
        self._progress = Progress([], [])

    async def get(self) -> Progress:
        async with self._lock:
            await asyncio.to_thread(self._refresh)
            return self._progress

    def _refresh(self) -> None:
        site = self._site
        model = summary(site, site.model_path)
        state = site.edits("labels"), site.edits("registry"), model and (model.id, model.trained)
        if state != self._state:
            self._progress, self._state = survey_progress(site), state


def survey_progress(site: Site) -> Progress:
    messages = site.messages_at_places()
    table, visits = assign_visits(site, messages.table)
    paths = [place.path for place in site.places.all()]
    model = summary(site, site.model_path)
    used = ~is_left_out(site, table)
    places = _places(messages[used.to_numpy()], table.filter(used), paths, model.confused if model else {})
    return Progress(places, visits)


def _places(
    messages: Messages, table: pl.DataFrame, paths: list[str], confused: dict[str, list[str]]
) -> list[PlaceProgress]:
    links = pl.DataFrame({"place": table["place"].gather(messages.owner), "gateway": messages.gateway})
    receptions = links.group_by("place", "gateway").len().group_by("place").agg(receptions="len")
    # A stored visit counts once, although it may share a run with the next one, or be cut into many.
    whole_visits = pl.when(pl.col("visit") > 0).then(-pl.col("visit")).otherwise("run")
    counts = (
        table.group_by("place")
        .agg(pl.len(), whole_visits.n_unique(), pl.col("device").drop_nulls().unique().sort())
        .join(receptions, "place", "left")
    )
    found = {place: row for place, *row in counts.drop_nulls("place").iter_rows()}
    scanned = dict(table.filter(kinds_reported(messages)[:, 1]).group_by("place").len().iter_rows())
    places, known = [], set(paths)
    for path in dict.fromkeys([*paths, *sorted(found)]):
        count, visits, devices, heard = found.get(path, (0, 0, [], None))
        gateways = sum(2 * times >= count for times in heard or ())
        alike = [other for other in confused.get(path, []) if other in known]  # the rest is joined or removed
        lacks = {
            "one_visit": visits < VISITS_WANTED,
            "few_messages": visits >= VISITS_WANTED
            and count < MESSAGES_WANTED
            and scanned.get(path, 0) < SCANS_WANTED,
            "confused": bool(alike),
            "few_gateways": gateways < GATEWAYS_WANTED,
        }
        needs = [need for need, applies in lacks.items() if applies] if count else ["unvisited"]
        places.append(PlaceProgress(path, count, visits, devices, gateways, alike, needs))
    return sorted(places, key=_urgency)


def _urgency(place: PlaceProgress) -> tuple[int, int]:
    return _NEEDS.index(place.needs[0]) if place.needs else len(_NEEDS), place.visits
