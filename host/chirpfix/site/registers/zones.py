"""The register of zones. A zone is a part of the place tree, or a polygon on a plan or on the map."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import shapely
import sqlalchemy as sa
from shapely.geometry.base import BaseGeometry

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.geojson import cut_at_date_line, read_area
from chirpfix.site.database import Database, next_number
from chirpfix.site.registers.names import checked_name
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.registers.places import tidy_path
from chirpfix.site.registers.plans import Plans
from chirpfix.site.schema import notification_rules, zones

MAX_ZONES = 10_000

Area = dict[str, Any]  # the columns that say what a zone covers


@dataclass(frozen=True)
class Zone:
    """A part of the place tree has its path in `place`, and the numbers of its `places`.

    Any other zone has a `polygon`: longitudes and latitudes if `geographic`, or else x and y on `plan`.
    The zone that was last given an area has the highest `serial`.
    """

    number: int
    name: str
    removed: bool
    serial: int
    place: str | None = None
    places: frozenset[int] = frozenset()
    polygon: BaseGeometry | None = None
    geographic: bool = False
    plan: int | None = None

    def describe(self) -> dict[str, Any]:
        """As the API and `chirpfix zone list --json` give it."""
        return {
            "number": self.number,
            "name": self.name,
            "place": self.place,
            "geojson": json.loads(shapely.to_geojson(self.polygon)) if self.polygon else None,
            "geographic": self.geographic,
            "plan": self.plan,
        }


class Zones:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, *, removed: bool = False) -> list[Zone]:
        """In order of number. Removed zones are kept, because old events name them."""
        rows = self._database.rows(zones.select().order_by(zones.c.number))
        tree = _PlaceTree(PlaceIndex(self._database)) if rows else None
        return [_zone(row, tree) for row in rows if tree and (removed or not row.removed)]

    def get(self, name: str) -> Zone:
        return zone_named(self.all(), name)

    def area_of_place(self, path: str) -> Area:
        """The place at `path` and all below it, including those that are added later."""
        index = PlaceIndex(self._database)
        numbers = [number for number in sorted(index.under(path)) if not index.by_number[number].removed]
        if not numbers:
            raise ChirpfixError(f"the site has no place at or below {path!r}")
        depth = tidy_path(path).count("/") + 1
        return {"places": json.dumps(numbers), "depth": depth, "geographic": False}

    def area_of_polygon(self, geojson: str, *, geographic: bool = True, plan: int | None = None) -> Area:
        """All the polygons in a GeoJSON geometry, feature or collection."""
        polygon = read_area(geojson, geographic=geographic)
        if plan is not None and not any(p.number == plan and p.width_m for p in Plans(self._database).all()):
            raise ChirpfixError(f"the site has no plan {plan} with a scale")
        return {"polygon": shapely.to_geojson(polygon), "geographic": geographic, "plan": plan}

    def add_place(self, name: str, path: str) -> Zone:
        return self.add({name: self.area_of_place(path)})[0]

    def add_polygon(
        self, name: str, geojson: str, *, geographic: bool = True, plan: int | None = None
    ) -> Zone:
        return self.add({name: self.area_of_polygon(geojson, geographic=geographic, plan=plan)})[0]

    def add(self, areas: Mapping[str, Area]) -> list[Zone]:
        """Add zones by name, all or none. A removed zone of that name comes back, and so keeps its rules."""
        with self._database.writing("registry") as connection:
            taken = _numbers_by_name(connection, removed=False)
            removed = _numbers_by_name(connection, removed=True)
            if len(taken) + len(areas) > MAX_ZONES:
                raise ChirpfixError(f"a site can have at most {MAX_ZONES:,} zones")
            numbers = set()
            for given, area in areas.items():
                name = _free_name(given, taken)
                if not (number := removed.get(name.casefold())):
                    number = next_number(connection, zones.c.number)
                    row = {"number": number, "name": name, "geographic": False, "removed": False}
                    connection.execute(zones.insert(), row)
                _change(connection, number, name, area)
                taken[name.casefold()] = number
                numbers.add(number)
        return [zone for zone in self.all() if zone.number in numbers]

    def edit(self, number: int, name: str, area: Area | None = None) -> Zone:
        """Rename a zone, and give it another area if there is one. It keeps its rules and its events."""
        with self._database.writing("registry") as connection:
            taken = _numbers_by_name(connection, removed=False)
            if number not in taken.values():
                raise ChirpfixError(f"the site has no zone {number}")
            others = {key: other for key, other in taken.items() if other != number}
            _change(connection, number, _free_name(name, others), area)
        return self.get(name)

    def remove(self, number: int) -> list[str]:
        """Returns the names of the rules that are limited to the zone, and now send nothing."""
        rules = sa.select(notification_rules.c.name).filter_by(zone=number, removed=False)
        with self._database.writing("registry") as connection:
            if not connection.execute(zones.update().filter_by(number=number).values(removed=True)).rowcount:
                raise ChirpfixError(f"the site has no zone {number}")
            return list(connection.scalars(rules.order_by(notification_rules.c.number)))


def _numbers_by_name(connection: sa.Connection, *, removed: bool) -> dict[str, int]:
    """By case-folded name. Of removed zones with one name, the last one counts."""
    query = sa.select(*zones.c["name", "number"]).filter_by(removed=removed).order_by(zones.c.serial)
    return {name.casefold(): number for name, number in connection.execute(query)}


def _free_name(name: str, taken: Mapping[str, int]) -> str:
    name = checked_name(name, "zone")
    if name.casefold() in taken:
        raise ChirpfixError(f"there is a zone {name} already; edit it, or choose another name")
    return name


def _change(connection: sa.Connection, number: int, name: str, area: Area | None) -> None:
    values: dict[str, Any] = {"name": name, "removed": False}
    if area:
        values |= dict.fromkeys(("places", "depth", "polygon", "plan")) | area
        values["serial"] = next_number(connection, zones.c.serial)
    connection.execute(zones.update().filter_by(number=number).values(values))


def zone_named(among: Iterable[Zone], name: str) -> Zone:
    wanted = checked_name(name, "zone").casefold()
    for zone in among:
        if zone.name.casefold() == wanted:
            return zone
    raise ChirpfixError(f"the site has no zone {name!r}; `chirpfix zone list` shows those it has")


class _PlaceTree:
    """Finds the part of the tree that a zone covers now, after any of its places were renamed."""

    def __init__(self, index: PlaceIndex) -> None:
        self._paths = {number: place.path for number, place in index.by_number.items()}
        self._branches: dict[int, dict[str, set[int]]] = {}

    def covered(self, first_places: list[int], depth: int) -> tuple[str, frozenset[int]]:
        """The zone's path is the one that most of its first places have.

        A place that was renamed away from it still belongs to the zone, unless it has joined other places.
        """
        branches = self._branches_at(depth)
        paths = Counter(self._prefix(number, depth) for number in first_places)
        main = paths.most_common(1)[0][0]
        covered = set(branches[main.casefold()])
        for path in paths:
            if branches[path.casefold()].issubset(first_places):
                covered |= branches[path.casefold()]
        return main, frozenset(covered)

    def _branches_at(self, depth: int) -> dict[str, set[int]]:
        if depth not in self._branches:
            self._branches[depth] = {}
            for number in self._paths:
                self._branches[depth].setdefault(self._prefix(number, depth).casefold(), set()).add(number)
        return self._branches[depth]

    def _prefix(self, number: int, depth: int) -> str:
        return "/".join(self._paths[number].split("/")[:depth])


def _zone(row: sa.Row[Any], tree: _PlaceTree) -> Zone:
    about = row.number, row.name, row.removed, row.serial
    if row.polygon is None:
        return Zone(*about, *tree.covered(json.loads(row.places), row.depth))
    polygon = shapely.from_geojson(row.polygon)
    if row.geographic:
        polygon = cut_at_date_line(polygon)  # version 2 of the database holds them uncut
    return Zone(*about, polygon=polygon, geographic=row.geographic, plan=row.plan)
