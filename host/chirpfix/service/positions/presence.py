"""Where each device was last, how long ago, and who wants to be told when that changes."""

from __future__ import annotations

import asyncio
import heapq
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import orjson

from chirpfix.networks.clock import Clock
from chirpfix.service.positions.device_state import DeviceState, Presence
from chirpfix.service.positions.pace import Pace
from chirpfix.service.registry import Registry
from chirpfix.site.settings import Settings


class Watcher:
    """The devices that have changed. A slow reader gets each one's latest state, so no queue builds up."""

    def __init__(self, only: frozenset[str] | None) -> None:
        self._only = only
        self._changed: dict[str, DeviceState] = {}
        self._wake = asyncio.Event()

    def notify(self, state: DeviceState) -> None:
        if self._only is None or state.id in self._only:
            self._changed[state.id] = state
            self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def changes(self) -> list[DeviceState]:
        await self._wake.wait()
        self._wake.clear()
        changed, self._changed = self._changed, {}
        return list(changed.values())


class Deadlines:
    """When to look at each device next, so that nothing has to go through all of them every second."""

    def __init__(self) -> None:
        self._earliest: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def set(self, device_id: str, time: float) -> None:
        """Have the device come due at `time`, or earlier if it has an earlier deadline already."""
        if time < self._earliest.get(device_id, math.inf):
            self._earliest[device_id] = time
            heapq.heappush(self._heap, (time, device_id))

    def pop_due(self, now: float, limit: int) -> list[str]:
        due: list[str] = []
        while self._heap and self._heap[0][0] <= now and len(due) < limit:
            time, device_id = heapq.heappop(self._heap)
            if self._earliest.get(device_id) == time:
                del self._earliest[device_id]
                due.append(device_id)
        return due


class HeardDevices:
    """The devices that have been heard, by id."""

    _MAX_AGED_AT_ONCE = 10_000

    def __init__(self, settings: Settings, clock: Clock, registry: Registry) -> None:
        self.states: dict[str, DeviceState] = {}
        self.watchers: list[Watcher] = []
        self.closed = False
        self.pace = Pace(settings, registry)
        self._clock = clock
        self._registry = registry
        self._deadlines = Deadlines()
        self._aged_at = clock.now()

    def update(self, state: DeviceState) -> None:
        """Take in a new or changed state, and tell the watchers."""
        self.states[state.id] = state
        self._set_presence(state, self._clock.now())
        self._announce(state)

    def update_if_changed(self, state: DeviceState) -> None:
        """Tell the watchers of a state if it reads differently under the current registers."""
        before, state.encoded = state.encoded, b""
        if before and self.as_json(state, with_age=False)[:-1] != before:
            self._announce(state)

    def remove(self, device_id: str) -> None:
        if state := self.states.pop(device_id, None):
            state.presence = "removed"
            self._announce(state)

    def age(self) -> list[DeviceState]:
        """Let devices that have fallen silent turn stale, then away. Returns those that have changed."""
        now = self._clock.now()
        if now < self._aged_at:  # the clock was set back, and ages must not be
            for state in self.states.values():
                if state.heard > now:
                    state.heard = now - max(self._aged_at - state.heard, 0)
                    self.update(state)
        self._aged_at = now
        changed = []
        for device_id in self._deadlines.pop_due(now, self._MAX_AGED_AT_ONCE):
            if due := self.states.get(device_id):
                before = due.presence
                if self._set_presence(due, now) != before:
                    self._announce(due)
                    changed.append(due)
        return changed

    @contextmanager
    def watching(self, only: frozenset[str] | None = None) -> Iterator[Watcher]:
        """Watch all devices, or those with the ids `only`, beginning with their current states."""
        watcher = Watcher(only)
        for device_id in self.states if only is None else only & self.states.keys():
            watcher.notify(self.states[device_id])
        self.watchers.append(watcher)
        try:
            yield watcher
        finally:
            self.watchers.remove(watcher)

    def close(self) -> None:
        """Tell watchers that the service is stopping."""
        self.closed = True
        for watcher in self.watchers:
            watcher.wake()

    def describe(self, state: DeviceState) -> dict[str, Any]:
        """A device as the API gives it."""
        return self._without_age(state) | {"age_s": round(self._age_s(state), 3)}

    def as_json(self, state: DeviceState, *, with_age: bool = True) -> bytes:
        """`describe`, encoded."""
        if not state.encoded:
            # The slice leaves the object open, and frees the 4 kB that orjson keeps around each result.
            state.encoded = orjson.dumps(self._without_age(state), option=orjson.OPT_UTC_Z)[:-1]
        return state.encoded + (b',"age_s":%.3f}' % self._age_s(state) if with_age else b"}")

    def _without_age(self, state: DeviceState) -> dict[str, Any]:
        places, geofences = self._registry.places, self._registry.geofences
        last_known = None
        if state.history.last_known:
            time, position = state.history.last_known
            last_known = {"time": datetime.fromtimestamp(time, UTC), **places.describe(position)}
        return {
            "device": state.name,
            "id": state.id,
            "type": self._registry.type_of(state.number),
            "presence": state.presence,
            "time": datetime.fromtimestamp(state.time, UTC),
            "last_heard": datetime.fromtimestamp(state.heard, UTC),
            "f_cnt": state.f_cnt,
            **places.describe(state.position),
            "battery_percent": state.history.battery_percent,
            "battery_low": state.history.reported_battery_low,
            "zones": [geofences.by_number[zone].name for zone in sorted(state.zones(geofences))],
            "last_known": last_known,
        }

    def _age_s(self, state: DeviceState) -> float:
        return max(self._clock.now() - state.heard, 0)

    def _set_presence(self, state: DeviceState, now: float) -> Presence:
        stale_at = state.heard + self.pace.until_stale_s(state)
        away_at = state.heard + self.pace.until_away_s(state)
        if now >= away_at:
            state.presence = "away"
        elif now >= stale_at:
            state.presence = "stale"
            self._deadlines.set(state.id, away_at)
        else:
            state.presence = "present"
            self._deadlines.set(state.id, min(stale_at, away_at))
        return state.presence

    def _announce(self, state: DeviceState) -> None:
        state.encoded = b""
        for watcher in self.watchers:
            watcher.notify(state)
