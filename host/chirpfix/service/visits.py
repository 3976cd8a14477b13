"""Visits that are under way.

A visit is the uplinks that reach this server between its start and its stop, and is stored under their own
times. So neither a phone's clock nor a network server's can shift it, and a crash cannot leave it open.
"""

import asyncio
import statistics
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.networks.clock import Clock
from chirpfix.site.labels import Labels, Visit
from chirpfix.site.micros import from_micros

DEFAULT_TARGET = 20  # benchmarks/visit_length.py
MAX_TARGET = 1000
USUAL_PACE_S = 6
# Longer than a burst's pause at SF11, and shorter than a beacon's pause between routine uplinks.
WAIT_FOR_BURST_S = 150
_MIN_IN_A_BURST = 3
_MIN_SILENCE_S = 30
_SILENT_PACES = 4
_REPLAY_S = 30  # an uplink that took this much longer than others was held up, and sent from elsewhere

Outcome = Literal["complete", "stopped", "silent", "no_burst"]


@dataclass
class Stay:
    device: str
    place: str
    target: int
    last_news: float
    times: list[float] = field(default_factory=list)
    gateways: Counter[str] = field(default_factory=Counter)
    sent: int = 0  # counts lost uplinks too, so that the visit ends with the burst
    f_cnt: int | None = None
    outcome: Outcome | None = None
    visit: int = 0
    unsaved: bool = False

    @property
    def pace_s(self) -> float:
        gaps = [later - earlier for earlier, later in pairwise(self.times[-10:])]
        return statistics.median_low(gaps) if len(self.times) >= _MIN_IN_A_BURST else USUAL_PACE_S

    @property
    def deadline(self) -> float:
        if len(self.times) < _MIN_IN_A_BURST:
            return self.last_news + WAIT_FOR_BURST_S
        return self.last_news + max(_SILENT_PACES * self.pace_s, _MIN_SILENCE_S)

    def end(self, outcome: Outcome) -> None:
        self.outcome = self.outcome or outcome
        self.unsaved = bool(self.times)

    def expire(self, now: float) -> None:
        if not self.outcome and now > self.deadline:
            self.end("silent" if len(self.times) >= _MIN_IN_A_BURST else "no_burst")


class Visiting:
    def __init__(self, labels: Labels, clock: Clock) -> None:
        self.stays: dict[str, Stay] = {}  # the latest of each device, by its id
        self._replaced: list[Stay] = []
        self._labels = labels
        self._clock = clock
        self._delays: deque[float] = deque(maxlen=100)

    def start(self, device_id: str, name: str, place: str, target: int) -> None:
        if last := self.stays.get(device_id):
            last.expire(self._clock.now())
            if not last.outcome:
                raise ChirpfixError(f"{name} is still visiting {last.place}. Stop that visit first")
            self._replaced.append(last)
        self.stays[device_id] = Stay(name, place, target, self._clock.now())

    def stop(self, device_id: str) -> None:
        if (stay := self.stays.get(device_id)) and not stay.outcome:
            stay.end("stopped")

    def hear(self, uplink: Uplink, now: float, gateway_name: Callable[[str], str]) -> None:
        self._delays.append(now - uplink.time)
        if (stay := self.stays.get(uplink.device)) is None:
            return
        stay.expire(now)
        if stay.outcome or now - uplink.time > min(self._delays) + _REPLAY_S:
            return
        counted = uplink.f_cnt is not None and stay.f_cnt is not None
        step = (uplink.f_cnt or 0) - (stay.f_cnt or 0) if counted else 1
        stay.sent += step if 0 < step <= stay.target else 1  # after a power cut the counter leaps
        stay.f_cnt, stay.last_news = uplink.f_cnt, now
        if stay.sent <= stay.target:
            stay.times.append(uplink.time)
            stay.gateways.update(gateway_name(reception[0]) for reception in uplink.receptions)
            stay.unsaved = True
        if stay.sent >= stay.target:
            stay.end("complete")

    def due(self) -> list[Stay]:
        """End the visits whose beacon has fallen silent, and give those that have something to store."""
        for stay in self.stays.values():
            stay.expire(self._clock.now())
        self._replaced = [stay for stay in self._replaced if stay.unsaved]
        return [stay for stay in (*self._replaced, *self.stays.values()) if stay.unsaved]

    async def save(self, stays: list[Stay]) -> None:
        visits = []
        for stay in stays:
            ends = from_micros(round(min(stay.times) * 1e6)), from_micros(round(max(stay.times) * 1e6))
            # Without a burst, nothing says that the beacon was still there when it sent.
            undone = stay.outcome == "no_burst"
            visits.append(replace(Visit.new(stay.device, stay.place, *ends), id=stay.visit, undone=undone))
            stay.unsaved = False
        try:
            ids = await asyncio.to_thread(self._labels.put_visits, visits)
        except ChirpfixError:
            for stay in stays:
                stay.unsaved = True
            raise
        for stay, number in zip(stays, ids, strict=True):
            stay.visit = number
