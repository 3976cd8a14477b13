"""The register of places: paths such as A/A507/3, numbered so that a payload can name one in two bytes."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, count_edit, insert_rows
from chirpfix.site.registers.names import checked_name
from chirpfix.site.registers.plans import checked_coordinates
from chirpfix.site.schema import former_paths, labels, places, sensors, visits
from chirpfix_core.payloads import MAX_PLACE_NUMBER

log = logging.getLogger(__name__)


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

    def get(self, number: int) -> Place:
        with self._database.reading() as connection:
            return _get(connection, number)

    def find(self, number_or_path: int | str) -> Place | None:
        """The place with that number or path, unless it was removed."""
        key = number_or_path if isinstance(number_or_path, int) else tidy_path(number_or_path).casefold()
        return next((place for place in self.all() if key in (place.number, place.path.casefold())), None)

    def former_paths(self) -> set[tuple[str, int]]:
        """Each case-folded path that a place had before a rename, with the place's number."""
        return {(row.key, row.place) for row in self._database.rows(former_paths.select())}

    def is_in_use(self, number: int) -> bool:
        """Whether any label or visit refers to the place, even one that is undone or overruled."""
        with self._database.reading() as connection:
            return _is_in_use(connection, number)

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
        """Add a place, or move the one that has this path to the coordinates given.

        Args:
            path: Names from the largest area to the smallest, such as "A/A507/3". Letter case does not count.
            latitude, longitude: Degrees, for a place outdoors.
            x, y: Metres, for a place indoors.
            plan: The number of the floor plan that `x` and `y` are on.

        Returns:
            The stored place, with its number.

        Example:
            site.places.add("A/A501/1", x=2, y=1.75, plan=plan.number)
        """
        with self._database.writing("registry") as connection:
            spot = checked_coordinates(connection, f"place {path}", latitude, longitude, x, y, plan)
            number = number_places(connection, [path], follow_renames=False)[path]
            if spot:
                _change(connection, number, spot)
            return _get(connection, number)

    def numbers(self, paths: Iterable[str], *, register: bool) -> dict[str, int]:
        """The numbers of `paths`. Without `register`, a new path only gets the number that it would have."""
        with self._database.writing("registry") as connection:
            numbers = number_places(connection, paths)
            if not register:
                connection.rollback()
        return numbers

    def edit(self, number: int, path: str | None = None, **coordinates: Any) -> None:
        """Rename a place if `path` is given, and move it if `coordinates` are, as for `add`."""
        with self._database.writing("registry") as connection:
            place = _get(connection, number)
            if place.removed:
                raise ChirpfixError(f"the place {place.path} has been removed")
            if path is not None and (path := tidy_path(path)) != place.path:
                _free_path(connection, path, number)
                _rename(connection, number, path)
            spot = checked_coordinates(connection, f"place {path or place.path}", **coordinates)
            if any(getattr(place, name) != value for name, value in spot.items()):
                _change(connection, number, spot)

    def rename(self, number: int, path: str) -> None:
        self.edit(number, path)

    def remove(self, number: int) -> None:
        """Hide a place. It keeps its number, and comes back when it is added again."""
        with self._database.writing("registry") as connection:
            connection.execute(places.update().filter_by(number=number).values(removed=True))


def tidy_path(spelling: str) -> str:
    names = (" ".join(filter(None, name.strip().split(" "))) for name in spelling.split("/"))
    return checked_name("/".join(filter(None, names)), "place")


def number_places(
    connection: sa.Connection, paths: Iterable[str], *, follow_renames: bool = True
) -> dict[str, int]:
    """The numbers of `paths`, registering new ones. Letter case does not count.

    With `follow_renames`, a path that only a renamed place used to have still means that place.
    """
    rows = connection.execute(sa.select(*places.c["path", "number", "removed"])).all()
    known = {row.path.casefold(): row.number for row in rows}
    former = (
        sa.select(former_paths.c.key, places.c.number, places.c.path).join(places).where(~places.c.removed)
    )
    renamed = {row.key: row for row in connection.execute(former)} if follow_renames else {}
    numbers, new = {}, []
    for spelling in paths:
        path = tidy_path(spelling)
        key = path.casefold()
        if key not in known and key in renamed:
            log.info("%s was renamed, so its labels go to %s.", path, renamed[key].path)
            numbers[spelling] = renamed[key].number
            continue
        if key not in known:
            known[key] = len(known) + 1
            new.append({"number": known[key], "path": path, "removed": False})
        numbers[spelling] = known[key]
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


def _free_path(connection: sa.Connection, path: str, for_number: int) -> None:
    """Refuse a path that another place has. A removed place gives it up."""
    for other in connection.execute(places.select().where(places.c.number != for_number)).all():
        if other.path.casefold() == path.casefold():
            if not other.removed:
                raise ChirpfixError(f"there is a place {other.path} already")
            _rename(connection, other.number, f"{path} (former {other.number})")


def _rename(connection: sa.Connection, number: int, path: str) -> None:
    insert_rows(connection, list(former_paths.c), [(_get(connection, number).path.casefold(), number)])
    _change(connection, number, {"path": path})


def _change(connection: sa.Connection, number: int, values: Mapping[str, object]) -> None:
    connection.execute(places.update().filter_by(number=number).values(dict(values)))
    if _is_in_use(connection, number):
        count_edit(connection, "labels")


def _is_in_use(connection: sa.Connection, number: int) -> bool:
    references = visits.c.place, labels.c.place, labels.c.edited_place, sensors.c.place
    return any(connection.scalar(sa.select(sa.exists().where(column == number))) for column in references)
