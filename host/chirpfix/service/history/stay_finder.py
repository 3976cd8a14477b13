"""Turning one device's positions into stays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from chirpfix.core.geometry import metres_per_degree, wrapped
from chirpfix.core.times import MAX_CLOCK_SKEW_S, micros
from chirpfix.service.history.evidence import EVIDENCE_NEEDED, Contradiction, Sighting
from chirpfix.site.history.device_states import Change
from chirpfix.site.history.events import Moved
from chirpfix.site.history.stays import Arrival, Departure, Stay
from chirpfix.site.messages.live import StoredPosition

# Where there are no rooms, positions within this distance are one stay however small their radius is.
_MIN_STAY_RADIUS_OUTDOORS_M = 50
_MIN_STAY_RADIUS_INDOORS_M = 3

Rooms = Mapping[int | None, int]


def distance_m(a: StoredPosition, b: StoredPosition) -> float:
    """On a flat Earth, which is exact enough for nearby points. Infinite if the two cannot be compared."""
    if a.latitude is not None and b.latitude is not None:
        east_m, north_m = metres_per_degree(a.latitude)
        degrees_east = wrapped((a.longitude or 0) - (b.longitude or 0))
        return math.hypot(degrees_east * east_m, (a.latitude - b.latitude) * north_m)
    if a.x is not None and b.x is not None:
        return math.hypot(a.x - b.x, (a.y or 0) - (b.y or 0))
    return math.inf


def same_spot(stay: StoredPosition, position: StoredPosition, rooms: Rooms) -> bool:
    if position.status != "located":
        return False
    if stay.place:
        return rooms.get(stay.place, stay.place) == rooms.get(position.place, position.place)
    if position.place:
        return False
    smallest = _MIN_STAY_RADIUS_INDOORS_M if stay.latitude is None else _MIN_STAY_RADIUS_OUTDOORS_M
    return distance_m(stay, position) <= max(math.hypot(stay.radius_m or 0, position.radius_m or 0), smallest)


def _is_surveyed(position: StoredPosition) -> bool:
    return position.status == "located" and (bool(position.place) or position.source == "survey")


@dataclass(slots=True)
class StayFinder:
    """Later positions decide whether a stay has ended or begun, and it is dated back to the first of them."""

    at: StoredPosition | None = None  # the current stay, or the last one if `since` is None
    since: float | None = None
    left: float = 0  # when the last stay ended
    leaving: Contradiction = field(default_factory=Contradiction)
    candidate: StoredPosition | None = None
    candidate_since: float = 0
    candidate_evidence: float = 0

    @property
    def settled(self) -> bool:
        """Whether a position that agrees with the stay would change nothing."""
        return self.since is not None and self.leaving.since is None

    def is_borne_out(self, position: StoredPosition, rooms: Rooms) -> bool:
        """Whether a stay is under way, and the position agrees with it."""
        return self.at is not None and self.since is not None and same_spot(self.at, position, rooms)

    def is_outside_survey(self, position: StoredPosition, rooms: Rooms) -> bool:
        """Whether the last stay was on surveyed ground, and the position lies beyond it."""
        if self.at is None or not _is_surveyed(self.at) or position.status == "no_model":
            return False
        return not _is_surveyed(position) and not same_spot(self.at, position, rooms)

    def update(self, sighting: Sighting, rooms: Rooms) -> list[Change]:
        time, position, weight, _ = sighting
        changes: list[Change] = []
        if self.at and self.since is not None:
            if time < self.since:  # the clock was set back
                changes += [*self.end(time), self._begin(self.at, time)]
            if same_spot(self.at, position, rooms):
                self.leaving.agree(time)
                self.candidate = None
                return changes
            if (left := self.leaving.disagree(time, weight, rooms.get(position.place, 0))) is not None:
                changes += self.end(left)
        self._follow_candidate(sighting, rooms)
        if self.since is None and self.candidate and round(self.candidate_evidence, 6) >= EVIDENCE_NEEDED:
            changes += self._arrive(self.candidate, min(max(self.candidate_since, self.left), time), rooms)
        return changes

    def end(self, time: float) -> list[Change]:
        """End the current stay, if there is one."""
        if self.since is None:
            return []
        self.since, self.left = None, time
        return [Departure(micros(time))]

    def fall_silent(self, last_heard: float) -> list[Change]:
        """Nothing is known of where a silent device is, so its stay ends with its last message."""
        self.leaving.agree(last_heard)
        self.candidate = None
        return self.end(last_heard)

    def resume(self, stay: Stay, rooms: Rooms) -> list[Change]:
        """Go on in a stored stay, from its start or from when the positions became unclear."""
        position = StoredPosition("located", stay.place, None, *stay[4:])
        if self.is_borne_out(position, rooms):
            return []
        return self._jump_to(position, max(stay.start / 1e6, self.leaving.since or self.left))

    def agree_with(self, live: "StayFinder", rooms: Rooms) -> list[Change]:
        """Take the place of a finder that has seen the same messages, and raised its events.

        If only one of the two has believed the latest move so far, it must still be raised exactly once.
        """
        if live.at and live.settled and self.candidate and same_spot(live.at, self.candidate, rooms):
            return self._jump_to(live.at, max(self.candidate_since, self.left))
        if live.at and live.candidate and self.at and self.since:
            is_same_move = self.since > live.candidate_since - MAX_CLOCK_SKEW_S
            if is_same_move and not same_spot(live.at, self.at, rooms):
                return [Moved(*when_and_where(self.since, self.at), live.at.place)]
        return []

    def _jump_to(self, position: StoredPosition, time: float) -> list[Change]:
        changes = self.end(self.leaving.since or time)
        self.leaving = Contradiction()
        return [*changes, self._begin(position, time)]

    def _follow_candidate(self, sighting: Sighting, rooms: Rooms) -> None:
        time, position, weight, _ = sighting
        if position.status != "located":
            return
        if self.candidate is None or not same_spot(self.candidate, position, rooms):
            # Without a place, even an exact position is needed twice, or each point of a drive is a stay.
            self.candidate, self.candidate_since = position, time
            self.candidate_evidence = weight if position.place else min(weight, EVIDENCE_NEEDED / 2)
        else:
            self.candidate_evidence += weight
            if position.place or (position.radius_m or 0) < (self.candidate.radius_m or 0):
                self.candidate = position  # the tracker has settled further

    def _arrive(self, position: StoredPosition, time: float, rooms: Rooms) -> list[Change]:
        previous = self.at
        changes: list[Change] = [self._begin(position, time)]
        if previous and not same_spot(previous, position, rooms):
            changes.append(Moved(*when_and_where(time, position), previous.place))
        return changes

    def _begin(self, position: StoredPosition, time: float) -> Arrival:
        self.at, self.since, self.candidate = position, time, None
        if position.place:
            return Arrival(micros(time), place=position.place)
        where = {name: getattr(position, name) for name in ("latitude", "longitude", "x", "y", "radius_m")}
        return Arrival(micros(time), **where)


def when_and_where(
    time: float, position: StoredPosition | None
) -> tuple[int, int | None, float | None, float | None]:
    """The fields that every `DeviceEvent` begins with."""
    if position is None or position.status != "located":
        return micros(time), None, None, None
    return micros(time), position.place, position.latitude, position.longitude
