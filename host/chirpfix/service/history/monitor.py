"""Raising a device's events and finding its stays, from its uplinks and from its silence."""

from chirpfix.networks.clock import Clock
from chirpfix.service.history.events import EventStream
from chirpfix.service.history.stay_finder import event_at
from chirpfix.service.positions.device_state import INTERVALS_UNTIL_AWAY, DeviceState, silence_until_away_s
from chirpfix.service.positions.presence import Deadlines, Roster
from chirpfix.service.registry import Registry
from chirpfix.site.history.device_states import Change
from chirpfix.site.messages.live import StoredPosition
from chirpfix.site.settings import Settings

# A battery's reading wanders with load and temperature, so it must recover this far to count as replaced.
BATTERY_RECOVERY_PERCENT = 10
_MAX_REPORTED_AWAY_AT_ONCE = 2000


class Monitor:
    def __init__(
        self, settings: Settings, clock: Clock, registry: Registry, roster: Roster, events: EventStream
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._registry = registry
        self._roster = roster
        self._events = events
        self._silent = Deadlines()
        self._receiving_since = clock.monotonic()

    def observe(
        self,
        state: DeviceState,
        heard: float,
        position: StoredPosition,
        weight: float,
        battery_percent: int | None,
        seconds_since_last: float | None,
    ) -> None:
        """Move a device's state on to a new position, whose `weight` is from `debounce.weight_of`.

        `seconds_since_last` is None for its first.
        """
        memory, geofences, rooms = state.memory, self._registry.geofences, self._registry.places.rooms
        changes: list[Change] = []
        # Most uplinks of a resting device change nothing that has to be saved.
        changed = not memory.stay.settled or bool(memory.zones.crossing)
        if memory.zones.version != geofences.version:
            changed = True
            state.zones(geofences)
        if memory.reported_away:
            memory.reported_away = False
            changes.append(event_at("back", heard, position))
        if seconds_since_last is not None:
            memory.gaps_s = (*memory.gaps_s[-1:], seconds_since_last)
            changed |= max(memory.gaps_s) * INTERVALS_UNTIL_AWAY > self._settings.away_after_s
        if battery_percent is not None and battery_percent != memory.battery_percent:
            changed = True
            changes += self._check_battery(state, heard, position, battery_percent)
        last_known = None if position.status == "located" else state.last_located
        changed |= last_known is not memory.last_known
        memory.last_known = last_known
        if weight:
            changes += memory.stay.update(heard, position, weight, rooms)
            changes += memory.zones.update(
                heard, position, weight, rooms.get(state.position.place, 0), geofences
            )
        state.heard, state.position = heard, position
        if changed or changes or not memory.stay.settled or memory.zones.crossing:
            self._events.add(state, changes)

    def watch_silence(self, state: DeviceState) -> None:
        """Have `check_silence` look at a device that has turned away."""
        if state.presence == "away" and not state.memory.reported_away:
            self._silent.set(state.id, self._away_at(state))

    def check_silence(self, receiving: bool) -> None:
        """Report devices away. `receiving` says whether uplinks can reach the service at all.

        After a restart or an outage every device has been silent, so each first gets time to be heard.
        """
        for state in self._roster.age():
            self.watch_silence(state)
        if not receiving:
            self._receiving_since = self._clock.monotonic()
        now, listened_s = self._clock.now(), self._clock.monotonic() - self._receiving_since
        min_listened_s = min(self._settings.stale_after_s, self._settings.away_after_s)
        if listened_s < min_listened_s:
            return
        for device_id in self._silent.pop_due(now, _MAX_REPORTED_AWAY_AT_ONCE):
            silent = self._roster.states.get(device_id)
            if silent is None or silent.presence != "away" or silent.memory.reported_away:
                continue
            away_at = self._away_at(silent)
            due = max(away_at, now + silence_until_away_s(silent.memory.gaps_s, min_listened_s) - listened_s)
            if due > now:
                self._silent.set(device_id, due)
                continue
            silent.memory.reported_away = True
            last = silent.last_located
            away = event_at("away", away_at, last[1] if last else None)
            self._events.add(silent, [*silent.memory.stay.fall_silent(silent.heard), away])

    def _away_at(self, state: DeviceState) -> float:
        return state.heard + silence_until_away_s(state.memory.gaps_s, self._settings.away_after_s)

    def _check_battery(
        self, state: DeviceState, heard: float, position: StoredPosition, percent: int
    ) -> list[Change]:
        memory, low_percent = state.memory, self._settings.battery_low_percent
        memory.battery_percent = percent
        if percent >= low_percent + BATTERY_RECOVERY_PERCENT:
            memory.reported_battery_low = False
        elif percent <= low_percent and not memory.reported_battery_low:
            memory.reported_battery_low = True
            return [event_at("battery_low", heard, position)._replace(battery_percent=percent)]
        return []
