"""What the live service stores and reads back: messages together with the position found for each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from chirpfix.core.ghosts import MAX_SECONDS_APART
from chirpfix.core.messages import Messages, Position
from chirpfix.core.scans import Scan
from chirpfix.core.times import MAX_CLOCK_SKEW_S, micros
from chirpfix.core.uplink import Reception
from chirpfix.site.database import Database, insert_rows, last_message_id, next_number
from chirpfix.site.labels.store import put_labels
from chirpfix.site.messages.queries import read_messages
from chirpfix.site.messages.receptions import (
    Arrival,
    digest,
    pack,
    pack_arrivals,
    pack_down,
    pack_scan,
    unpack,
)
from chirpfix.site.registers.devices import number_devices
from chirpfix.site.registers.gateways import number_gateways
from chirpfix.site.schema import NO_TIME, devices, labels, messages, places

Signal = tuple[int, float, float | None]  # a gateway's number, RSSI and SNR


class StoredPosition(NamedTuple):
    """A `Position` that holds its place's number, so that it survives a rename."""

    status: str
    place: int | None = None
    confidence: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    x: float | None = None
    y: float | None = None
    radius_m: float | None = None
    source: str | None = None

    @classmethod
    def of(cls, position: Position, place_numbers: Mapping[str, int]) -> "StoredPosition":
        status, path, *rest = position
        return cls._make((status, place_numbers[path] if path else None, *rest))


_IDENTITY = messages.c["device", "time", "digest"]
_POSITION = messages.c[*StoredPosition._fields]
_COLUMNS = [
    *_IDENTITY,
    *messages.c["f_cnt", "sf", "frequency_mhz", "receptions", "down", "arrivals", "scan", "imported"],
    *_POSITION,
]
_UNLOCATED = (True, *[None] * len(StoredPosition._fields))
MAX_CLOCK_SKEW_MICROS = MAX_CLOCK_SKEW_S * 1_000_000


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
    unregistered: Sequence[Reception]
    down: tuple[int, ...]
    position: StoredPosition
    label: Label | None
    replaces_ghosts: bool = False
    arrivals: Sequence[Arrival] = ()
    scan: Scan = ()
    is_past: bool = False  # it is stored as an import is, so that the device's history is found anew from it


class LocatedMessage(NamedTuple):
    id: int
    device: int
    time: int
    f_cnt: int | None
    imported: bool
    position: StoredPosition


class LocatedMessages:
    def __init__(self, database: Database) -> None:
        self._database = database

    def store(self, records: Sequence[Record]) -> tuple[int, Counter[str]]:
        """Store records in one transaction. Returns how many were new, and what was left out, by kind."""
        drops: Counter[str] = Counter()
        new_devices = dict.fromkeys(record.device for record in records if isinstance(record.device, tuple))
        new_gateways = dict.fromkeys(name for record in records for name, *_ in record.unregistered)
        is_edit = new_devices or new_gateways or any(record.is_past for record in records)
        with self._database.writing("registry" if is_edit else None) as connection:
            device_numbers = number_devices(connection, new_devices, live=True) if new_devices else {}
            gateway_numbers = number_gateways(connection, new_gateways) if new_gateways else {}
            rows, labelled, originals = [], {}, []
            for record in records:
                device, time, f_cnt, sf, frequency, packed, unregistered, down, position, label = record[:10]
                arrivals = record.arrivals
                if unregistered:
                    packed = _with_new_gateways(packed, unregistered, gateway_numbers, drops)
                    arrivals = _with_new_arrivals(arrivals, unregistered, gateway_numbers)
                stamps, scan = pack_arrivals(arrivals), pack_scan(record.scan)
                identity = (
                    device_numbers[device] if isinstance(device, tuple) else device,
                    time,
                    digest(packed or stamps or scan or b""),
                )
                received = f_cnt, sf, frequency, packed, pack_down(down), stamps, scan
                rows.append((*identity, *received, *(_UNLOCATED if record.is_past else (None, *position))))
                if label:
                    labelled[identity] = label
                if record.replaces_ghosts:
                    originals.append((identity[0], record))
            newest = last_message_id(connection) if labelled else 0
            stored = insert_rows(connection, _COLUMNS, rows)
            drops["repeated_uplink"] += len(rows) - stored
            if labelled:
                _label(connection, labelled, newest, drops)
            for number, original in originals:
                _delete_ghosts(connection, number, original)
        return stored, +drops

    def last_messages(self, now: int) -> list[tuple[LocatedMessage, int | None]]:
        """Each device's last message, and the latest time at which the device is known to have been heard.

        The two times differ for a message that is dated after `now`. One of the clocks is wrong then, so
        only the order of storing tells which message was last, and only an earlier message tells its age.
        """
        own = messages.alias()
        of_device = sa.select(own.c.id).where(own.c.device == devices.c.number, own.c.time > NO_TIME)
        cutoff = now + MAX_CLOCK_SKEW_MICROS

        def one_each(query: sa.Select[Any]) -> list[LocatedMessage]:
            ids = sa.select(query.limit(1).scalar_subquery()).select_from(devices).where(~devices.c.removed)
            return _located(self._database, _LOCATED.where(messages.c.id.in_(ids)))

        past = one_each(of_device.where(own.c.time <= cutoff).order_by(own.c.time.desc()))
        last: dict[int, tuple[LocatedMessage, int | None]] = {
            message.device: (message, min(message.time, now)) for message in past
        }
        # The addition keeps PostgreSQL from walking through all messages by id for each device.
        for message in one_each(of_device.where(own.c.time > cutoff).order_by((own.c.id + 0).desc())):
            earlier, heard = last.get(message.device, (None, None))
            if earlier is None or earlier.id < message.id:
                last[message.device] = message, heard
        return list(last.values())

    def history(
        self, device: int, after: int | None, before: int | None, limit: int | None
    ) -> list[LocatedMessage]:
        """A device's latest `limit` messages strictly between two times, oldest first."""
        return _located(
            self._database, _between(device, after, before).order_by(messages.c.time.desc()).limit(limit)
        )[::-1]

    def history_after(
        self,
        device: int,
        after: int | None,
        before: int | None,
        last: LocatedMessage | None,
        limit: int,
    ) -> list[LocatedMessage]:
        """The first `limit` of a device's messages strictly between two times, or those after `last`."""
        query = _between(device, after, before)
        if last:
            query = _between(device, None, before).where(comes_after(last.time, last.id))
        return _located(self._database, query.order_by(messages.c.time, messages.c.id).limit(limit))

    def messages_between(self, device: int, first: int, last: int) -> Messages:
        """A device's messages from `first` to `last`, as a model takes them."""
        with self._database.reading() as connection:
            sent = messages.c.device == device, messages.c.time.between(first, last)
            return read_messages(connection, *sent)


