"""What the live service stores and reads back: messages together with the position found for each."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from chirpfix.core.messages import Position
from chirpfix.site.database import Database, insert_rows, last_message_id, next_number
from chirpfix.site.devices import number_devices
from chirpfix.site.gateways import number_gateways
from chirpfix.site.labels import put_labels
from chirpfix.site.receptions import digest, pack, pack_down, unpack, unpack_down
from chirpfix.site.schema import devices, messages, places

_IDENTITY = messages.c["device", "time", "digest"]
_COLUMNS = messages.c[
    *_IDENTITY.keys(), "f_cnt", "sf", "frequency_mhz", "receptions", "down", *Position._fields
]


class Label(NamedTuple):
    place: int | None = None
    latitude: float | None = None
    longitude: float | None = None


class Record(NamedTuple):
    """One live message. A device or gateway that had no number yet is given as the network reported it."""

    device: int | tuple[str, str | None]
    time: int
    f_cnt: int | None
    sf: int | None
    frequency_mhz: float | None
    receptions: bytes
    unregistered: Sequence[tuple[str, float, float | None]]
    down: tuple[int, ...]
    position: Position
    label: Label | None


class Sighting(NamedTuple):
    device: int
    time: int
    f_cnt: int | None
    position: Position


class Hearing(NamedTuple):
    readings: list[tuple[int, float, float | None]]
    sf: int | None
    down: tuple[int, ...]


def store(database: Database, records: Sequence[Record]) -> tuple[int, Counter[str]]:
    """Store records in one transaction. Returns how many were new, and what was left out, by kind."""
    drops: Counter[str] = Counter()
    new_devices = dict.fromkeys(record.device for record in records if isinstance(record.device, tuple))
    new_gateways = dict.fromkeys(name for record in records for name, *_ in record.unregistered)
    with database.writing("registry" if new_devices or new_gateways else None) as connection:
        device_numbers = number_devices(connection, new_devices) if new_devices else {}
        gateway_numbers = number_gateways(connection, new_gateways) if new_gateways else {}
        place_numbers = {row.path: row.number for row in connection.execute(places.select())}
        rows, labelled = [], {}
        for device, time, f_cnt, sf, frequency, packed, unregistered, down, position, label in records:
            if unregistered:
                packed = _with_new_gateways(packed, unregistered, gateway_numbers, drops)
            identity = device_numbers[device] if isinstance(device, tuple) else device, time, digest(packed)
            found = position.status, place_numbers.get(position.place), *position[2:]
            rows.append((*identity, f_cnt, sf, frequency, packed, pack_down(down), *found))
            if label:
                labelled[identity] = label
        newest = last_message_id(connection) if labelled else 0
        stored = insert_rows(connection, list(_COLUMNS), rows)
        drops["repeated_uplink"] += len(rows) - stored
        if labelled:
            _label(connection, labelled, newest, drops)
    return stored, +drops


def _with_new_gateways(
    packed: bytes,
    unregistered: Sequence[tuple[str, float, float | None]],
    numbers: dict[str, int],
    drops: Counter[str],
) -> bytes:
    numbered = [(numbers[name], rssi, snr) for name, rssi, snr, *_ in unregistered if name in numbers]
    drops["too_many_gateways"] += len(unregistered) - len(numbered)
    weakest_first = sorted(unpack(packed) + numbered, key=lambda reading: reading[1])
    return pack({reading[0]: reading for reading in weakest_first}.values())


def _label(
    connection: sa.Connection, labelled: dict[tuple[int, int, int], Label], after: int, drops: Counter[str]
) -> None:
    """Label the messages stored after id `after`. A repeated copy must not undo a mended label."""
    last_place = next_number(connection, places.c.number) - 1
    rows = []
    for message, *identity in connection.execute(
        sa.select(messages.c.id, *_IDENTITY).where(messages.c.id > after)
    ):
        if label := labelled.get(tuple(identity)):
            if label.place is None or 0 < label.place <= last_place:
                rows.append((message, *label, None, None, "gps" if label.place is None else "beacon"))
            else:
                drops["unknown_place"] += 1
    put_labels(connection, rows)


def _sightings(database: Database, query: sa.Select[*tuple[Any, ...]]) -> list[Sighting]:
    return [Sighting(row.device, row.time, row.f_cnt, Position(*row[3:])) for row in database.rows(query)]


_SIGHTINGS = sa.select(
    *messages.c["device", "time", "f_cnt", "status"], places.c.path, *messages.c[*Position._fields[2:]]
).outerjoin(places, places.c.number == messages.c.place)


def last_sightings(database: Database) -> list[Sighting]:
    """Each device's latest live message."""
    own = messages.alias()
    latest = sa.select(own.c.id).where(own.c.device == devices.c.number, own.c.status.is_not(None))
    ids = sa.select(latest.order_by(own.c.time.desc()).limit(1).scalar_subquery()).select_from(devices)
    return _sightings(database, _SIGHTINGS.where(messages.c.id.in_(ids)))


def history(
    database: Database, device: int, after: int | None, before: int | None, limit: int
) -> list[Sighting]:
    """A device's latest `limit` live messages strictly between two times, oldest first."""
    query = _SIGHTINGS.where(messages.c.device == device, messages.c.status.is_not(None))
    if after is not None:
        query = query.where(messages.c.time > after)
    if before is not None:
        query = query.where(messages.c.time < before)
    return _sightings(database, query.order_by(messages.c.time.desc()).limit(limit))[::-1]


def signals(
    database: Database, device: int, first: int, last: int, limit: int
) -> list[tuple[int, dict[str, float]]]:
    """The time of each message, with its RSSI by gateway number. Of more, `limit` evenly spread."""
    query = sa.select(*messages.c["time", "receptions"]).where(
        messages.c.device == device, messages.c.time.between(first, last)
    )
    rows = database.rows(query.order_by(messages.c.time))
    return [
        (time, {str(gateway): rssi for gateway, rssi, _ in unpack(packed)})
        for time, packed in rows[:: len(rows) // limit + 1]
    ]


def recent_hearings(database: Database, limit: int) -> list[Hearing]:
    """How the last `limit` stored messages were heard, oldest first."""
    query = sa.select(*messages.c["receptions", "sf", "down"]).order_by(messages.c.id.desc()).limit(limit)
    return [
        Hearing(unpack(packed), sf, unpack_down(down)) for packed, sf, down in reversed(database.rows(query))
    ]
