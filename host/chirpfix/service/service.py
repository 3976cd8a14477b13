"""Starting, keeping up and stopping the parts of the live service."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.times import micros
from chirpfix.core.uplink import Uplink
from chirpfix.model.model import Model
from chirpfix.networks.clock import Clock
from chirpfix.networks.factory import DEFAULT_UDP, open_source
from chirpfix.service.history.history import History
from chirpfix.service.live_site import LiveSite
from chirpfix.service.maintenance import Maintenance
from chirpfix.service.outputs.outputs import Outputs
from chirpfix.service.site_changes import SiteChanges
from chirpfix.service.uplinks.pipeline import Pipeline
from chirpfix.service.watches.watches import Watches
from chirpfix.site import Site
from chirpfix.site.serve_lock import ServeLock

log = logging.getLogger(__name__)

FLUSH_INTERVAL_S = 0.2  # a crash loses this at most, besides the frames whose copies are awaited
REFRESH_INTERVAL_S = 1


class Service:
    """Serves a site for as long as an `async with` block lasts.

    Uplinks, ages and outages follow `clock`. Storing, and looking for changes to the site, go by real time.
    On a virtual clock, `await service.settle()` does both at once.

    Args:
        site: An open site that no other process serves.
        udp: The host and port on which the built-in network server hears gateways.
        clock: Real time by default. A simulation passes a `VirtualClock`.

    Example:
        async with Service(Site.open("depot")) as service:
            async for event in service.events.follow(service.events.last_id):
                print(service.events.describe(event)["text"])
    """

    def __init__(self, site: Site, udp: tuple[str, int] = DEFAULT_UDP, clock: Clock | None = None) -> None:
        self.site = site
        self.clock = clock or Clock()
        self.source = open_source(site, udp, self.clock)
        self._live = live = LiveSite(site, self.clock, has_deadlines=self.clock.is_real)
        self.history = History(live)
        self.pipeline = Pipeline(live, self.source, self.history.monitor)
        self.outages = self.pipeline.fingerprinter.outages
        self.maintenance = Maintenance(site, self.clock)
        self._changes = SiteChanges(live, self.pipeline.reports, self.pipeline.visits)
        self._watches = Watches(live, self.source, self.outages)
        self._outputs = Outputs(live)
        self._lock = ServeLock(site)
        self._refreshing = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []
        # What the page and the API use of these parts, so that they need not know where it lives.
        self.registry, self.roster, self.drops = live.registry, live.roster, live.drops
        self.recorder, self.events, self.relocation = live.recorder, live.events, self.history.relocation
        self.visits, self.updates = self.pipeline.visits, self.pipeline.updates
        self.disk, self.drift, self.timing = self._watches.disk, self._watches.drift, self._changes.timing
        self.notifier, self.trainer = self._outputs.notifier, self.maintenance.trainer

    @property
    def model(self) -> Model | None:
        """The model that is in use."""
        return self._live.locator.model

    async def locate(self, uplink: Uplink) -> dict[str, Any] | None:
        """Locate one uplink by itself, and store nothing. None if there is nothing to locate with."""
        locator = self._live.locator
        if not locator.can_locate:
            return None
        if arrivals := self.registry.arrivals(uplink.receptions):
            await self._live.solver.wait()
        fingerprint = self.pipeline.fingerprinter.preview(uplink)
        return self.registry.places.describe(locator.locate(fingerprint, arrivals))

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.enter_context(self._lock)
            last_heard = self.history.monitor.resume()
            self.pipeline.fingerprinter.resume_outages()
            await self._changes.load_model()
            await self.timing.check(self.model)
            await self.updates.synchronise()
            await self.source.start(self.pipeline.handle, self.pipeline.answer)
            self.notifier.start()
            stack.push_async_callback(self.notifier.stop)
            self._held = stack.pop_all()
        jobs: list[Coroutine[Any, Any, None]] = [
            self.source.run(),
            self.maintenance.run(),
            _every(FLUSH_INTERVAL_S, self._live.flush),
            _every(REFRESH_INTERVAL_S, self._refresh),
            _every(REFRESH_INTERVAL_S, lambda: self.drift.check(self.model)),
            *self._outputs.jobs(),
        ]
        if last_heard is not None:
            jobs.append(self._backfill(last_heard))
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
                await self.relocation.stop()
                await self._changes.stop_replay()
                await self.recorder.flush()
                await self._changes.update_registry()  # a new device's events need its number
                await self.events.flush()
                await self.visits.save()
                await self.updates.synchronise()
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
        """Store what has arrived, and pick up the site's current registers and model."""
        await self.recorder.flush()
        await self.source.synchronise()
        await self._refresh()
        await self.events.flush()
        await self._changes.settle()
        await self.relocation.settle()

    def faults(self) -> dict[str, str]:
        """What is not working just now, by part."""
        faults = {
            "network": self.source.fault,
            "gateways": "All gateways are down." if self._watches.gateways.all_down else None,
            "database": self.recorder.fault or self.events.fault,
            "model": self._changes.model_fault,
            **self._outputs.faults(),
        }
        return {part: fault for part, fault in faults.items() if fault}

    def warnings(self) -> dict[str, str]:
        """What needs attention but does not stop locating, by part."""
        warnings = {
            "disk": self.disk.warning,
            "access_points": self.drift.access_points_warning,
            "retraining": self.maintenance.warning,
            **self._outputs.warnings(),
        }
        return {part: warning for part, warning in warnings.items() if warning}

    async def _refresh(self) -> None:
        async with self._refreshing:
            self._watches.check()
            receiving = not self.source.fault and not self._watches.gateways.all_down
            self.history.monitor.check_silence(receiving)
            is_solver_ready = self._live.solver.is_ready  # if so, the gateways' timing is learnt next
            await self._changes.take_over()  # first, so that no visit of an erased device is saved again
            if is_solver_ready:
                self._locate_missed_arrivals()
            await self.relocation.look_for_imports()
            await self.visits.save()
            await self.updates.synchronise()
            with suppress(DatabaseUnavailable):  # the recorder reports it
                await asyncio.to_thread(self._lock.renew)

    def _locate_missed_arrivals(self) -> None:
        """Locate again what came before the solver was ready. A new device waits until it has a number."""
        missed, devices = self._live.solver.missed, self.registry.device_by_id
        if not self.relocation.progress.running and (known := missed.keys() & devices.keys()):
            self.relocation.start({devices[each].number: micros(missed.pop(each)) for each in known})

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
