"""Telling a real change of position from noise. Evidence is in nats, the natural logarithm of odds."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from chirpfix.core.times import DAY_S
from chirpfix.site.messages.live import StoredPosition

# Far more than the odds alone would ask for, since messages from one spot share the model's error there.
EVIDENCE_NEEDED = 16
# A run that breaks off raises what the next one needs by this many times its own evidence.
_DOUBT_PER_EVIDENCE = 3
_MAX_DOUBT = 3 * EVIDENCE_NEEDED
_DOUBT_HALF_LIFE_S = 2 * DAY_S  # the signals at a spot change from day to day
CERTAIN = EVIDENCE_NEEDED + _MAX_DOUBT


class Sighting(NamedTuple):
    """Where a device seemed to be at one time, and the evidence for it. With no `weight` it says nothing."""

    time: float
    position: StoredPosition
    weight: float
    outside: StoredPosition | None = None  # the message's own position, if it came from beyond the survey


@dataclass(slots=True)
class Contradiction:
    """The evidence of a run of sightings against the current state.

    A device at a boundary produces runs that break off. Each adds to `doubt`, which the next run into the
    same rooms must overcome. Room 0 stands for positions without a place.
    """

    since: float | None = None  # when the current run began
    evidence: float = 0
    room: int = 0  # of its last sighting
    contested: set[int] = field(default_factory=set)
    doubt: float = 0
    doubted_at: float = 0

    def agree(self, time: float) -> None:
        """Take a sighting that fits the current state."""
        if self.since is not None:
            doubt = self._doubt_at(time) + _DOUBT_PER_EVIDENCE * self.evidence
            self.doubt, self.doubted_at = min(doubt, _MAX_DOUBT), time
            self.contested.add(self.room)
            self.since, self.evidence = None, 0

    def disagree(self, time: float, weight: float, room: int) -> float | None:
        """Take a sighting that contradicts the state. Returns when the change began, once it is believed."""
        if self.since is None:
            self.since = time
        self.evidence, self.room = self.evidence + weight, room
        doubt = self._doubt_at(time) if room in self.contested else 0
        if round(self.evidence, 6) < EVIDENCE_NEEDED + doubt:
            return None
        if not doubt or weight > EVIDENCE_NEEDED / 2:  # it has left the boundary that raised the doubt
            self.doubt, self.contested = 0, set()
        began, self.since, self.evidence = min(self.since, time), None, 0
        return began

    def _doubt_at(self, time: float) -> float:
        return self.doubt * math.exp2(-max(time - self.doubted_at, 0) / _DOUBT_HALF_LIFE_S)
