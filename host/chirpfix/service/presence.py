"""Where each device was last, how long ago, and who wants to be told when that changes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import orjson

from chirpfix.core.messages import Position
from chirpfix.networks.clock import Clock
from chirpfix.site.settings import Settings

Presence = Literal["present", "stale", "away", "removed"]


@dataclass(slots=True, eq=False)
class DeviceState:
    """`time` is the network's, and `heard` the same but never ahead of our own clock."""

    id: str
    name: str
    time: float
    heard: float
    f_cnt: int | None
    position: Position
    presence: Presence = "present"
    encoded: bytes = b""  # kept from one change to the next, since every watcher is sent the same

    def describe(self) -> dict[str, Any]:
        """As HTTP and MQTT give it, without its age."""
        return {
            "device": self.name,
            "id": self.id,
            "presence": self.presence,
            "time": datetime.fromtimestamp(self.time, UTC),
            "f_cnt": self.f_cnt,
            **self.position._asdict(),
        }

    def as_json(self, more: bytes = b"") -> bytes:
        # The slice also frees the 4 kB that orjson keeps around each result.
        self.encoded = self.encoded or orjson.dumps(self.describe(), option=orjson.OPT_UTC_Z)[:-1]
        return b"%b%b}" % (self.encoded, more)


class Watcher:
    """The devices that have changed. A slow reader gets each one's latest state, and so costs no memory."""

    def __init__(self, only: frozenset[str] | None) -> None:
        self._only = only
        self._changed: dict[str, DeviceState] = {}
        self._wake = asyncio.Event()

    def tell(self, state: DeviceState) -> None:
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


class Roster:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.states: dict[str, DeviceState] = {}
        self.closed = False
        self._settings = settings
        self._clock = clock
        self.watchers: list[Watcher] = []

    def update(self, state: DeviceState) -> None:
        self.states[state.id] = state
        state.presence = self._presence(self._clock.now() - state.heard)
        self._announce(state)

    def remove(self, device_id: str) -> None:
        if state := self.states.pop(device_id, None):
            state.presence = "removed"
            self._announce(state)

    def age(self) -> None:
        """Let devices that have fallen silent turn stale, then away."""
        now = self._clock.now()
        for state in self.states.values():
            if state.presence != self._presence(now - state.heard):
                self.update(state)

    @contextmanager
    def watching(self, only: frozenset[str] | None = None) -> Iterator[Watcher]:
        """Watch all devices, or those with the ids `only`, beginning with their present states."""
        watcher = Watcher(only)
        for state in self.states.values():
            watcher.tell(state)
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
        return state.describe() | {"age_s": round(self._age_s(state), 3)}

    def as_json(self, state: DeviceState) -> bytes:
        """`describe`, encoded."""
        return state.as_json(b',"age_s":%.3f' % self._age_s(state))

    def _age_s(self, state: DeviceState) -> float:
        return max(self._clock.now() - state.heard, 0)

    def _presence(self, age: float) -> Presence:
        if age >= self._settings.away_after_s:
            return "away"
        return "stale" if age >= self._settings.stale_after_s else "present"

    def _announce(self, state: DeviceState) -> None:
        state.encoded = b""
        for watcher in self.watchers:
            watcher.tell(state)
