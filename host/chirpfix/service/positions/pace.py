"""How long a silence must last to mean something, by how often the device sends."""

from statistics import median_low

from chirpfix.core.times import DAY_S
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.registry import Registry
from chirpfix.site.settings import Settings

# Each is a number of missed uplinks, and a margin for a late one.
_INTERVALS_UNTIL_EXIT = 2.25
_INTERVALS_UNTIL_STALE = 2.5
_INTERVALS_UNTIL_AWAY = 3.5
_FIRST_SILENCE_S = 26 * 3600  # a device that has been heard once may be one that sends daily
_GAPS_TO_SKIP_LONGEST = 3
_MAX_LONE_GAP_S = 8 * DAY_S  # few devices send less than weekly, so a longer gap must come twice


class Pace:
    """Each method gives seconds of silence."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self._settings = settings
        self._registry = registry

    def until_stale_s(self, state: DeviceState) -> float:
        return max(self._settings.stale_after_s, _INTERVALS_UNTIL_STALE * self._interval_s(state))

    def until_away_s(self, state: DeviceState) -> float:
        return max(self._settings.away_after_s, _INTERVALS_UNTIL_AWAY * self._interval_s(state))

    def until_missed_s(self, state: DeviceState) -> float:
        """Until the device is reported away, which waits longer while nothing tells its pace."""
        is_known = state.history.gaps_s or state.number in self._registry.intervals_s
        return max(self.until_away_s(state), 0 if is_known else _FIRST_SILENCE_S)

    def until_stay_ends_s(self, state: DeviceState) -> float:
        """Until it is missed, or, after a message from outside the survey, has evidently left."""
        history, missed_s = state.history, self.until_missed_s(state)
        if history.outside is None or not history.gaps_s:
            return missed_s
        return min(_INTERVALS_UNTIL_EXIT * max(median_low(history.gaps_s), self._set_s(state)), missed_s)

    def listening_needed_s(self, state: DeviceState) -> float:
        """How long the service must have been receiving for a silence to be the device's own."""
        shortest_s = min(self._settings.stale_after_s, self._settings.away_after_s)
        usual_s = max(shortest_s, _INTERVALS_UNTIL_AWAY * self._interval_s(state))
        return min(usual_s, self.until_stay_ends_s(state))

    def is_worth_saving(self, state: DeviceState) -> bool:
        """Whether its latest gap can matter after a restart. For most devices the settings decide."""
        gaps_s, settings = state.history.gaps_s, self._settings
        longest_s = max(gaps_s, default=0)
        return (
            len(gaps_s) <= _GAPS_TO_SKIP_LONGEST
            or _INTERVALS_UNTIL_STALE * longest_s > settings.stale_after_s
            or _INTERVALS_UNTIL_AWAY * longest_s > settings.away_after_s
        )

    def _interval_s(self, state: DeviceState) -> float:
        """A long gap, since short ones may be a burst, but not the longest, which may be an absence."""
        gaps_s = state.history.gaps_s
        *_, second_s, longest_s = sorted((0, 0, *gaps_s))
        is_all_we_have = len(gaps_s) < _GAPS_TO_SKIP_LONGEST and longest_s < _MAX_LONE_GAP_S
        return max(longest_s if is_all_we_have else second_s, self._set_s(state))

    def _set_s(self, state: DeviceState) -> float:
        return self._registry.intervals_s.get(state.number or 0, 0)
