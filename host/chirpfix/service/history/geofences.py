"""Which zones a position is in, and when a device has crossed into or out of one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import shapely
from shapely import affinity

from chirpfix.core.geometry import metres_per_degree
from chirpfix.service.history.evidence import CERTAIN, Contradiction, Sighting
from chirpfix.service.history.stay_finder import when_and_where
from chirpfix.site.history.device_states import Change
from chirpfix.site.history.events import Crossing, DeviceEvent, Moved, ZoneEntered, ZoneLeft
from chirpfix.site.history.stays import Arrival
from chirpfix.site.messages.live import StoredPosition
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.registers.zones import Zone, zone_named

# A device has left a polygon once it is this share of its radius outside. That keeps noise at the edge quiet.
_MARGIN_IN_RADII = 0.5
_MIN_GPS_MARGIN_M = 30
_MIN_POLYGONS_FOR_TREE = 30  # below this, trying each is quicker
_NONE: frozenset[int] = frozenset()


class _Polygon:
    def __init__(self, zone: Zone) -> None:
        assert zone.polygon
        self.zone, self.shape = zone, zone.polygon
        shapely.prepare(self.shape)
        self.west, self.south, self.east, self.north = self.shape.bounds
        self._scale = metres_per_degree(self.south) if zone.geographic else (1, 1)
        self._in_metres = affinity.scale(self.shape, self._scale[0], self._scale[1], origin=(0, 0))

    def point_of(self, position: StoredPosition, plan: int | None) -> tuple[float, float] | None:
        """None if the position is on another floor, or has the other kind of coordinates."""
        if self.zone.geographic:
            east, north = position.longitude, position.latitude
        elif plan is None or self.zone.plan in (None, plan):
            east, north = position.x, position.y
        else:
            return None
        return None if east is None or north is None else (east, north)

    def contains(self, east: float, north: float) -> bool:
        near = self.west <= east <= self.east and self.south <= north <= self.north
        return near and bool(shapely.intersects_xy(self.shape, east, north))

    def distance_m(self, east: float, north: float) -> float:
        return self._in_metres.distance(shapely.Point(east * self._scale[0], north * self._scale[1]))


class Geofences:
    """The site's zones at one moment, arranged for looking positions up."""

    def __init__(self, zones: Sequence[Zone], places: PlaceIndex) -> None:
        self.by_number = {zone.number: zone for zone in zones}
        self.active = frozenset(zone.number for zone in zones if not zone.removed)
        self.last_serial = max((zone.serial for zone in zones), default=0)
        self.version = 2 * self.last_serial - len(self.active)  # grows when an area comes, changes or goes
        self.places = places
        self._by_place: dict[int | None, frozenset[int]] = {}
        for zone in zones:
            for place in () if zone.removed else zone.places:
                self._by_place[place] = self._by_place.get(place, _NONE) | {zone.number}
        self._polygons = {zone.number: _Polygon(zone) for zone in zones if zone.polygon and not zone.removed}
        self._rooms_outside: dict[tuple[int, int], bool] = {}  # by zone and room
        self._listed = list(self._polygons.values())
        self._tree = shapely.STRtree([polygon.shape for polygon in self._listed])

    def named(self, name: str) -> Zone:
        return zone_named([self.by_number[number] for number in self.active], name)

    def containing(self, position: StoredPosition | None) -> frozenset[int]:
        if position is None or position.status != "located":
            return _NONE
        found = self._by_place.get(position.place, _NONE)
        if not self._polygons:
            return found
        position, plan = self._with_coordinates(position), self.places.floor_of(position.place)
        return found.union(
            polygon.zone.number
            for polygon in self._near(position)
            if (point := polygon.point_of(position, plan)) and polygon.contains(*point)
        )

    def around(self, event: DeviceEvent) -> frozenset[int]:
        """The zones in which an event happened."""
        spot = StoredPosition("located", event.place, latitude=event.latitude, longitude=event.longitude)
        return self.containing(spot)

    def concerns(self, zone: int, event: DeviceEvent) -> bool:
        """Whether an event crosses the zone's boundary, happened in the zone, or is a move out of it."""
        if isinstance(event, Crossing):
            return event.zone == zone
        origin = StoredPosition("located", event.previous_place) if isinstance(event, Moved) else None
        return zone in self.around(event) | self.containing(origin)

    def is_at_edge(self, zone: int, position: StoredPosition) -> bool:
        """Whether a position outside the zone is too close to its polygon to say that the device has left."""
        if zone not in self._polygons or position.status != "located":
            return False
        polygon = self._polygons[zone]
        room = self.places.rooms.get(position.place)
        if room and position.source in ("survey", "tdoa") and self._is_room_outside(polygon, room):
            return False  # the room is known much better than the coordinates
        point = polygon.point_of(self._with_coordinates(position), self.places.floor_of(position.place))
        margin_m = (
            _MIN_GPS_MARGIN_M if position.source == "gps" else _MARGIN_IN_RADII * (position.radius_m or 0)
        )
        return point is not None and polygon.distance_m(*point) <= margin_m

    def _is_room_outside(self, polygon: _Polygon, room: int) -> bool:
        """Whether the room has places with coordinates, and none of them lies in the polygon."""
        if (key := (polygon.zone.number, room)) not in self._rooms_outside:
            places = self.places.is_in_room(room).nonzero()[0].tolist()
            spots = [self._with_coordinates(StoredPosition("located", number)) for number in places]
            points = [polygon.point_of(spot, self.places.floor_of(spot.place)) for spot in spots]
            self._rooms_outside[key] = any(points) and not any(polygon.contains(*at) for at in points if at)
        return self._rooms_outside[key]

    def _near(self, position: StoredPosition) -> list[_Polygon]:
        if len(self._listed) < _MIN_POLYGONS_FOR_TREE:
            return self._listed
        pairs = (position.longitude, position.latitude), (position.x, position.y)
        points = [
            shapely.Point(east, north) for east, north in pairs if east is not None and north is not None
        ]
        return [self._listed[i] for point in points for i in self._tree.query(point)]

    def _with_coordinates(self, position: StoredPosition) -> StoredPosition:
        """A model of places alone gives no coordinates, but its places may have been drawn."""
        if position.x is None and position.latitude is None and position.place in self.places.by_number:
            place = self.places.by_number[position.place]
            return position._replace(latitude=place.latitude, longitude=place.longitude, x=place.x, y=place.y)
        return position


