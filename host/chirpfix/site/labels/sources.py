"""Which devices teach the model: sensors at known positions, and devices that are left out of training."""

from datetime import datetime
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.core.times import DAY_S, from_micros, micros, to_micros
from chirpfix.site.database import put_rows, read_frame
from chirpfix.site.folder import Site
from chirpfix.site.messages.queries import AT_A_PLACE, LABELLED, read_messages
from chirpfix.site.messages.retention import PRUNED_TRAIL
from chirpfix.site.registers.places import present_places
from chirpfix.site.registers.plans import checked_coordinates
from chirpfix.site.schema import (
    COORDINATES,
    NO_TIME,
    devices,
    labels,
    messages,
    sensors,
    training_choices,
)

# More messages from one position teach nothing new, and would outnumber the rest of the survey.
MAX_MESSAGES_PER_SENSOR = 200
# A city's register shares this many messages among its devices, but each has a few.
_MAX_SENSOR_MESSAGES, _MIN_MESSAGES_PER_SENSOR = 100_000, 6
_ALWAYS = 0


class LabelSource(NamedTuple):
    """`training` is "yes", "no", or "places only" for a removed device. The rest is set for a sensor."""

    device: str
    training: str
    place: str | None
    latitude: float | None
    longitude: float | None
    since: datetime | None


def set_included(site: Site, names: list[str], included: bool) -> None:
    """Leave devices out of training, or put them back in. Their messages and labels stay."""
    rows = [(number, included) for number in {site.devices.get(name).number for name in names}]
    with site.database.writing("labels") as connection:
        put_rows(connection, training_choices, rows)


def set_sensor(
    site: Site,
    name: str,
    *,
    place: str | None = None,
    degrees: tuple[float, float] | None = None,
    since: datetime | None = None,
) -> None:
    """Label a fixed device's messages with a place, or with latitude and longitude, from `since` on.

    Without `since` that is all of its messages. A sensor that had another position needs `since`, because
    only the user knows whether it was moved or the position was wrong.
    """
    device = site.devices.get(name)
    found = site.places.find(place) if place else None
    if place and not found:
        raise ChirpfixError(f"the site has no place {place!r}; add it on the page first")
    position = found.number if found else None, *(degrees or (None, None))
    with site.database.writing("labels") as connection:
        checked_coordinates(connection, f"sensor {device.name}", *position[1:])
        old = connection.execute(sensors.select().filter_by(device=device.number)).first()
        if old and since is None and (old.place, old.latitude, old.longitude) != position:
            raise ChirpfixError(
                f"{device.name} has another position already. If it was moved, say when with --since. "
                "If that position was wrong, --remove it first."
            )
        start = to_micros(since) if since else old.since if old else _ALWAYS
        put_rows(connection, sensors, [(device.number, start, *position, None)])


def remove_sensor(site: Site, name: str) -> None:
    device = site.devices.get(name)
    with site.database.writing("labels") as connection:
        if not connection.execute(sensors.delete().filter_by(device=device.number)).rowcount:
            raise ChirpfixError(f"{device.name} is not a sensor at a known position")


def label_sources(site: Site) -> list[LabelSource]:
    """The sensors, the removed devices, and the devices that the user has left out or put back in."""
    query = sa.select(
        *devices.c["name", "removed"],
        training_choices.c.included,
        present_places.c.path,
        *sensors.c["latitude", "longitude", "since"],
    ).select_from(devices.outerjoin(training_choices).outerjoin(sensors).outerjoin(present_places))
    special = devices.c.removed | training_choices.c.included.is_not(None) | sensors.c.since.is_not(None)
    sources = []
    for row in site.database.rows(query.where(special).order_by(devices.c.name)):
        # A tracker is often removed for its bad fixes, but the visits of a retired beacon are still good.
        by_default = "places only" if row.removed else "yes"
        training = by_default if row.included is None else "yes" if row.included else "no"
        since = from_micros(row.since) if row.since else None
        sources.append(LabelSource(row.name, training, row.path, row.latitude, row.longitude, since))
    return sources


