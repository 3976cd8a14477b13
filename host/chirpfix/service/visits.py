"""Visits that are under way.

A visit is the uplinks that reach this server between its start and its stop. It is stored with their own
times and with the range of their message ids. So no clock can shift it, and a crash cannot leave it open.
"""

import asyncio
import math
import statistics
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.times import MAX_CLOCK_SKEW_S, micros
from chirpfix.service.live_site import LiveSite
from chirpfix.service.uplinks.message import LiveMessage
from chirpfix.site.labels.visits import Visit
from chirpfix.site.registers.devices import Device

DEFAULT_TARGET = 20  # chosen with benchmarks/visit_length.py
MAX_TARGET = 1000
USUAL_INTERVAL_S = 6
# Longer than a burst's pause at SF11, and shorter than a beacon's pause between routine uplinks.
BURST_TIMEOUT_S = 150
_MIN_UPLINKS_IN_BURST = 3
_MIN_SILENCE_S = 30
_SILENT_INTERVALS = 4
# An uplink that took this much longer to arrive than others was queued, and may come from another place.
_MAX_EXTRA_DELAY_S = 30
# A bought tracker sends its scans at its own pace, and has no burst. Its visit lasts about this long.
_PACED_VISIT_S = 300
_MIN_PACED_TARGET = 3  # so that one failed or odd scan does not stand for a place
_UPLINKS_TO_TELL_PACE = 10
_STATE_KEY = "visits"

Outcome = Literal["complete", "stopped", "silent", "no_burst", "interrupted"]


@dataclass
class LiveVisit:
    """A visit that is running, or has an `outcome`. `device` and `place` are the site's numbers."""

    device: int
    place: int
    target: int
    messages: int = 0
    outcome: Outcome | None = None
    first_message: int = 0
    last_activity: float = 0  # on the monotonic clock
    times: list[float] = field(default_factory=list)
    gateways: Counter[str] = field(default_factory=Counter)
    sent: int = 0  # counts lost uplinks too, so that the visit ends with the burst
    f_cnt: int | None = None
    stored_id: int = 0
    unsaved: bool = False
    pace_s: float | None = None  # of a device that has no burst

    @property
    def interval_s(self) -> float:
        if len(self.times) < _MIN_UPLINKS_IN_BURST:
            return self.pace_s or USUAL_INTERVAL_S
        return statistics.median_low(later - earlier for earlier, later in pairwise(self.times[-10:]))

    @property
    def deadline(self) -> float:
        if self.messages < _MIN_UPLINKS_IN_BURST:
            return self.last_activity + max(BURST_TIMEOUT_S, _SILENT_INTERVALS * (self.pace_s or 0))
        return self.last_activity + max(_SILENT_INTERVALS * self.interval_s, _MIN_SILENCE_S)

    def seconds_left(self, now: float) -> float:
        """Until the burst should end, or until the timeout if it has not begun."""
        has_begun = self.messages or self.pace_s
        return (self.target - self.sent) * self.interval_s if has_begun else self.deadline - now

    def end(self, outcome: Outcome) -> None:
        if not self.outcome:
            self.outcome, self.unsaved = outcome, True

    def expire(self, now: float) -> None:
        if now > self.deadline:
            self.end("silent" if self.pace_s or self.messages >= _MIN_UPLINKS_IN_BURST else "no_burst")

    def to_store(self) -> Visit:
        start, end = micros(min(self.times)), micros(max(self.times))
        return Visit.new(self.device, self.place, start, end)._replace(
            id=self.stored_id,
            first_message=self.first_message,
            # Without a burst, nothing shows that the beacon was still at the place when it sent.
            undone=self.outcome == "no_burst",
        )