@dataclass(slots=True)
class ZoneTracker:
    """The zones that one device is in."""

    inside: set[int] = field(default_factory=set)
    against: dict[int, Contradiction] = field(default_factory=dict)  # by zone
    crossing: set[int] = field(default_factory=set)  # the zones that the last sighting contradicted
    undecided: set[int] = field(default_factory=set)  # new zones, until two positions in a row agree
    last_zone: int = 0  # the highest `serial` that it has taken in
    version: int = 0

    def catch_up(
        self, geofences: Geofences, last: StoredPosition | None, settled: StoredPosition | None
    ) -> None:
        """Take in added, changed and removed zones, without events: the device has crossed nothing.

        Its `last` position may be a stray one, so it counts only where the `settled` one of its stay agrees.
        """

        def known(zones: Iterable[int]) -> set[int]:
            return {zone for zone in geofences.active.intersection(zones) if not is_new(zone)}

        def is_new(zone: int) -> bool:
            return geofences.by_number[zone].serial > self.last_zone

        by_last, by_stay = (set(filter(is_new, geofences.containing(each))) for each in (last, settled))
        self.inside = known(self.inside) | (by_stay if settled else by_last)
        self.undecided = known(self.undecided) | (by_last ^ by_stay)
        self.crossing = known(self.crossing)
        self.against = {zone: self.against[zone] for zone in known(self.against)}
        self.last_zone, self.version = geofences.last_serial, geofences.version

    def update(self, sighting: Sighting, geofences: Geofences) -> list[Change]:
        position = sighting.position
        found = geofences.containing(position)
        if self.undecided:
            self.undecided &= self.inside ^ found
            self.inside ^= self.undecided
        if found == self.inside and not self.crossing:
            return []
        left, entered = self._left_for(position, geofences), found - self.inside
        for zone in (self.crossing - left - entered).intersection(self.against):
            self.against[zone].agree(sighting.time)
        self.crossing = left | entered
        return self._weigh([*sorted(left), *sorted(entered)], sighting, geofences)

    def forget_doubts_on_arrival(self, changes: Iterable[Change]) -> None:
        """Once a stay in a room is believed, doubts from earlier must not keep its zones from following."""
        if self.against and any(isinstance(change, Arrival) and change.place for change in changes):
            for against in self.against.values():
                against.doubt, against.contested = 0, set()

    def leave(self, time: float, outside: StoredPosition, geofences: Geofences) -> list[Change]:
        """The device has left the survey. Its position is too rough to say that it has entered anything."""
        left = sorted(self._left_for(outside, geofences))
        return self._weigh(left, Sighting(time, outside, CERTAIN), geofences)

    def _left_for(self, position: StoredPosition, geofences: Geofences) -> set[int]:
        left = self.inside - geofences.containing(position)
        return {zone for zone in left if not geofences.is_at_edge(zone, position)}

    def _weigh(self, zones: list[int], sighting: Sighting, geofences: Geofences) -> list[Change]:
        """Add evidence that the boundaries of these zones were crossed."""
        time, position, weight, _ = sighting
        room = geofences.places.rooms.get(position.place, 0)
        events: list[Change] = []
        for zone in zones:
            against = self.against.setdefault(zone, Contradiction())
            if (began := against.disagree(time, weight, room)) is None:
                continue
            crossing = ZoneLeft if zone in self.inside else ZoneEntered
            events.append(crossing(*when_and_where(began, position), zone))
            self.inside ^= {zone}
            self.crossing.discard(zone)
            if not against.doubt:
                del self.against[zone]
        return events
