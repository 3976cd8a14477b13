"""What the service knows of one device."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from chirpfix.service.history.evidence import Sighting
from chirpfix.service.history.geofences import Geofences, ZoneTracker
from chirpfix.service.history.stay_finder import Rooms, StayFinder
from chirpfix.service.positions.fixes import RecentFixes
from chirpfix.site.history.device_states import Change
from chirpfix.site.messages.live import StoredPosition

Presence = Literal["present", "stale", "away", "removed"]

GAPS_KEPT = 6  # enough to see past one absence, or past uplinks that come in threes


@dataclass(slots=True)
class DeviceHistory:
    """What a device's next stays and events depend on. It is saved across restarts.

    The last position is not part of it, since that is stored with its message.
    """

    stay: StayFinder = field(default_factory=StayFinder)
    zones: ZoneTracker = field(default_factory=ZoneTracker)
    fixes: RecentFixes = field(default_factory=RecentFixes)
    battery_percent: int | None = None
    reported_battery_low: bool = False
    reported_away: bool = False
    heard_live: bool = True  # if it is known only from imports, neither its silence nor its return is news
    gaps_s: tuple[float, ...] = ()  # between its latest uplinks
    # The last located position and its time, while the current position is not located.
    last_known: tuple[float, StoredPosition] | None = None
    outside: StoredPosition | None = None  # of a last message from beyond the survey, until it is believed

    def to_json(self) -> str:
        return _HISTORY.dump_json(self).decode()

    @staticmethod
    def from_json(text: str) -> "DeviceHistory":
        return _HISTORY.validate_json(text)


_HISTORY = TypeAdapter(DeviceHistory)


@dataclass(slots=True, eq=False)
class DeviceState:
    """`time` is the network's. `heard` is the same, but never ahead of our own clock.

    `number` is None for a moment after a new device's first uplink, until it has been registered.
    """

    id: str
    number: int | None
    name: str
    time: float
    heard: float
    f_cnt: int | None
    position: StoredPosition
    history: DeviceHistory
    presence: Presence = "present"
    encoded: bytes = b""  # kept from one change to the next, since every watcher is sent the same

    @property
    def last_located(self) -> tuple[float, StoredPosition] | None:
        return (self.heard, self.position) if self.position.status == "located" else self.history.last_known

    @property
    def missing_from(self) -> StoredPosition | None:
        """Where to look for a silent device: in the room of its last stay, whatever a last stray said."""
        last, stay = self.last_located[1] if self.last_located else None, self.history.stay
        if stay.at and stay.at.place and not stay.settled and not (last and last.source == "gps"):
            return stay.at
        return last

    def zones(self, geofences: Geofences) -> set[int]:
        """The numbers of the zones that the device is in. One that is away is in none."""
        return set() if self.presence == "away" else self.last_zones(geofences)

    def last_zones(self, geofences: Geofences) -> set[int]:
        """The zones that it has not been seen to leave."""
        zones = self.history.zones
        if zones.version != geofences.version:
            last = self.last_located[1] if self.last_located else None
            is_exact = last is not None and last.source == "gps"
            zones.catch_up(geofences, last, last if is_exact else self.history.stay.at)
        return zones.inside

    def advance(self, sighting: Sighting, seconds_since_last: float | None, rooms: Rooms) -> list[Change]:
        """Move on to the device's next message, live or stored. Returns what that does to its stays."""
        history = self.history
        if seconds_since_last is not None:
            history.gaps_s = (*history.gaps_s[1 - GAPS_KEPT :], seconds_since_last)
        history.last_known = None if sighting.position.status == "located" else self.last_located
        history.outside = sighting.outside
        self.heard, self.position = sighting.time, sighting.position
        return history.stay.update(sighting, rooms) if sighting.weight else []
