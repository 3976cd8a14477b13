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
from chirpfix.site.schema import COORDINATES, former_paths, labels, places, sensors, visits
from chirpfix_core.payloads import MAX_PLACE_NUMBER

log = logging.getLogger(__name__)

_other = places.alias()
# The places as their labels show them. A joined one has the other's path, and its coordinates if it has none.
present_places = (
    sa.select(
        places.c.number,
        sa.func.coalesce(_other.c.path, places.c.path).label("path"),
        *(sa.func.coalesce(places.c[name], _other.c[name]).label(name) for name in COORDINATES),
    )
    .outerjoin_from(places, _other, places.c.joined_to == _other.c.number)
    .subquery()
)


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
    joined_to: int | None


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

    def present_paths(self) -> dict[int, str]:
        """The path under which each number is shown, which for a joined place is the other's."""
        return {row.number: row.path for row in self._database.rows(present_places.select())}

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

    def join(self, number: int, to: int) -> None:
        """Make a place a part of another. No label is rewritten, so adding it again parts the two."""
        with self._database.writing("registry") as connection:
            place, other = _get(connection, number), _get(connection, to)
            if gone := next((each for each in (place, other) if each.removed), None):
                raise ChirpfixError(f"the place {gone.path} has been removed")
            if number == to:
                raise ChirpfixError("a place cannot be joined to itself")
            if None not in (place.plan, other.plan) and place.plan != other.plan:
                raise ChirpfixError(f"{place.path} and {other.path} are on different floors")
            parts = (places.c.number == number) | (places.c.joined_to == number)
            connection.execute(places.update().where(parts).values(removed=True, joined_to=to))
            count_edit(connection, "labels")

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

    With `follow_renames`, a path that only a renamed place used to have still means that place, and a joined
    place stays joined.
    """
    rows = connection.execute(sa.select(*places.c["path", "number", "removed", "joined_to"])).all()
    known = {row.path.casefold(): row.number for row in rows}
    former = (
        sa.select(former_paths.c.key, places.c.number, places.c.path)
        .join(places)
        .where(~places.c.removed | places.c.joined_to.is_not(None))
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
    wanted = set(numbers.values())
    if not follow_renames and (parted := {row.number for row in rows if row.joined_to} & wanted):
        connection.execute(places.update().where(places.c.number.in_(parted)).values(joined_to=None))
        count_edit(connection, "labels")
    bring_back(connection, {row.number for row in rows if row.removed} & wanted)
    return numbers


def bring_back(connection: sa.Connection, numbers: set[int]) -> None:
    """Undo the removal of places that have got labels again. A joined place stays joined."""
    if numbers:
        removed = places.update().where(places.c.number.in_(numbers), places.c.joined_to.is_(None))
        connection.execute(removed.values(removed=False))


def present_number(place: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    """The number of a place, or of the one that it is joined to."""
    known = places.alias()
    joined_to = sa.select(known.c.joined_to).where(known.c.number == place).correlate_except(known)
    return sa.func.coalesce(joined_to.scalar_subquery(), place)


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
