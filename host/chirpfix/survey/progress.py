"""How far a survey has come: what each place still needs, and the visits that gave its messages."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from chirpfix.core.messages import Messages
from chirpfix.site import Site
from chirpfix.site.labels import Visit
from chirpfix.site.micros import to_micros
from chirpfix.survey.models import summary
from chirpfix.training.splits import visits as number_stays

VISITS_WANTED = 2
MESSAGES_WANTED = 30  # two visits of the default length, less some that get lost
GATEWAYS_WANTED = 3


@dataclass(frozen=True)
class PlaceProgress:
    """`gateways` counts those that hear at least half of its messages. `needs` has the most urgent first."""

    place: str
    messages: int
    visits: int
    devices: list[str]
    gateways: int
    confused_with: list[str]
    needs: list[str]


@dataclass(frozen=True)
class Progress:
    """`places` are in the order in which to go. A visit with id 0 is messages that name their own place."""

    places: list[PlaceProgress]
    visits: list[tuple[Visit, int]]  # each with its number of messages, newest first


def survey_progress(site: Site) -> Progress:
    stored = site.labels.visits()
    messages = site.messages_at_places()
    paths = [place.path for place in site.places.all()]
    model = summary(site, site.model_path)
    return Progress(
        _places(messages, paths, model.confused if model else {}), _visits(messages.table, stored)
    )


def _places(messages: Messages, paths: list[str], confused: dict[str, list[str]]) -> list[PlaceProgress]:
    table = messages.table.with_columns(stay=number_stays(messages.table))
    links = pl.DataFrame({"place": table["place"].gather(messages.owner), "gateway": messages.gateway})
    hearings = links.group_by("place", "gateway").len().group_by("place").agg(hearings="len")
    counts = (
        table.group_by("place")
        .agg(pl.len(), pl.col("stay").n_unique(), pl.col("device").drop_nulls().unique().sort())
        .join(hearings, "place", "left")
    )
    found = {place: row for place, *row in counts.drop_nulls("place").iter_rows()}
    places = []
    for path in dict.fromkeys([*paths, *sorted(found)]):
        count, stays, devices, heard = found.get(path, (0, 0, [], None))
        gateways = sum(2 * times >= count for times in heard or ())
        wants = {
            "one_visit": stays < VISITS_WANTED,
            "few_messages": stays >= VISITS_WANTED and count < MESSAGES_WANTED,
            "confused": path in confused,
            "few_gateways": gateways < GATEWAYS_WANTED,
        }
        needs = [need for need, wanted in wants.items() if wanted] if count else ["unvisited"]
        places.append(PlaceProgress(path, count, stays, devices, gateways, confused.get(path, []), needs))
    urgency = ["unvisited", "one_visit", "few_messages", "confused", "few_gateways", None]
    return sorted(places, key=lambda place: (urgency.index([*place.needs, None][0]), place.visits))


def _visits(table: pl.DataFrame, stored: list[Visit]) -> list[tuple[Visit, int]]:
    table = (
        table.drop_nulls(["device", "time", "place"]).select("device", "time", "place").sort("device", "time")
    )
    times = table["time"].dt.epoch("us").to_numpy()
    runs = table.with_row_index().group_by("device").agg(pl.col("index").first(), pl.len())
    rows_of = {device: (first, first + count) for device, first, count in runs.iter_rows()}
    loose = np.ones(len(table), bool)
    visits = []
    for visit in stored:
        first, last = rows_of.get(visit.device, (0, 0))
        start, end = first + times[first:last].searchsorted(
            [to_micros(visit.start), to_micros(visit.end) + 1]
        )
        if not visit.undone:
            loose[start:end] = False
        visits.append((visit, 0 if visit.undone else int(end - start)))
    # Stays are numbered first, so that none reaches across a stored visit.
    table = table.with_columns(stay=number_stays(table), loose=loose).with_columns(
        run=pl.struct("stay", "loose").rle_id()
    )
    stays = table.filter("loose").group_by("run", "device", "place")
    for _, device, place, began, ended, count in stays.agg(
        pl.min("time"), pl.max("time").alias("end"), pl.len()
    ).iter_rows():
        visits.append((Visit.new(device, place, began, ended), count))
    return sorted(visits, key=lambda entry: (entry[0].first, entry[0].device), reverse=True)