def is_left_out(site: Site, table: pl.DataFrame) -> pl.Series:
    """For each row of a table of the site's messages, whether its device keeps it out of training."""
    sources = label_sources(site)

    def sent_by(training: str) -> pl.Expr:
        return pl.col("device").is_in([source.device for source in sources if source.training == training])

    left_out = sent_by("no") | (sent_by("places only") & pl.col("place").is_null())
    return table.select(left_out.fill_null(False)).to_series()


def training_messages(
    site: Site, window_days: float | None = None, *, overrule_labels: bool = False
) -> Messages:
    """The labelled messages and a sample of each sensor's, with the sensor's position as their label.

    `window_days` keeps only that much of the sensors' messages and of those labelled with coordinates alone,
    counted back from the message that was stored last. Surveyed places are always kept. A message's own label
    comes before its sensor's position, unless `overrule_labels`.
    """
    start = site.timeline.time_of_last_stored() - micros(window_days * DAY_S) if window_days else NO_TIME
    with site.database.reading() as connection:
        pruned = sa.exists().where(labels.c.message == messages.c.id, labels.c.origin == PRUNED_TRAIL)
        recent = (messages.c.time >= start) | ((messages.c.time == NO_TIME) & ~pruned)
        wanted = LABELLED & (recent | AT_A_PLACE) if window_days else LABELLED
        positions = _sensor_positions(connection)
        if positions.is_empty():
            return read_messages(connection, wanted)
        ids = sa.union_all(sa.select(messages.c.id).where(wanted), _sensor_sample(start, len(positions)))
        found = read_messages(connection, messages.c.id.in_(ids))
    return _at_sensors(found, positions, overrule_labels)


def recent_messages(site: Site, count: int) -> Messages:
    """As `Site.latest_messages`, with each sensor's position as their label."""
    with site.database.reading() as connection:
        positions = _sensor_positions(connection)
    return _at_sensors(site.latest_messages(count), positions)


def _at_sensors(found: Messages, positions: pl.DataFrame, overrule_labels: bool = False) -> Messages:
    columns = ("place", *COORDINATES)
    unlabelled = pl.all_horizontal(pl.col(columns).is_null())
    # A registered device that has labels of its own, such as a GPS tracker, does not stay put.
    is_free = unlabelled & (pl.col("register").is_null() | unlabelled.all().over("device"))
    at_sensor = (is_free | overrule_labels) & (pl.col("time").dt.epoch() >= pl.col("since"))
    table = found.table.join(positions, "device", "left", suffix="_of_sensor", maintain_order="left")
    filled = table.select(
        pl.when(at_sensor).then(f"{name}_of_sensor").otherwise(name).alias(name) for name in columns
    )
    return found.with_columns(**filled.to_dict())


def _sensor_positions(connection: sa.Connection) -> pl.DataFrame:
    degrees = (
        sa.func.coalesce(sensors.c[name], present_places.c[name]) for name in ("latitude", "longitude")
    )
    query = sa.select(
        devices.c.name,
        present_places.c.path,
        *degrees,
        *present_places.c["x", "y"],
        *sensors.c["since", "register"],
    )
    types = {
        "device": pl.String,
        "place": pl.String,
        **dict.fromkeys(COORDINATES, pl.Float64),
        "since": pl.Int64,
        "register": pl.String,
    }
    return read_frame(connection, query.select_from(sensors.join(devices).outerjoin(present_places)), types)


def _sensor_sample(start: int, count: int) -> sa.Select[int]:
    """The ids of each sensor's messages since `start`, thinned out evenly."""
    sent = messages.alias()
    ranked = (
        sa.select(
            sent.c.id,
            sa.func.row_number().over(partition_by=sent.c.device, order_by=sent.c.time).label("rank"),
            sa.func.count().over(partition_by=sent.c.device).label("total"),
        )
        .where(sent.c.device == sensors.c.device, sent.c.time >= sensors.c.since, sent.c.time >= start)
        .subquery()
    )
    each = min(max(_MAX_SENSOR_MESSAGES // count, _MIN_MESSAGES_PER_SENSOR), MAX_MESSAGES_PER_SENSOR)
    spread = ranked.c.rank * each % ranked.c.total < each
    return sa.select(ranked.c.id).where(spread)
