"""The register of zones. A zone is a part of the place tree, or a polygon on a plan or on the map."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import shapely
import sqlalchemy as sa
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, next_number
from chirpfix.site.registers.names import checked_name
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.registers.places import tidy_path
from chirpfix.site.registers.plans import Plans
from chirpfix.site.schema import zones

MAX_ZONES = 10_000
MAX_CORNERS = 50_000


@dataclass(frozen=True)
class Zone:
    """A part of the place tree has its path in `place`, and the numbers of its `places`.

    Any other zone has a `polygon`: longitudes and latitudes if `geographic`, or else x and y on `plan`.
    """

    number: int
    name: str
    removed: bool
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

    def add_place(self, name: str, path: str) -> Zone:
        """Make a zone of the place at `path` and all below it, including those that are added later."""
        index = PlaceIndex(self._database)
        numbers = [number for number in sorted(index.under(path)) if not index.by_number[number].removed]
        if not numbers:
            raise ChirpfixError(f"the site has no place at or below {path!r}")
        depth = tidy_path(path).count("/") + 1
        return self._add(name, {"places": json.dumps(numbers), "depth": depth, "geographic": False})

    def add_polygon(
        self, name: str, geojson: str, *, geographic: bool = True, plan: int | None = None
    ) -> Zone:
        """Make a zone of all the polygons in a GeoJSON geometry, feature or collection."""
        polygon = _read_polygon(geojson)
        west, south, east, north = polygon.bounds
        if geographic and not (-180 <= west <= east <= 180 and -90 <= south <= north <= 90):
            raise ChirpfixError(
                "the polygon is not in degrees. GeoJSON gives longitude and then latitude, in WGS 84"
            )
        scaled = [each.number for each in Plans(self._database).all() if each.width_m]
        if plan is not None and plan not in scaled:
            raise ChirpfixError(f"the site has no plan {plan} with a scale")
        shape = {"polygon": shapely.to_geojson(polygon), "geographic": geographic, "plan": plan}
        return self._add(name, shape)

    def remove(self, number: int) -> None:
        with self._database.writing("registry") as connection:
            if not connection.execute(zones.update().filter_by(number=number).values(removed=True)).rowcount:
                raise ChirpfixError(f"the site has no zone {number}")

    def _add(self, name: str, shape: Mapping[str, Any]) -> Zone:
        name = checked_name(name, "zone")
        with self._database.writing("registry") as connection:
            names = connection.scalars(sa.select(zones.c.name).filter_by(removed=False)).all()
            if name.casefold() in map(str.casefold, names):
                raise ChirpfixError(f"there is a zone {name} already; remove it, or choose another name")
            if len(names) >= MAX_ZONES:
                raise ChirpfixError(f"a site can have at most {MAX_ZONES:,} zones")
            number = next_number(connection, zones.c.number)
            connection.execute(zones.insert(), {"number": number, "name": name, "removed": False, **shape})
        return self.get(name)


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
    if row.polygon is None:
        return Zone(row.number, row.name, row.removed, *tree.covered(json.loads(row.places), row.depth))
    polygon = shapely.from_geojson(row.polygon)
    return Zone(row.number, row.name, row.removed, polygon=polygon, geographic=row.geographic, plan=row.plan)


def _read_polygon(geojson: str) -> BaseGeometry:
    try:
        geometry = shapely.force_2d(shapely.from_geojson(geojson))
    except ShapelyError as error:
        raise ChirpfixError(f"this is not valid GeoJSON ({str(error).strip()[:200]})") from None
    if shapely.get_num_coordinates(geometry) > MAX_CORNERS:
        raise ChirpfixError(f"a zone can have at most {MAX_CORNERS:,} corners; simplify the polygon")
    parts = shapely.get_parts(shapely.get_parts(geometry))  # a collection may hold multi-polygons
    polygons = [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]
    if not polygons:
        raise ChirpfixError("the GeoJSON holds no polygon; points and lines enclose no area")
    for polygon in polygons:
        if not polygon.is_valid:
            cause = shapely.is_valid_reason(polygon)
            raise ChirpfixError(f"the outline must enclose an area without crossing itself ({cause})")
    return shapely.union_all(polygons)
