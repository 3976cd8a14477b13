"""Telling a real change of position from noise."""

from dataclasses import dataclass, field
from typing import NamedTuple

from chirpfix.site.messages.live import StoredPosition

# A change is believed after this many sure positions in a row have shown it.
EVIDENCE_NEEDED = 3
_SURE_CONFIDENCE = 0.9
_MIN_WEIGHT = 1 / 3
# A tracker that strays into the next room is seldom sure of it. benchmarks/month.py measures this.
_SURE_OF_ROOM = 0.98
_ROOM_POWER = 6
_MIN_ROOM_WEIGHT = 0.02
# Messages in quick succession share their errors, and those far apart cannot be waited for.
_INDEPENDENT_AFTER_S = 5
_RARE_AFTER_S = 1800
_RARE_WEIGHT = 1.5
_MAX_DOUBT = 5
_DOUBT_LASTS_S = 7 * 86400
_MAX_CONTESTED = 16


class Sighting(NamedTuple):
    """Where a device seemed to be at one time, and how much that counts. With no `weight` it says nothing."""

    time: float
    position: StoredPosition
    weight: float


def weight_of(
    position: StoredPosition, seconds_since_last: float | None, room_confidence: float | None = None
) -> float:
    """How much one position counts towards `EVIDENCE_NEEDED`.

    `room_confidence`, where it is known, is used in place of the confidence in the point.
    """
    if position.source == "gps":
        return EVIDENCE_NEEDED
    if position.status == "located" and room_confidence is not None:
        weight = max(min(room_confidence / _SURE_OF_ROOM, 1) ** _ROOM_POWER, _MIN_ROOM_WEIGHT)
    elif position.status == "located":
        confidence = _SURE_CONFIDENCE if position.confidence is None else position.confidence
        weight = max(min(confidence / _SURE_CONFIDENCE, 1) ** 2, _MIN_WEIGHT)
    else:
        weight = _MIN_WEIGHT if position.status == "unknown" else 0
    if seconds_since_last is None:
        return weight
    if seconds_since_last >= _RARE_AFTER_S:
        return weight * _RARE_WEIGHT
    return weight * min(seconds_since_last / _INDEPENDENT_AFTER_S, 1)


@dataclass(slots=True)
class Debouncer:
    """Collects a run of positions that contradict the current state, until the run is long enough.

    A device at a boundary produces runs that break off. Each of those raises `doubt`, and with it the
    length that a run needs, but only for the rooms involved: a move to any other room is believed as usual.
    """

    since: float | None = None  # when the current run began
    evidence: float = 0
    rooms: set[int] = field(default_factory=set)  # of the current run, and the room that it started from
    contested: set[int] = field(default_factory=set)
    doubt: int = 0
    doubted_at: float = 0

    def agree(self, time: float) -> None:
        """Take a position that fits the current state."""
        if self.since is not None:
            self.contested = self.rooms | (self.contested if len(self.contested) < _MAX_CONTESTED else set())
            self.doubt, self.doubted_at = min(self.doubt + 1, _MAX_DOUBT), time
            self._end_run()

    def disagree(self, time: float, weight: float, room: int, previous_room: int) -> float | None:
        """Take a position in `room` that contradicts the state. Returns when the change began, once sure."""
        if self.since is None:
            self.since, self.rooms = time, {previous_room}
            if time - self.doubted_at > _DOUBT_LASTS_S:
                self.contested, self.doubt = set(), 0
        self.rooms.add(room)
        doubted = room in self.contested and weight < EVIDENCE_NEEDED
        self.evidence += weight / (1 + self.doubt) if doubted else weight
        if round(self.evidence, 6) < EVIDENCE_NEEDED:
            return None
        began = min(self.since, time)
        if not doubted:
            self.contested, self.doubt = set(), 0
        self._end_run()
        return began

    def _end_run(self) -> None:
        self.since, self.evidence, self.rooms = None, 0, set()
