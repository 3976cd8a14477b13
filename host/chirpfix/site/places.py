"""The register of places: paths such as A/A507/3, numbered so that a payload can name one in two bytes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, count_edit, insert_rows
from chirpfix.site.names import checked_name
from chirpfix.site.plans import checked_spot
from chirpfix.site.schema import former_paths, labels, places, visits
from chirpfix_core.payloads import MAX_PLACE_NUMBER


@dataclass(frozen=True)
class Place:
    number: int
    path: str
    latitude: float | None
    longitude: float | None
    x: float | None
    y: float | None
    plan: int | None
    removed: bool


class Places:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, *, removed: bool = False) -> list[Place]:
        rows = self._database.rows(places.select().order_by(places.c.number))
        return [Place(*row) for row in rows if removed or not row.removed]

    def find(self, path: str) -> Place | None:
        key = tidy_path(path).casefold()
        return next((place for place in self.all() if place.path.casefold() == key), None)

    def former_paths(self) -> set[tuple[str, int]]:
        """Each case-folded path that a place had before a rename, with the place's number."""
        return {(row.key, row.place) for row in self._database.rows(former_paths.select())}

    def is_named(self, number: int) -> bool:
        """By any label or visit, even one that is undone or overruled."""
        with self._database.reading() as connection:
            return _is_named(connection, number)

    def add(
        self,
        path: str,
        *,
        latitude: float | None = None,
        longitude: float | None = None,
        x: float | None = None,
        y: float | None = None,
        plan: int | None = None,
    ) -> Place:
        """Number a place, or move one that has a number to the coordinates given."""
        with self._database.writing("registry") as connection:
            spot = checked_spot(connection, f"place {path}", latitude, longitude, x, y, plan)
            number = number_places(connection, [path])[path]
            if spot:
                _change(connection, number, spot)
            return Place(*connection.execute(places.select().filter_by(number=number)).one())

    def rename(self, number: int, path: str) -> None:
        path = tidy_path(path)
        with self._database.writing("registry") as connection:
            for other in connection.execute(places.select().where(places.c.number != number)).all():
                if other.path.casefold() == path.casefold():
                    if not other.removed:
                        raise ChirpfixError(f"there is a place {other.path} already")
                    _rename(connection, other.number, f"{path} (former {other.number})")
            _rename(connection, number, path)

    def remove(self, number: int) -> None:
        """Hide a place. It keeps its number, and comes back when it is named again."""
        with self._database.writing("registry") as connection:
            connection.execute(places.update().filter_by(number=number).values(removed=True))


def tidy_path(spelling: str) -> str:
    names = (" ".join(filter(None, name.strip().split(" "))) for name in spelling.split("/"))
    return checked_name("/".join(filter(None, names)), "place")


def number_places(connection: sa.Connection, paths: Iterable[str]) -> dict[str, int]:
    """The numbers of `paths`, registering new ones. Letter case does not count."""
    rows = connection.execute(sa.select(*places.c["path", "number", "removed"])).all()
    known = {row.path.casefold(): row.number for row in rows}
    numbers, new = {}, []
    for spelling in paths:
        path = tidy_path(spelling)
        if path.casefold() not in known:
            known[path.casefold()] = len(known) + 1
            new.append({"number": len(known), "path": path, "removed": False})
        numbers[spelling] = known[path.casefold()]
    if len(known) > MAX_PLACE_NUMBER:
        raise ChirpfixError(f"a site can number at most {MAX_PLACE_NUMBER} places")
    if new:
        connection.execute(places.insert(), new)
    if back := {row.number for row in rows if row.removed} & set(numbers.values()):
        connection.execute(places.update().where(places.c.number.in_(back)).values(removed=False))
    return numbers


def _get(connection: sa.Connection, number: int) -> Place:
    if row := connection.execute(places.select().filter_by(number=number)).first():
        return Place(*row)
    raise ChirpfixError(f"the site has no place {number}")


def _rename(connection: sa.Connection, number: int, path: str) -> None:
    insert_rows(connection, list(former_paths.c), [(_get(connection, number).path.casefold(), number)])
    _change(connection, number, {"path": path})


def _change(connection: sa.Connection, number: int, values: Mapping[str, object]) -> None:
    connection.execute(places.update().filter_by(number=number).values(dict(values)))
    if _is_named(connection, number):
        count_edit(connection, "labels")


def _is_named(connection: sa.Connection, number: int) -> bool:
    named = sa.exists().where(visits.c.place == number) | sa.exists().where(labels.c.place == number)
    return bool(connection.scalar(sa.select(named)))
