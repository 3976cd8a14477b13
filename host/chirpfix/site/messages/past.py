"""Stored messages as they were received, in batches, for locating them again. Times are microseconds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from chirpfix.core.scans import Scan
from chirpfix.site.database import Database, chunks
from chirpfix.site.labels.store import FROM_TRACK, IS_FIX
from chirpfix.site.messages.live import Label, Signal, StoredPosition, comes_after
from chirpfix.site.messages.receptions import Arrival, unpack, unpack_arrivals, unpack_down, unpack_scan
from chirpfix.site.schema import NO_TIME, devices, labels, messages

# By a message's id and time. The id alone will not do, since SQLite gives those of erased messages out again.
NewPositions = dict[tuple[int, int], StoredPosition]


class PastMessage(NamedTuple):
    id: int
    time: int
    f_cnt: int | None
    signals: list[Signal]
    sf: int | None
    frequency_mhz: float | None
    down: tuple[int, ...]
    arrivals: Sequence[Arrival]
    scan: Scan
    imported: bool
    position: StoredPosition | None  # None for an imported message that has not been located yet
    fix: Label | None  # the GPS fix that an imported message came with. A live one has it as its position.


_RECEIVED = messages.c[
    "id", "time", "f_cnt", "receptions", "sf", "frequency_mhz", "down", "arrivals", "scan", "imported"
]
_ITS_FIX = (
    (labels.c.message == messages.c.id) & messages.c.imported & IS_FIX & (labels.c.origin != FROM_TRACK)
)
_MESSAGES = sa.select(
    *_RECEIVED, *messages.c[*StoredPosition._fields], *labels.c["latitude", "longitude"]
).outerjoin_from(messages, labels, _ITS_FIX)
_HAS_FIX = sa.exists().where(_ITS_FIX)
_HAS_TIME = messages.c.time > NO_TIME


class PastMessages:
    def __init__(self, database: Database) -> None:
        self._database = database

    def recent(self, count: int) -> list[PastMessage]:
        """The last `count` stored messages of all devices, in the order of storing."""
        return self._read(_MESSAGES.order_by(messages.c.id.desc()).limit(count))[::-1]

    def latest(self, device: int, until: int, count: int) -> list[PastMessage]:
        """A device's last `count` messages up to the time `until`, oldest first."""
        query = _MESSAGES.where(messages.c.device == device, _HAS_TIME, messages.c.time <= until)
        return self._read(query.order_by(messages.c.time.desc(), messages.c.id.desc()).limit(count))[::-1]

    def following(self, device: int, after: tuple[int, int], until: int, count: int) -> list[PastMessage]:
        """A device's next `count` messages, in order of time and id, `after` such a pair.

        Live ones that are dated later than `until` are left out.
        """
        is_believed = (messages.c.time <= until) | messages.c.imported
        query = _MESSAGES.where(messages.c.device == device, comes_after(*after), is_believed)
        return self._read(query.order_by(messages.c.time, messages.c.id).limit(count))

    def unlocated(self, *, only_fixes: bool = False) -> dict[int, int]:
        """The time of the first imported message without a position, for each device in use that has one.

        With `only_fixes`, the messages without a GPS fix do not count.
        """
        query = sa.select(messages.c.device, sa.func.min(messages.c.time).label("first")).group_by(
            messages.c.device
        )
        if only_fixes:
            query = query.where(_HAS_FIX)
        is_in_use = sa.exists().where(devices.c.number == messages.c.device, ~devices.c.removed)
        rows = self._database.rows(query.where(messages.c.status.is_(None), _HAS_TIME).having(is_in_use))
        return {row.device: row.first for row in rows}

    def last_located(self, device: int) -> int:
        """The time of the device's latest message that has a position, or 0."""
        query = sa.select(messages.c.time).where(messages.c.device == device, messages.c.status.is_not(None))
        rows = self._database.rows(query.order_by(messages.c.time.desc()).limit(1))
        return int(rows[0].time) if rows else 0

    def set_positions(self, positions: NewPositions) -> None:
        """Replace the positions of these messages, if they still exist. Their receptions stay as they are."""
        if positions:
            rows = [
                {"message": number, "sent": time, **new._asdict()}
                for (number, time), new in positions.items()
            ]
            same = messages.c.id == sa.bindparam("message"), messages.c.time == sa.bindparam("sent")
            with self._database.writing() as connection:
                connection.execute(messages.update().where(*same), rows)

    def follow_labels(self, ids: Sequence[int]) -> None:
        """These messages' labels have changed. Imported ones that had or have a fix are located anew."""
        affected = (
            messages.c.imported,
            messages.c.status.is_not(None),
            (messages.c.source == "gps") | _HAS_FIX,
        )
        for some in chunks(ids):
            update = messages.update().where(messages.c.id.in_(some), *affected)
            with self._database.writing("registry") as connection:  # the edit tells a running service to look
                connection.execute(update.values(dict.fromkeys(StoredPosition._fields)))

    def _read(self, query: sa.Select[*tuple[Any, ...]]) -> list[PastMessage]:
        found = []
        for row in self._database.rows(query):
            number, time, f_cnt, packed, sf, frequency_mhz, down, arrivals, scan, imported, *fields = row
            *fields, latitude, longitude = fields
            fix = None if latitude is None else Label(None, latitude, longitude)
            position = StoredPosition._make(fields) if fields[0] else None
            received = unpack(packed), sf, frequency_mhz, unpack_down(down), unpack_arrivals(arrivals)
            found.append(
                PastMessage(number, time, f_cnt, *received, unpack_scan(scan), bool(imported), position, fix)
            )
        return found
