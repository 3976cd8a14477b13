"""Learning the gateways' timing from the stored messages, and leaving out those that are faulty."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from chirpfix.core.errors import DatabaseUnavailable
from chirpfix.drift.timing import MAX_MESSAGES, describe_fault, learn_timing
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.timing import Fault, Timing
from chirpfix.model.model import Model
from chirpfix.service.live_site import LiveSite
from chirpfix.service.watches.drift import INTERVAL_S
from chirpfix.site.labels.sources import recent_messages

_GROWTH = 0.5  # of the messages that were learnt from: this many new ones do not wait for the interval
_SOLVER_WAIT_S = 1  # enough to load it from Numba's cache, so a restart locates its first uplinks in full

log = logging.getLogger(__name__)


class TimingWatch:
    """It keeps the timing of the registry's `gateway_maps` up to date."""

    def __init__(self, live: LiveSite) -> None:
        self._site = live.site
        self._registry = live.registry
        self._solver = live.solver
        self._checked: tuple[Model | None, list[GatewayMap]] = None, []
        self._last_message = 0
        self._due = 0.0

    def advice(self, gateway: int) -> str | None:
        fault = _faults(self._registry.gateway_maps).get(gateway)
        return describe_fault(self._registry.gateways[gateway].name, fault) if fault else None

    async def check(self, model: Model | None) -> None:
        """Learn again if a check is due, or if the model, the gateways or many of the messages are new."""
        maps = self._registry.gateway_maps
        if not maps:
            return
        with suppress(DatabaseUnavailable):  # the recorder reports it
            last_message = await asyncio.to_thread(self._site.last_message_id)
            new = abs(last_message - self._last_message)
            is_due = new > _GROWTH * min(self._last_message, 10 * MAX_MESSAGES)
            if not (is_due or (new and time.monotonic() > self._due) or (model, maps) != self._checked):
                return
            has_stamps = await asyncio.to_thread(self._site.timeline.has_arrival_times, MAX_MESSAGES)
            if has_stamps and not self._solver.is_ready:
                await asyncio.wait([self._solver.prepare()], timeout=_SOLVER_WAIT_S)
                if not self._solver.is_ready:
                    return
            names = {gateway.name: number for number, gateway in self._registry.gateways.items()}
            timed = await asyncio.to_thread(
                lambda: [self._timed(each, names, model, has_stamps) for each in maps]
            )
            if self._registry.gateway_maps is maps:
                self._registry.gateway_maps, self._checked = timed, (model, timed)
                self._last_message, self._due = last_message, time.monotonic() + INTERVAL_S
                for gateway in _faults(timed).keys() - _faults(maps).keys():
                    log.warning("%s", self.advice(gateway))

    def _timed(
        self, gateways: GatewayMap, numbers: dict[str, int], model: Model | None, has_stamps: bool
    ) -> GatewayMap:
        """The model's delays and noise count if it has any. Faults are those of the latest messages."""
        timing = Timing()
        # Without stamps, only a gateway that is far from others can be found at fault.
        if gateways.spans_far or has_stamps:
            points = {name: gateways.points[n] for name, n in numbers.items() if n in gateways.points}
            messages = recent_messages(self._site, MAX_MESSAGES)
            timing = learn_timing(messages, points, gateways.geographic).by(numbers)
        if trained := model and model.tracker().gateways:
            known = trained.timing_for(gateways.points)
            unjudged = {n: fault for n, fault in known.faults.items() if n not in timing.gateways}
            timing = replace(known if known.gateways else timing, faults=unjudged | dict(timing.faults))
        if timing == gateways.timing:
            return gateways  # a new map has every centroid's track start afresh
        return GatewayMap(gateways.points, gateways.geographic, timing)


def _faults(maps: list[GatewayMap]) -> dict[int, Fault]:
    return {gateway: fault for each in maps for gateway, fault in each.timing.faults.items()}
