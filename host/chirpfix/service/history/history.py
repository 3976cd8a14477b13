"""The history of a site that is being served."""

import asyncio
from datetime import datetime
from typing import Any

from chirpfix.service.history import queries
from chirpfix.service.history.monitor import Monitor
from chirpfix.service.history.relocation import Relocation
from chirpfix.service.history.usage import Usage
from chirpfix.service.live_site import LiveSite
from chirpfix.site.registers.devices import Device

Rows = list[dict[str, Any]]


class History:
    """`monitor` and `relocation` make it. The methods read it, as the functions of `queries` describe."""

    def __init__(self, live: LiveSite) -> None:
        self.monitor = Monitor(live)
        self.relocation = Relocation(live, self.monitor)
        self._live = live

    def usage(self, device_type: str | None = None) -> Usage:
        return Usage(self._live, device_type)

    async def stays(
        self, device: Device, after: datetime | None, before: datetime | None, limit: int
    ) -> Rows:
        site, places = self._live.site, self._live.registry.places
        now = self._live.clock.now()
        return await asyncio.to_thread(queries.device_stays, site, places, device, after, before, now, limit)

    async def positions(
        self, device: Device, after: datetime | None, before: datetime | None, limit: int, *, smooth: bool
    ) -> Rows:
        site, places = self._live.site, self._live.registry.places
        model = self._live.locator.site_model if smooth else None
        return await asyncio.to_thread(
            queries.device_positions, site, places, device, after, before, limit, model
        )

    async def occupants(
        self, path: str, first: datetime, last: datetime, device_type: str | None = None
    ) -> Rows:
        site, registry = self._live.site, self._live.registry
        return await asyncio.to_thread(
            queries.occupants,
            site,
            registry.places,
            registry.devices,
            path,
            first,
            last,
            self._live.clock.now(),
            registry.type_named(device_type),
        )
