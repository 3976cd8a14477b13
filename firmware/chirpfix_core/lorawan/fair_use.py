"""The Things Network's fair use: 30 s of uplinks and ten downlinks in any 24 hours.

The device's clock stands still while it has no power, so nothing expires then. Each entry therefore notes
how far the network's time was ahead of the clock; when the network next tells the time, the difference is
how long the power was off.
"""

AIRTIME_MS = 30_000
DOWNLINKS = 10

_MINUTE_MS = 60_000
_ENTRY_MINUTES = 60
_DAY_MINUTES = 24 * 60 + 30  # a clock may run 2% fast
LAPSE_MS = (_DAY_MINUTES + _ENTRY_MINUTES) * _MINUTE_MS  # the longest that anything stays counted
_MAX_ENTRIES = 27
_EXPIRY, _AIRTIME, _DOWNLINKS, _AHEAD = range(4)


class FairUse:
    def __init__(self) -> None:
        self.entries: list[list[int]] = []  # oldest first; times in minutes
        self.ahead = 0  # minutes, or 0 if the network has not told the time since power-on

    def airtime_left_ms(self, now_ms: int) -> int:
        return max(AIRTIME_MS - self._spent(now_ms, _AIRTIME), 0)

    def downlinks_left(self, now_ms: int) -> int:
        return max(DOWNLINKS - self._spent(now_ms, _DOWNLINKS), 0)

    def ready_ms(self, now_ms: int, airtime_ms: int, downlinks: int) -> int:
        """When this much airtime and this many downlinks will be available, or 0 if they are now."""
        airtime_ms += self._spent(now_ms, _AIRTIME)
        downlinks += self._spent(now_ms, _DOWNLINKS) if downlinks else 0
        ready = 0
        for entry in self.entries:
            if airtime_ms <= AIRTIME_MS and downlinks <= DOWNLINKS:
                break
            airtime_ms -= entry[_AIRTIME]
            downlinks -= entry[_DOWNLINKS]
            ready = entry[_EXPIRY] * _MINUTE_MS
        return ready

    def spend(self, now_ms: int, airtime_ms: int, downlinks: int) -> None:
        entries = self.entries
        expiry = now_ms // _MINUTE_MS + 1 + _DAY_MINUTES
        if not entries or entries[-1][_EXPIRY] < expiry or entries[-1][_AHEAD] != self.ahead:
            entries.append([expiry + _ENTRY_MINUTES - 1, 0, 0, self.ahead])
        entries[-1][_AIRTIME] += airtime_ms
        entries[-1][_DOWNLINKS] += downlinks
        if len(entries) > _MAX_ENTRIES:
            oldest = entries.pop(0)
            entries[0][_AIRTIME] += oldest[_AIRTIME]
            entries[0][_DOWNLINKS] += oldest[_DOWNLINKS]

    def learn_time(self, now_ms: int, network_s: int) -> None:
        self.ahead = (network_s - now_ms // 1000) // 60
        for entry in self.entries:
            if entry[_AHEAD]:
                entry[_EXPIRY] -= max(self.ahead - entry[_AHEAD] - 1, 0)
            entry[_AHEAD] = self.ahead
        self.entries.sort()

    def _spent(self, now_ms: int, column: int) -> int:
        while self.entries and self.entries[0][_EXPIRY] * _MINUTE_MS <= now_ms:
            self.entries.pop(0)
        return sum([entry[column] for entry in self.entries])
