"""Starting, keeping up and stopping the parts of the live service."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from chirpfix.core.errors import ChirpfixError
from chirpfix.model.gateway_map import GatewayMap
from chirpfix.networks.clock import Clock
from chirpfix.networks.factory import DEFAULT_UDP, open_source
from chirpfix.service.history.catch_up import apply_update, replay_latest, saved_states
from chirpfix.service.history.events import EventStream
from chirpfix.service.history.monitor import Monitor
from chirpfix.service.history.relocation import Relocation
from chirpfix.service.maintenance import Maintenance
from chirpfix.service.network_reports import NetworkReports
from chirpfix.service.outputs.mqtt import Publisher
from chirpfix.service.outputs.notifications import Notifier
from chirpfix.service.outputs.traccar import TraccarForwarder
from chirpfix.service.pipeline import Pipeline
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.positions.presence import Roster
from chirpfix.service.positions.trackers import Locating
from chirpfix.service.recorder import Recorder
from chirpfix.service.registry import Registry, RegistryUpdate
from chirpfix.service.updates import UpdateSender
from chirpfix.service.visits import LiveVisits
from chirpfix.service.watches.disk_space import DiskWatch
from chirpfix.service.watches.drift import DriftWatch
from chirpfix.service.watches.gateways import GatewayWatch
from chirpfix.site import Site
from chirpfix.site.database import DatabaseUnavailable
from chirpfix.site.history.events import gateways_reported_down
from chirpfix.site.messages.live import recent_raw_messages
from chirpfix.site.saved_state import load_state, save_state
from chirpfix.site.serve_lock import ServeLock
from chirpfix.survey.trainer import Trainer

log = logging.getLogger(__name__)

FLUSH_INTERVAL_S = 0.25
REFRESH_INTERVAL_S = 1
_MESSAGES_TO_LEARN_FROM = 10_000
_LAST_MODEL_KEY = "served_model"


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
        self.drops: Counter[str] = Counter()
        self.source = open_source(site, udp, self.clock)
        self.registry = Registry(site)
        self.roster = Roster(site.settings, self.clock, self.registry)
        self.events = EventStream(site.database, self.registry, self.drops)
        self.relocation = Relocation(site, self.registry, self.roster, self.events)
        self._monitor = Monitor(site.settings, self.clock, self.registry, self.roster, self.events)
        self._reports = NetworkReports(site, self.registry)
        self.drift = DriftWatch(site)
        self.recorder = Recorder(site.database, self.drops)
        self.visits = LiveVisits(site, self.clock, self.recorder)
        self.updates = UpdateSender(site.database, self.source)
        self.trainer = Trainer(site)
        self.maintenance = Maintenance(site, self.clock, self.trainer)
        self.pipeline = Pipeline(
            self.source,
            self.registry,
            self.roster,
            self._monitor,
            self.recorder,
            self._reports,
            self.visits,
            self.updates,
            self.drops,
        )
        self._gateways = GatewayWatch(
            self.source,
            self.registry,
            self.pipeline.outages,
            self.events,
            gateways_reported_down(site.database),
        )
        self.publisher = (
            Publisher(site, self.roster, self.registry, self.events) if site.settings.mqtt else None
        )
        self.notifier = Notifier(site, self.events)
        self.disk = DiskWatch(site)
        self._traccar = site.settings.traccar and TraccarForwarder(
            site, self.registry, self.roster, self.recorder, self.drops
        )
        self._lock = ServeLock(site)
        self._model_fault: str | None = None
        self._model_stamp: object = None
        self._gateway_maps: list[GatewayMap] = []  # those that unlocated devices were last tried with
        self._replay: asyncio.Task[None] | None = None
        self._refreshing = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.enter_context(self._lock)
            states = saved_states(self.site, self.registry, self.clock.now())
            for state in states:
                self.roster.update(state)
                self._monitor.watch_silence(state)
            self.pipeline.resume_outages(recent_raw_messages(self.site.database, _MESSAGES_TO_LEARN_FROM))
            await self._load_model()
            await self.updates.synchronise()
            await self.source.start(self.pipeline.handle, self.pipeline.answer)
            self.notifier.start()
            stack.push_async_callback(self.notifier.stop)
            self._held = stack.pop_all()
        jobs: list[Coroutine[Any, Any, None]] = [
            self.source.run(),
            self.maintenance.run(),
            _every(FLUSH_INTERVAL_S, self._flush),
            _every(REFRESH_INTERVAL_S, self._refresh),
            _every(REFRESH_INTERVAL_S, lambda: self.drift.check(self.pipeline.locating.model)),
        ]
        if states:
            jobs.append(self._backfill(max(state.heard for state in states)))
        if self.publisher:
            jobs.append(self.publisher.run())
        if self._traccar:
            jobs.append(self._traccar.run())
        self._tasks = [asyncio.create_task(job) for job in jobs]
        await asyncio.sleep(0)  # a task that is cancelled before it has begun cleans nothing up
        return self

    async def __aexit__(self, *_error: object) -> None:
        async with self._held:
            for task in self._tasks:
                task.cancel()
            outcomes = await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.trainer.stop()
            await self.relocation.stop()
            async with self._refreshing:
                await self._stop_replay()
                await self.recorder.flush()
                await self._update_registry()  # a new device's events need its number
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
        if self._replay:
            await asyncio.wait([self._replay])

    def faults(self) -> dict[str, str]:
        """What is not working just now, by part."""
        faults = {
            "network": self.source.fault,
            "gateways": "All gateways are down." if self._gateways.all_down else None,
            "database": self.recorder.fault or self.events.fault,
            "model": self._model_fault,
            "mqtt": self.publisher.fault if self.publisher else None,
        }
        return {part: fault for part, fault in faults.items() if fault}

    def warnings(self) -> dict[str, str]:
        """What needs attention but does not stop locating, by part."""
        warnings = {
            "disk": self.disk.warning,
            "notifications": self.notifier.warning(),
            "traccar": self._traccar.warning if self._traccar else None,
        }
        return {part: warning for part, warning in warnings.items() if warning}

    async def _flush(self) -> None:
        await self.recorder.flush()  # first, so that an event's messages are stored before it
        await self.events.flush()

    async def _refresh(self) -> None:
        async with self._refreshing:
            self._gateways.check()
            self.disk.check()
            self._monitor.check_silence(receiving=not self.source.fault and not self._gateways.all_down)
            await self.visits.save()
            await self.updates.synchronise()
            await self._update_registry()
            await self._load_model()
            self._locate_by_new_gateways()
            with suppress(DatabaseUnavailable):  # the recorder reports it
                await asyncio.to_thread(self._lock.renew)

    async def _update_registry(self) -> None:
        with suppress(DatabaseUnavailable):  # the recorder reports it
            await self._take_over_edits()
            if await self._reports.save(self.clock.now()):
                await self._take_over_edits()

    def _locate_by_new_gateways(self) -> None:
        """Devices that nothing could locate need not wait for their next uplinks, which may be a day away."""
        locating, gateway_maps = self.pipeline.locating, self.registry.gateway_maps
        if locating.model or gateway_maps == self._gateway_maps or (self._replay and not self._replay.done()):
            return
        self._gateway_maps = gateway_maps
        states = [state for state in self.roster.states.values() if state.position.status == "no_model"]
        for state in states:
            locating.forget(state.id)
        self._replay = asyncio.create_task(self._replay_latest(states))

    async def _take_over_edits(self) -> None:
        if await asyncio.to_thread(self.site.database.edits, "registry") == self.registry.edits:
            return
        # Storing pauses meanwhile, so that a device's first message is either stored or still waiting.
        async with self.recorder.paused():
            update = await asyncio.to_thread(RegistryUpdate.read, self.site, self.registry.edits)
            waiting = (
                {record.device for record in self.recorder.waiting} if update.without_messages else set()
            )
        erased = {number for number in update.without_messages if number not in waiting}
        await apply_update(update, self.registry, self.roster, self.pipeline.locating, erased)
        if self._model_fault:  # the model may have come before its gateways
            self._model_stamp = None

    async def _load_model(self) -> None:
        path = self.site.model_path
        try:
            status = path.stat()
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if stamp == self._model_stamp:
                return
            self._model_stamp = stamp
            locating = await asyncio.to_thread(Locating.load, self.site, self.registry)
            await self._stop_replay()
            self.pipeline.locating = locating
            states, model = list(self.roster.states.values()), f"{status.st_mtime_ns} {status.st_size}"
            self._replay = asyncio.create_task(self._replay_latest(states, model))
            self._model_fault = None
            log.info("Locating with %s.", path)
        except FileNotFoundError:
            if self.pipeline.locating.model:
                self.pipeline.locating = Locating(self.registry)
            self._model_fault = self._model_stamp = None
        except DatabaseUnavailable:
            self._model_stamp = None  # try again
        except (ChirpfixError, OSError) as error:
            if self._model_fault != str(error):
                log.warning("The new model is not used: %s", error)
            self._model_fault = str(error)

    async def _replay_latest(self, states: list[DeviceState], model: str | None = None) -> None:
        """`model` identifies a file that has just been loaded. No clock tells whether it is new to us."""
        database = self.site.database
        with suppress(DatabaseUnavailable):  # the devices are then located by their next uplinks
            await asyncio.shield(self.recorder.flush())
            is_new = model not in (None, await asyncio.to_thread(load_state, database, _LAST_MODEL_KEY))
            await replay_latest(self.site, self.roster, self.pipeline.locating, states, is_new)
            if is_new:
                await asyncio.to_thread(save_state, database, _LAST_MODEL_KEY, model)

    async def _stop_replay(self) -> None:
        if self._replay:
            self._replay.cancel()
            with suppress(asyncio.CancelledError):
                await self._replay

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
