"""Noticing that a gateway is down. A model would take its silence to mean that devices are far away."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

# Forwarders send a keep-alive every 5 or 10 s.
KEEP_ALIVE_TIMEOUT_S = 35
# A run of misses must be about this unlikely for a working gateway.
_MAX_CHANCE = 1e-7
# Misses count only where the gateway has been hearing at least this share of the messages.
_MIN_HEARD_SHARE = 0.8
_SIMILAR_DB = 10
_MAX_SITUATIONS = 20_000

Readings = Sequence[tuple[int, int, int]]


class _Situation:
    """Messages that the other gateways heard alike, and how often each gateway heard or missed them."""

    __slots__ = ("heard", "missed")

    def __init__(self) -> None:
        self.heard: dict[int, int] = {}
        self.missed: Counter[int] = Counter()


class Outages:
    """A gateway is down if its keep-alives stop, or if it keeps missing messages like those it used to hear.

    The second sign needs nothing from the network, and also catches a dead radio on a running Pi. It does not
    mistake devices that have moved away for an outage, since the other gateways then hear them differently.
    """

    def __init__(self, now: float) -> None:
        self.last_heard: dict[int, float] = {}
        self.offline: set[int] = set()
        self.deaf: set[int] = set()
        self._started = now
        self._situations: dict[tuple[int, ...], _Situation] = {}
        self._surprise: dict[int, float] = {}

    @property
    def down(self) -> set[int]:
        return self.offline | self.deaf

    def check_keep_alives(self, last_seen: Mapping[int, float | None], now: float) -> None:
        """`last_seen` has every gateway that should send keep-alives, with None if it has not yet."""
        self.offline = {
            gateway
            for gateway, seen in last_seen.items()
            if now - max(seen or self._started, self.last_heard.get(gateway, 0)) > KEEP_ALIVE_TIMEOUT_S
        }

    def observe(self, readings: Readings, sf: int, excused: Collection[int], now: float) -> list[int]:
        """Learn from one message's `readings`, strongest first. `excused` gateways were transmitting.

        Returns the gateways that were down for it, those most likely to have heard it first.
        """
        heard = [reading[0] for reading in readings]
        for gateway in heard:
            self.last_heard[gateway] = now
        if self.offline or self._surprise:
            self.offline.difference_update(heard)
            self.deaf.difference_update(heard)
            for gateway in heard:
                self._surprise.pop(gateway, None)
        if not readings:
            return sorted(self.down)
        # A gateway's own reading cannot be part of the situation in which it is expected.
        first, second, third = (*heard, 0, 0)[:3]
        if second:
            for own, other in ((first, readings[1]), (second, readings[0])):
                counts = self._situation(sf, other, third).heard
                counts[own] = counts.get(own, 0) + 1
        situation = self._situation(sf, readings[0], second)
        counts = situation.heard
        for gateway in heard[2:]:
            counts[gateway] = counts.get(gateway, 0) + 1
        for gateway in counts.keys() - heard:
            if gateway not in excused and gateway not in self.deaf and gateway not in self.offline:
                self._note_miss(gateway, situation)
        if not (self.offline or self.deaf):
            return []
        return sorted(self.down, key=lambda gateway: (-counts.get(gateway, 0), gateway))

    def resume(self, deaf: Collection[int]) -> None:
        """Start live operation after replaying stored messages, with the gateways `deaf` still down."""
        self.last_heard.clear()
        self.deaf = set(deaf)
        self._surprise = dict.fromkeys(deaf, math.inf)

    def _situation(self, sf: int, strongest: tuple[int, int, int], next_gateway: int) -> _Situation:
        """`next_gateway` heard the message next best, and is 0 if none did."""
        key = sf, strongest[0], strongest[1] // _SIMILAR_DB, next_gateway
        if (situation := self._situations.get(key)) is None:
            if len(self._situations) == _MAX_SITUATIONS:
                del self._situations[next(iter(self._situations))]
            situation = self._situations[key] = _Situation()
        return situation

    def _note_miss(self, gateway: int, situation: _Situation) -> None:
        situation.missed[gateway] = missed = situation.missed[gateway] + 1
        chance = missed / (situation.heard[gateway] + missed + 1)  # Laplace's rule of succession
        if chance <= 1 - _MIN_HEARD_SHARE:
            self._surprise[gateway] = surprise = self._surprise.get(gateway, 0) - math.log(chance)
            if surprise > -math.log(_MAX_CHANCE):
                self.deaf.add(gateway)