def _delete_ghosts(connection: sa.Connection, device: int, original: Record) -> None:
    apart = micros(MAX_SECONDS_APART)
    ghosts = sa.select(messages.c.id).where(
        messages.c.device == device,
        messages.c.time.between(original.time - apart, original.time + apart),
        messages.c.f_cnt == original.f_cnt,
        messages.c.frequency_mhz != original.frequency_mhz,
    )
    connection.execute(labels.delete().where(labels.c.message.in_(ghosts)))
    connection.execute(messages.delete().where(messages.c.id.in_(ghosts)))


def _with_new_gateways(
    packed: bytes,
    unregistered: Sequence[Reception],
    numbers: dict[str, int],
    drops: Counter[str],
) -> bytes:
    numbered = [
        (numbers[name], rssi, snr) for name, rssi, snr, *_ in unregistered if name in numbers and rssi
    ]
    drops["too_many_gateways"] += sum(reception.gateway not in numbers for reception in unregistered)
    weakest_first = sorted(unpack(packed) + numbered, key=lambda reading: reading[1])
    return pack({reading[0]: reading for reading in weakest_first}.values())


def _with_new_arrivals(
    arrivals: Sequence[Arrival], unregistered: Sequence[Reception], numbers: dict[str, int]
) -> list[Arrival]:
    new = {numbers[name]: ns for name, *_, ns in unregistered if name in numbers and ns is not None}
    return list((new | dict(arrivals)).items())


def _label(
    connection: sa.Connection, labelled: dict[tuple[int, int, int], Label], after: int, drops: Counter[str]
) -> None:
    """Label the messages stored after id `after`. A repeated copy must not undo an edited label."""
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


# An imported message has no status until it has been located.
_STATUS = sa.func.coalesce(messages.c.status, "no_model")
_IS_IMPORTED = messages.c.imported.is_not(None)
_LOCATED = sa.select(
    *messages.c["id", "device", "time", "f_cnt"], _IS_IMPORTED, _STATUS, *list(_POSITION)[1:]
)


def _located(database: Database, query: sa.Select[*tuple[Any, ...]]) -> list[LocatedMessage]:
    return [LocatedMessage._make((*row[:5], StoredPosition._make(row[5:]))) for row in database.rows(query)]


def comes_after(time: int, message: int) -> sa.ColumnElement[bool]:
    """The condition that a message comes after this one, in order of time and then of storing."""
    return (messages.c.time >= time) & ((messages.c.time > time) | (messages.c.id > message))


def _between(device: int, after: int | None, before: int | None) -> sa.Select[*tuple[Any, ...]]:
    query = _LOCATED.where(
        messages.c.device == device, messages.c.time > (NO_TIME if after is None else after)
    )
    return query if before is None else query.where(messages.c.time < before)


def stored_after(database: Database, message: int | sa.ScalarSelect[int], limit: int) -> list[LocatedMessage]:
    """The first `limit` live messages with an id above that of `message`."""
    return _located(
        database, _LOCATED.where(messages.c.id > message, ~_IS_IMPORTED).order_by(messages.c.id).limit(limit)
    )
