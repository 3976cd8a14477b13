"""Storing live messages in batches, off the event loop. They wait while the database is unavailable."""

import asyncio
import logging
from collections import Counter

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.times import micros
from chirpfix.service.uplinks.message import LiveMessage
from chirpfix.site import Site
from chirpfix.site.messages.live import Record
from chirpfix.site.messages.receptions import pack

log = logging.getLogger(__name__)

# Some 150 MB: a minute at 4,000 uplinks a second, and days on an ordinary site.
MAX_WAITING = 250_000
_BATCH = 4096


class Recorder:
    def __init__(self, site: Site, drops: Counter[str]) -> None:
        self.waiting: list[Record] = []
        self.stored = 0
        self.fault: str | None = None
        self._site = site
        self._drops = drops
        self._storing = asyncio.Lock()

    def record(self, message: LiveMessage) -> None:
        uplink, device = message.uplink, message.device
        name = uplink.device_name or uplink.device
        self.add(
            Record(
                device.number if device else (name, uplink.device if name != uplink.device else None),
                micros(uplink.time),
                uplink.f_cnt,
                uplink.sf,
                uplink.frequency_hz / 1e6 if uplink.frequency_hz else None,
                pack(message.signals),
                message.unregistered,
                message.absent,
                message.position,
                message.contents.label,
                uplink.replaces_ghosts,
                message.arrivals,
                uplink.scan,
                uplink.is_stored_scan and message.is_late,
            )
        )

    def add(self, record: Record) -> None:
        if len(self.waiting) < MAX_WAITING:
            self.waiting.append(record)
        else:
            self._drops["store_backlog_full"] += 1

    async def flush(self) -> None:
        """Store what is waiting. If the database is unavailable it keeps waiting, and `fault` says why."""
        async with self._storing:
            left = len(self.waiting)
            try:
                while left:
                    batch = self.waiting[: min(left, _BATCH)]
                    await self._store(batch)
                    del self.waiting[: len(batch)]
                    left -= len(batch)
            except DatabaseUnavailable as error:
                if self.fault is None:
                    log.warning("%s. Messages are held in memory until it can be written.", error)
                self.fault = str(error)
            else:
                if self.fault:
                    log.info("The database can be written again.")
                self.fault = None

    async def _store(self, batch: list[Record]) -> None:
        try:
            stored, drops = await asyncio.to_thread(self._site.located.store, batch)
        except DatabaseUnavailable:
            raise
        except ChirpfixError as error:
            # One message that cannot be stored must not take the others with it.
            if len(batch) == 1:
                log.warning("A message cannot be stored: %s", error)
                self._drops["unstorable_uplink"] += 1
            else:
                await self._store(batch[: len(batch) // 2])
                await self._store(batch[len(batch) // 2 :])
        else:
            self.stored += stored
            self._drops.update(drops)