class LiveVisits:
    def __init__(self, live: LiveSite) -> None:
        # The latest visit of each device, by the id that its uplinks carry.
        self.latest = {
            key: LiveVisit(**saved, outcome="interrupted")
            for key, saved in (live.site.state.load(_STATE_KEY) or {}).items()
        }
        self._replaced: list[LiveVisit] = []
        self._site = live.site
        self._clock = live.clock
        self._recorder = live.recorder
        self._registry = live.registry
        self._saving = asyncio.Lock()
        self._delays: deque[tuple[float, float]] = deque(maxlen=100)

    def running(self) -> list[LiveVisit]:
        return [visit for visit in self.latest.values() if not visit.outcome]

    async def start(self, device: Device, place: int, target: int | None = None) -> None:
        """Label the device's next `target` uplinks with the place of that number.

        By default they are a burst, or what a tracker of scans sends in a few minutes.
        """
        await self._recorder.flush()
        pace_s = await asyncio.to_thread(self._pace_s, device)
        paced_target = max(math.ceil(_PACED_VISIT_S / (pace_s or USUAL_INTERVAL_S)), _MIN_PACED_TARGET)
        target = target or min(paced_target, DEFAULT_TARGET)
        first_message = await asyncio.to_thread(self._site.last_message_id) + 1
        now = self._clock.monotonic()
        if previous := self.latest.get(device.id):
            previous.expire(now)
            if not previous.outcome:
                raise ChirpfixError(f"{device.name} is still visiting a place. Stop that visit first.")
            self._replaced.append(previous)
        self.latest[device.id] = LiveVisit(
            device.number,
            place,
            target,
            first_message=first_message,
            last_activity=now,
            unsaved=True,
            pace_s=pace_s,
        )
        await self.save()

    def _pace_s(self, device: Device) -> float | None:
        """The usual time between the uplinks of a tracker that sends scans. None for any other device."""
        until = micros(self._clock.now() + MAX_CLOCK_SKEW_S)
        recent = self._site.past.latest(device.number, until, _UPLINKS_TO_TELL_PACE)
        if device.board or not any(message.scan for message in recent):
            return None
        gaps = [(later.time - earlier.time) / 1e6 for earlier, later in pairwise(recent)]
        return max(statistics.median_high(gaps or [_PACED_VISIT_S]), 1)

    async def stop(self, device: Device) -> None:
        for visit in self.running():
            if visit.device == device.number:
                visit.end("stopped")
        await self.save()

    async def forget(self, devices: set[int]) -> None:
        """Drop the visits of devices whose history was erased."""
        async with self._saving:
            self.latest = {key: visit for key, visit in self.latest.items() if visit.device not in devices}
            self._replaced = [visit for visit in self._replaced if visit.device not in devices]
            await asyncio.to_thread(self._site.state.save, _STATE_KEY, self._unfinished())

    def count(self, message: LiveMessage) -> None:
        """Add an uplink to its device's visit, if one is running."""
        if message.is_late or message.uplink.is_stored_scan:
            return
        uplink, now = message.uplink, self._clock.monotonic()
        self._delays.append((message.now - uplink.time, now - uplink.time))
        visit = self.latest.get(uplink.device)
        if visit is None:
            return
        visit.expire(now)
        if visit.outcome or self._last_was_queued():
            return
        step = 1 if uplink.f_cnt is None or visit.f_cnt is None else uplink.f_cnt - visit.f_cnt
        visit.sent += step if 0 < step <= visit.target else 1  # the counter jumps after a power cut
        visit.f_cnt, visit.last_activity = uplink.f_cnt, now
        if visit.sent <= visit.target:
            visit.times.append(uplink.time)
            visit.messages += 1
            visit.gateways.update(self._gateway_name(reception.gateway) for reception in uplink.receptions)
            visit.unsaved = True
        if visit.sent >= visit.target:
            visit.end("complete")

    def _gateway_name(self, key: str) -> str:
        return gateway.name if (gateway := self._registry.gateway_by_key.get(key)) else key

    def _last_was_queued(self) -> bool:
        """Both clocks must agree, because setting the date changes the delays that one of them measures."""
        by_clock = zip(*self._delays, strict=True)
        return all(delays[-1] > min(delays) + _MAX_EXTRA_DELAY_S for delays in by_clock)

    async def save(self) -> None:
        """End the visits whose beacon has fallen silent, and store what has changed.

        While the database is unavailable, the changes wait for the next call. The recorder reports the cause.
        """
        async with self._saving:
            for visit in self.running():
                visit.expire(self._clock.monotonic())
            self._replaced = [visit for visit in self._replaced if visit.unsaved]
            changed = [visit for visit in (*self._replaced, *self.latest.values()) if visit.unsaved]
            if not changed:
                return
            for visit in changed:
                visit.unsaved = False
            saved = False
            try:
                with suppress(DatabaseUnavailable):
                    saved = await self._store([visit for visit in changed if visit.times])
            finally:
                for visit in changed:
                    visit.unsaved |= not saved

    async def _store(self, visits: list[LiveVisit]) -> bool:
        # The rows are made before the flush, so that each of their messages has an id after it.
        rows = [visit.to_store() for visit in visits]
        await self._recorder.flush()
        if self._recorder.fault:
            return False
        last_message = await asyncio.to_thread(self._site.last_message_id)
        rows = [row._replace(last_message=last_message) for row in rows]
        for visit, number in zip(visits, await asyncio.to_thread(self._site.visits.put, rows), strict=True):
            visit.stored_id = number
        await asyncio.to_thread(self._site.state.save, _STATE_KEY, self._unfinished())
        return True

    def _unfinished(self) -> dict[str, dict[str, Any]]:
        """What the page needs after a restart, to say which visits were cut short."""
        return {
            key: {name: getattr(visit, name) for name in ("device", "place", "target", "messages")}
            for key, visit in self.latest.items()
            if visit.outcome in (None, "interrupted")
        }
