"""Raising a device's events and finding its stays, from its uplinks and from its silence."""

from chirpfix.core.times import is_ahead
from chirpfix.service.history.evidence import Sighting
from chirpfix.service.history.sightings import sight
from chirpfix.service.history.stay_finder import when_and_where
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.catch_up import saved_states
from chirpfix.service.positions.contents import prefer_gps
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.positions.presence import Deadlines
from chirpfix.service.uplinks.message import LiveMessage
from chirpfix.site.history.device_states import Change
from chirpfix.site.history.events import Away, Back, BatteryLow
from chirpfix.site.messages.live import StoredPosition

# A battery's reading wanders with load and temperature, so it must recover this far to count as replaced.
BATTERY_RECOVERY_PERCENT = 10
_MAX_REPORTED_AWAY_AT_ONCE = 2000


class Monitor:
    def __init__(self, live: LiveSite) -> None:
        self._live = live
        self._settings = live.site.settings
        self._clock = live.clock
        self._registry = live.registry
        self._roster = live.roster
        self._pace = live.roster.pace
        self._events = live.events
        self._silent = Deadlines()
        self._receiving_since = live.clock.monotonic()
        self._date_offset_s = live.clock.now() - live.clock.monotonic()

    def resume(self) -> float | None:
        """Go on with the devices as the last run left them. Returns when the latest was heard, if any was."""
        states = saved_states(self._live.site, self._registry, self._clock.now())
        for state in states:
            self.watch(state)
        return max((state.heard for state in states), default=None)

    def observe(self, message: LiveMessage) -> None:
        """Locate a message, and move its device's state on to it. A late one is located by itself."""
        locator, state, contents = self._live.locator, message.state, message.contents
        is_early = bool(message.arrivals) and not self._live.solver.is_ready
        arrivals = () if is_early else message.arrivals
        if is_early:
            self._live.solver.note_missed(state.id, message.uplink.time)
        if message.is_late:
            message.position = contents.reported or prefer_gps(
                locator.locate(message.fingerprint, arrivals), contents.label
            )
            return
        sighting = sight(
            locator,
            state,
            message.heard,
            message.seconds_since_last,
            message.fingerprint,
            arrivals,
            contents,
        )
        if is_early and sighting.position.source == "gateways":
            sighting = Sighting(sighting.time, sighting.position, 0)  # too rough to raise events
        message.position = sighting.position
        if contents.fix and sighting.position.source != "gps":  # a doubted fix must not teach the model
            message.contents = contents._replace(label=None)
        gap_s = message.seconds_since_last if message.uplink.time >= state.time else None  # or misdated
        self._follow(state, sighting, contents.battery_percent, gap_s)
        state.time, state.f_cnt = message.uplink.time, message.uplink.f_cnt
        self.watch(state)

    def watch(self, state: DeviceState) -> None:
        """Take in a new or changed state."""
        self._roster.update(state)
        self._watch_silence(state)

    def _follow(
        self,
        state: DeviceState,
        sighting: Sighting,
        battery_percent: int | None,
        seconds_since_last: float | None,
    ) -> None:
        heard, position, weight, outside = sighting
        history, geofences, rooms = state.history, self._registry.geofences, self._registry.places.rooms
        changes: list[Change] = []
        # Most uplinks of a resting device change nothing that has to be saved.
        changed = not history.stay.settled or bool(history.zones.crossing or history.zones.undecided)
        if history.zones.version != geofences.version:
            changed = True
            state.last_zones(geofences)
        if history.reported_away and history.heard_live:
            changes.append(Back(*when_and_where(heard, position)))
        changed |= not history.heard_live
        history.reported_away, history.heard_live = False, True
        if battery_percent is not None and battery_percent != history.battery_percent:
            changed = True
            changes += self._check_battery(state, heard, position, battery_percent)
        last_known = history.last_known
        changed |= outside != history.outside
        changes += state.advance(sighting, seconds_since_last, rooms)
        history.zones.forget_doubts_on_arrival(changes)
        if weight:
            changes += history.zones.update(sighting, geofences)
        changed |= last_known is not history.last_known or self._pace.is_worth_saving(state)
        if changed or changes or not history.stay.settled or history.zones.crossing:
            self._events.add(state, changes)

    def _watch_silence(self, state: DeviceState) -> None:
        """Have `check_silence` look at a device that has turned away, or was last heard from outside."""
        if (state.presence == "away" or state.history.outside) and not state.history.reported_away:
            self._silent.set(state.id, state.heard + self._pace.until_stay_ends_s(state))

    def check_silence(self, receiving: bool) -> None:
        """Report devices that have left or are away. `receiving` says whether uplinks can reach us at all.

        After a restart, an outage or a jump of the date, every device seems to have been silent. So each
        first gets time to be heard.
        """
        for state in self._roster.age():
            self._watch_silence(state)
        offset_s, self._date_offset_s = self._date_offset_s, self._clock.now() - self._clock.monotonic()
        if not receiving or is_ahead(self._date_offset_s, offset_s):
            self._receiving_since = self._clock.monotonic()
        now, listened_s = self._clock.now(), self._clock.monotonic() - self._receiving_since
        for device_id in self._silent.pop_due(now, _MAX_REPORTED_AWAY_AT_ONCE):
            if silent := self._roster.states.get(device_id):
                self._judge_silence(silent, now, listened_s)

    def _judge_silence(self, state: DeviceState, now: float, listened_s: float) -> None:
        history, pace = state.history, self._pace
        while (state.presence == "away" or history.outside) and not history.reported_away:
            ends_at = state.heard + pace.until_stay_ends_s(state)
            due = max(ends_at, now + pace.listening_needed_s(state) - listened_s)
            if due > now:
                self._silent.set(state.id, due)
                return
            missing_from, changes = state.missing_from, history.stay.fall_silent(state.heard)
            if outside := history.outside:
                state.last_zones(self._registry.geofences)
                events = history.zones.leave(state.heard, outside, self._registry.geofences)
                history.outside = None
                self._roster.update(state)
            else:
                events = [Away(*when_and_where(ends_at, missing_from))]
                history.reported_away = True
            self._events.add(state, changes + events if history.heard_live else changes)

    def _check_battery(
        self, state: DeviceState, heard: float, position: StoredPosition, percent: int
    ) -> list[Change]:
        history, low_percent = state.history, self._settings.battery_low_percent
        history.battery_percent = percent
        if percent >= low_percent + BATTERY_RECOVERY_PERCENT:
            history.reported_battery_low = False
        elif percent <= low_percent and not history.reported_battery_low:
            history.reported_battery_low = True
            return [BatteryLow(*when_and_where(heard, position), percent)]
        return []
