"""The time that a source runs on, so that a simulation can supply its own."""

import asyncio
import heapq
import itertools
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any


class Clock:
    """Real time."""

    is_real = True

    def now(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds on a clock that is not affected by setting the date."""
        return time.monotonic()

    def call_later(self, seconds: float, action: Callable[[], object]) -> None:
        asyncio.get_running_loop().call_later(seconds, action)

    def call_after(self, work: Future[Any], action: Callable[[], object]) -> None:
        """Run `action` on the event loop once a thread has finished `work`."""
        loop = asyncio.get_running_loop()
        work.add_done_callback(lambda _: loop.call_soon_threadsafe(action))


class VirtualClock(Clock):
    """Time that passes only in `advance`, which must be called on the event loop's thread."""

    is_real = False

    def __init__(self, start: float) -> None:
        self._now = start
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self._now

    def call_later(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (self._now + seconds, next(self._order), action))

    def call_after(self, work: Future[Any], action: Callable[[], object]) -> None:
        wait([work])  # work takes no virtual time
        action()

    @property
    def next_due(self) -> float:
        """When the next action falls due, or infinity."""
        return self._timers[0][0] if self._timers else math.inf

    def advance(self, seconds: float) -> None:
        """Move on, running each action that falls due at its own time."""
        end = self._now + seconds
        while self._timers and self._timers[0][0] <= end:
            self._now, _, action = heapq.heappop(self._timers)
            action()
        self._now = end
