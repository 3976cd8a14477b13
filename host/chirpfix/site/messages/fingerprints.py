"""The fingerprints that listening beacons have logged. They never mix with what gateways heard."""

import itertools
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.core.payloads import decode_record
from chirpfix.core.times import from_micros, to_micros
from chirpfix.site.database import insert_rows, next_number, read_frame
from chirpfix.site.folder import Site
from chirpfix.site.messages.receptions import digest, pack, unpack_many
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.places import present_places
from chirpfix.site.registers.roles import anchor_numbers
from chirpfix.site.schema import COORDINATES, devices, fingerprints
from chirpfix_core.fingerprint import CHANNEL_KHZ
from chirpfix_core.records import RECORD_BYTES

_VISIT = fingerprints.c.visit


class Stored(NamedTuple):
    added: int
    repeated: int
    damaged: int


class LoggedVisit(NamedTuple):
    number: int
    device: str
    place: str | None  # None while it is left out
    fingerprints: int
    pulled: datetime


def store_log(site: Site, device: Device, log: bytes) -> Stored:
    """Store all of a beacon's log, or raise and store none. What the site has already is not stored again."""
    records = [log[start : start + RECORD_BYTES] for start in range(0, len(log), RECORD_BYTES)]
    try:
        intact = {digest(record): found for record in records if (found := decode_record(record))}
    except ValueError:
        raise ChirpfixError(f"The log of {device.name} was written by a newer chirpfix.") from None
    known_places, known_anchors = site.place_numbers().values(), anchor_numbers(site, former=True).values()
    for what, unknown in (
        ("place", {place for _, place, _ in intact.values()}.difference(known_places)),
        (
            "anchor",
            {n for _, _, seen in intact.values() for n, _, _ in seen.readings}.difference(known_anchors),
        ),
    ):
        if unknown:
            raise ChirpfixError(
                f"The log of {device.name} names {what} {min(unknown)}, which this site lacks. If the site "
                f"was restored from an older backup, add its {what}s again in their old order."
            )
    with site.database.writing("registry") as connection:
        have = set(connection.scalars(sa.select(fingerprints.c.digest).filter_by(device=device.number)))
        new = [(key, *found) for key, found in intact.items() if key not in have]
        ids = itertools.count(next_number(connection, fingerprints.c.id))
        runs = enumerate(itertools.groupby(new, lambda row: row[1:3]), next_number(connection, _VISIT))
        now = to_micros(datetime.now(UTC))
        rows = [
            (next(ids), device.number, key, visit, place, now, seen.sf, seen.channel, pack(seen.readings))
            for visit, (_, run) in runs
            for key, _, place, seen in run
        ]
        insert_rows(connection, list(fingerprints.c), rows)
    damaged = sum(digest(record) not in intact for record in records)
    return Stored(len(new), len(records) - damaged - len(new), damaged)


def has_fingerprints(site: Site) -> bool:
    return bool(site.database.rows(sa.select(_VISIT).where(fingerprints.c.place.is_not(None)).limit(1)))


def read_fingerprints(site: Site) -> Messages:
    """The labelled fingerprints in the order of their logs, without the readings of former anchors.

    They have no times, since a beacon has no calendar.
    """
    types = {"message": pl.Int64, "device": pl.String, "sf": pl.Int64, "channel": pl.Int64}
    types |= {"receptions": pl.Binary, "place": pl.String, **dict.fromkeys(COORDINATES, pl.Float64)}
    query = sa.select(
        fingerprints.c.id,
        devices.c.name,
        *fingerprints.c["sf", "channel", "receptions"],
        *present_places.c["path", *COORDINATES],
    ).select_from(fingerprints.join(devices).join(present_places))
    with site.database.reading() as connection:
        table = read_frame(connection, query.order_by(fingerprints.c.id), types)
    owner, heard = unpack_many(table["receptions"])
    names = {number: name for name, number in anchor_numbers(site).items()}
    kept = np.isin(heard["gateway"], list(names))
    numbers, anchor = np.unique(heard["gateway"][kept], return_inverse=True)
    return Messages.assemble(
        table.with_columns(frequency_mhz=pl.col("channel") * CHANNEL_KHZ / 1000),
        [names[number] for number in numbers.tolist()],
        owner[kept],
        anchor,
        heard["rssi"][kept],
        heard["snr"][kept],
    )


def logged_visits(site: Site) -> list[LoggedVisit]:
    about = (_VISIT, devices.c.name, present_places.c.path)
    query = sa.select(*about, sa.func.count(), sa.func.min(fingerprints.c.pulled))
    query = (
        query.select_from(fingerprints.join(devices).outerjoin(present_places))
        .group_by(*about)
        .order_by(_VISIT)
    )
    return [LoggedVisit._make((*row[:4], from_micros(row[4]))) for row in site.database.rows(query)]


def relabel(site: Site, visit: int, path: str | None) -> None:
    """Give a logged visit another place, or with None leave it out of training."""
    numbers = {known.casefold(): number for known, number in site.place_numbers().items()}
    if path is not None and path.casefold() not in numbers:
        raise ChirpfixError(f"The site has no place {path!r}.")
    if visit not in {known.number for known in logged_visits(site)}:
        raise ChirpfixError(f"There is no visit {visit}; `chirpfix beacon visits` lists them.")
    with site.database.writing() as connection:
        place = None if path is None else numbers[path.casefold()]
        connection.execute(fingerprints.update().filter_by(visit=visit).values(place=place))
