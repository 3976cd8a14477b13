"""Logging gateways' outages, and raising events for those that last."""

import logging

from chirpfix.core.times import micros
from chirpfix.networks.source import Source
from chirpfix.service.live_site import LiveSite
from chirpfix.service.watches.outages import Outages
from chirpfix.site.history.events import GatewayDown, GatewayUp

log = logging.getLogger(__name__)

# Longer than a gateway needs to reboot, and than a restarted service needs to notice that one is still down.
LASTING_S = 120


class GatewayWatch:
    def __init__(self, live: LiveSite, source: Source, outages: Outages) -> None:
        self._outages = outages
        self._source = source
        self._registry = live.registry
        self._events = live.events
        self._reported_down = live.site.events.gateways_reported_down()
        self._logged_down: set[int] = set()
        self._changed_at: dict[int, float] = {}

    @property
    def all_down(self) -> bool:
        in_use = self._registry.gateways.keys() - self._registry.removed_gateways
        return bool(in_use) and in_use <= self._outages.down

    def check(self) -> None:
        clock, gateways = self._source.clock, self._registry.gateways
        if (seen := self._source.gateways_seen()) is not None:
            in_use = (gateway for gateway in gateways.values() if not gateway.removed)
            expected = {gateway.number: seen.get(gateway.eui) for gateway in in_use if gateway.eui}
            self._outages.check_keep_alives(expected, clock.now())
        down, removed = self._outages.down, set(self._registry.removed_gateways)
        for number in sorted((down ^ self._logged_down) - removed):
            log.warning("Gateway %s is %s.", gateways[number].name, "down" if number in down else "up again")
        self._logged_down = down

        changed = sorted((down ^ self._reported_down) - removed)
        self._changed_at = {number: self._changed_at.get(number, clock.monotonic()) for number in changed}
        for number in changed:
            lasted_s = clock.monotonic() - self._changed_at[number]
            if lasted_s >= LASTING_S:
                change = GatewayDown if number in down else GatewayUp
                self._events.add(None, [change(micros(clock.now() - lasted_s), number)])
                self._reported_down ^= {number}
                del self._changed_at[number]
