"""Starting, keeping up and stopping the parts of the live service."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

import filelock

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.clock import Clock
from chirpfix.networks.factory import DEFAULT_UDP, open_source
from chirpfix.service.drift_watch import DriftWatch
from chirpfix.service.mqtt import Publisher
from chirpfix.service.pipeline import Pipeline
from chirpfix.service.presence import Roster
from chirpfix.service.recorder import Recorder
from chirpfix.service.registry import Registry
from chirpfix.service.trackers import Locating
from chirpfix.service.visits import LiveVisits
from chirpfix.site import Site
from chirpfix.site.database import DatabaseUnavailable
from chirpfix.site.live import last_sightings, recent_hearings
from chirpfix.survey.trainer import Trainer

log = logging.getLogger(__name__)

FLUSH_INTERVAL_S = 0.25
REFRESH_INTERVAL_S = 1
_MESSAGES_TO_LEARN_FROM = 10_000


class Service:
    """`async with Service(site) as service:` serves the site until the block ends.

    Uplinks, ages and outages follow `clock`. Storing, and looking for changes to the site, go by real time;
    on a virtual clock, `await service.settle()` does both at once.
    """

    def __init__(self, site: Site, udp: tuple[str, int] = DEFAULT_UDP, clock: Clock | None = None) -> None:
        self.site = site
        self.clock = clock or Clock()
        self.drops: Counter[str] = Counter()
        self.source = open_source(site, udp, self.clock)
        self.roster = Roster(site.settings, self.clock)
        self.drift = DriftWatch(site)
        self.recorder = Recorder(site.database, self.drops)
        self.visits = LiveVisits(site, self.clock, self.recorder)
        self.trainer = Trainer(site.folder)
        self.pipeline = Pipeline(
            self.source, Registry(site), self.roster, self.recorder, self.visits, self.drops
        )
        self.publisher = Publisher(site, self.roster, self.pipeline.registry) if site.settings.mqtt else None
        self._model_fault: str | None = None
        self._model_stamp: object = None
        self._reported_down: set[int] = set()
        self._refreshing = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(self.site.folder / "serve.lock", blocking=False))
            except filelock.Timeout:
                raise ChirpfixError(f"{self.site.folder.absolute()} is already being served") from None
            sightings = last_sightings(self.site.database)
            self.pipeline.resume(sightings, recent_hearings(self.site.database, _MESSAGES_TO_LEARN_FROM))
            await self._load_model()
            await self.source.start(self.pipeline.handle)
            self._held = stack.pop_all()
        jobs: list[Coroutine[Any, Any, None]] = [
            self.source.run(),
            _every(FLUSH_INTERVAL_S, self.recorder.flush),
            _every(REFRESH_INTERVAL_S, self._refresh),
            _every(REFRESH_INTERVAL_S, lambda: self.drift.check(self.pipeline.locating.model)),
        ]
        if sightings:
            jobs.append(self._backfill(max(sighting.time for sighting in sightings) / 1e6))
        if self.publisher:
            jobs.append(self.publisher.run())
        self._tasks = [asyncio.create_task(job) for job in jobs]
        await asyncio.sleep(0)  # a task that is cancelled before it has begun cleans nothing up
        return self

    async def __aexit__(self, *_error: object) -> None:
        async with self._held:
            for task in self._tasks:
                task.cancel()
            outcomes = await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.trainer.stop()
            async with self._refreshing:
                await self.recorder.flush()
                await self.visits.save()
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        if self.recorder.waiting:
            raise ChirpfixError(
                f"{len(self.recorder.waiting)} messages were not stored: {self.recorder.fault}"
            )

    async def broken(self) -> None:
        """Returns only if a part has failed for good. Leaving the service then raises its error."""
        await asyncio.wait(self._tasks, return_when=asyncio.FIRST_EXCEPTION)

    async def settle(self) -> None:
        """Store what has arrived, and take up the site's present registers and model."""
        await self.recorder.flush()
        await self.source.synchronise()
        await self._refresh()

    def faults(self) -> dict[str, str]:
        """What is not working just now, by part."""
        faults = {
            "network": self.source.fault,
            "database": self.recorder.fault,
            "model": self._model_fault,
            "mqtt": self.publisher.fault if self.publisher else None,
        }
        return {part: fault for part, fault in faults.items() if fault}

    async def _refresh(self) -> None:
        async with self._refreshing:
            self.roster.age()
            self._check_gateways()
            await self.visits.save()
            with suppress(DatabaseUnavailable):  # the recorder reports it
                if (
                    await asyncio.to_thread(self.site.database.edits, "registry")
                    != self.pipeline.registry.edits
                ):
                    self.pipeline.use(await asyncio.to_thread(Registry, self.site))
                    if self._model_fault:  # the model may have come before its gateways
                        self._model_stamp = None
            await self._load_model()

    async def _load_model(self) -> None:
        path = self.site.model_path
        try:
            status = path.stat()
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if stamp == self._model_stamp:
                return
            self._model_stamp = stamp
            self.pipeline.locating = await asyncio.to_thread(Locating.load, path, self.pipeline.registry)
            self._model_fault = None
            log.info("Locating with %s.", path)
        except FileNotFoundError:
            if self.pipeline.locating.model:
                self.pipeline.locating = Locating()
            self._model_fault = self._model_stamp = None
        except (ChirpfixError, OSError) as error:
            if self._model_fault != str(error):
                log.warning("The new model is not used: %s", error)
            self._model_fault = str(error)

    def _check_gateways(self) -> None:
        outages, gateways = self.pipeline.outages, self.pipeline.registry.gateways
        if (seen := self.source.gateways_seen()) is not None:
            expected = {g.number: seen.get(g.eui) for g in gateways.values() if g.eui and not g.removed}
            outages.check_keep_alives(expected, self.clock.now())
        down = outages.down
        for number in sorted(down ^ self._reported_down):
            if not gateways[number].removed:
                log.warning(
                    "Gateway %s is %s.", gateways[number].name, "down" if number in down else "up again"
                )
        self._reported_down = down

    async def _backfill(self, since: float) -> None:
        try:
            async for uplink in self.source.backfill(since):
                self.pipeline.handle(uplink)
        except ChirpfixError as error:
            log.warning("The uplinks since the last run cannot be fetched: %s", error)


async def _every(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await asyncio.shield(job())  # its thread cannot be cancelled, so let it finish its bookkeeping
