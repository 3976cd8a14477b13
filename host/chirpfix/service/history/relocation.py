"""Giving stored messages their positions and stays: imported ones unasked, and all of them on request."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.times import micros
from chirpfix.service.history.geofences import ZoneTracker
from chirpfix.service.history.monitor import Monitor
from chirpfix.service.history.replay import MESSAGES_PER_BATCH, Replay
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.catch_up import saved_states
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.site.history.device_states import Change
from chirpfix.site.messages.live import MAX_CLOCK_SKEW_MICROS
from chirpfix.site.messages.past import NewPositions
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.roles import listening_devices

log = logging.getLogger(__name__)

# `settle` waits for an import of ordinary size. A large one must not hold up the requests that call it.
_MAX_SETTLING_S = 10
RETRY_S = 30  # each try may replay a whole device before it finds that the database still cannot be written


@dataclass
class Progress:
    running: bool = False
    done: int = 0  # devices
    total: int = 0
    error: str | None = None


class Relocation:
    """Runs beside the uplinks, one device at a time."""

    def __init__(self, live: LiveSite, monitor: Monitor) -> None:
        self.progress = Progress()
        self._live = live
        self._monitor = monitor
        self._task: asyncio.Task[None] | None = None
        self._settle_until = 0.0
        self._checked: object = None  # the registers and model with which imports were last looked for
        self._unfinished: dict[int, int] = {}  # what the last run has not stored, as `_run` takes it
        self._retry_at = 0.0

    def start(self, since: Mapping[int, int] | None = None) -> None:
        """Locate stored messages again with the model in use, and find their stays anew.

        It takes all, or those of the devices that `since` numbers, each from its time on.
        """
        if self.progress.running:
            raise ChirpfixError("the past is being located already; wait until that ends")
        if since is None:
            self._start({state.number: 0 for state in self._live.roster.states.values() if state.number})
        else:
            self._start({**since, **self._unfinished})

    async def look_for_imports(self) -> None:
        """Start on the imported messages that can be given a position, and on what a failed run has left."""
        live = self._live
        checking = live.registry.edits, live.locator
        if self.progress.running or checking == self._checked or live.clock.monotonic() < self._retry_at:
            return
        with suppress(DatabaseUnavailable):  # the recorder reports it
            since = await asyncio.to_thread(live.site.past.unlocated)
            if since and not live.locator.can_locate:
                await self._list_as_heard(since)
                since = await asyncio.to_thread(live.site.past.unlocated, only_fixes=True)
            if self.progress.running:
                return
            for number, first in self._unfinished.items():
                since[number] = min(first, since.get(number, first))
            devices = live.registry.devices
            since = {n: first for n, first in since.items() if n in devices and not devices[n].removed}
            self._checked, self._unfinished, self.progress.error = checking, {}, None
            if since:
                self._start(since)
                self._settle_until = time.monotonic() + _MAX_SETTLING_S

    async def settle(self) -> None:
        if self._task:
            await asyncio.wait([self._task], timeout=max(self._settle_until - time.monotonic(), 0))

    async def finish(self) -> None:
        if self._task:
            await self._task

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _list_as_heard(self, numbers: Mapping[int, int]) -> None:
        live, devices = self._live, self._live.registry.devices
        if all(devices[number].id in live.roster.states for number in numbers if number in devices):
            return
        for state in await asyncio.to_thread(saved_states, live.site, live.registry, live.clock.now()):
            if state.number in numbers and state.id not in live.roster.states:
                self._monitor.watch(state)

    def _start(self, since: Mapping[int, int]) -> None:
        self.progress = Progress(running=True, total=len(since))
        self._task = asyncio.create_task(self._run(since))

    async def _run(self, since: Mapping[int, int]) -> None:
        """`since` says for each device from which time on its messages are located."""
        live = self._live
        unsaved: NewPositions = {}
        stored_devices = 0
        try:
            listening = await asyncio.to_thread(listening_devices, live.site)
            for number, first in since.items():
                device = live.registry.devices[number]
                unsaved |= await self._relocate(device, first, number in listening)
                self.progress.done += 1
                # Many devices with a few messages each share their transactions.
                if len(unsaved) >= MESSAGES_PER_BATCH:
                    await self._store(unsaved)
                    stored_devices = self.progress.done
            await self._store(unsaved)
            self._unfinished = {}
        except ChirpfixError as error:
            log.warning("The past could not be located: %s", error)
            self.progress.error, self._unfinished = str(error), dict(list(since.items())[stored_devices:])
            if isinstance(error, DatabaseUnavailable):  # any other cause waits for the site's next change
                self._checked, self._retry_at = None, live.clock.monotonic() + RETRY_S
        finally:
            self.progress.running = False

    async def _relocate(self, device: Device, since: int, listens: bool) -> NewPositions:
        """Replay the device's messages until none has come meanwhile. Returns the positions left to store."""
        live = self._live
        replay = Replay(live.site, live.locator, device, since, listens)
        erasure = live.registry.erasures.get(device.number)
        while True:
            latest = self._latest_uplink(device)
            await self._flush(live.recorder.flush())
            until = max(micros(live.clock.now()) + MAX_CLOCK_SKEW_MICROS, micros(latest[0]))
            has_more = await asyncio.to_thread(replay.advance, until)
            now_registered = live.registry.devices[device.number]
            is_erased = live.registry.erasures.get(device.number) != erasure
            if replay.last is None or is_erased or now_registered.removed or now_registered.id != device.id:
                return {}
            if not has_more and latest == self._latest_uplink(device):
                replay.state.name = now_registered.name
                self._take_over(replay.state, list(replay.changes), replay.last.imported)
                return replay.unsaved

    def _latest_uplink(self, device: Device) -> tuple[float, int | None]:
        state = self._live.roster.states.get(device.id)
        return (state.time, state.f_cnt) if state else (0, None)

    def _take_over(self, found: DeviceState, changes: list[Change], ends_with_import: bool) -> None:
        """Go on from where a replay has ended. Nothing here waits, so no uplink can come in between."""
        live, finder, now = self._live, found.history.stay, self._live.clock.now()
        state = live.roster.states.get(found.id, found)
        history = state.history
        if ends_with_import:
            state.time, state.heard, state.f_cnt = found.time, min(found.heard, now), found.f_cnt
            history.gaps_s, history.zones = found.history.gaps_s, ZoneTracker()  # it has crossed nothing
            history.outside, history.fixes = found.history.outside, found.history.fixes
            live.locator.forget(state.id)
        elif state is not found:
            changes += finder.agree_with(history.stay, live.registry.places.rooms)
        has_exited = found.history.outside and not history.outside and history.stay.since is None
        history.stay = finder
        if micros(found.time) == micros(state.time):
            state.position, history.last_known = found.position, found.history.last_known
        if not history.heard_live:  # no downtime of ours can have hidden its uplinks
            history.reported_away = now - state.heard >= live.roster.pace.until_missed_s(state)
        if history.reported_away or has_exited:
            changes += finder.fall_silent(state.heard)
        live.events.add(state, changes)
        self._monitor.watch(state)

    async def _store(self, positions: NewPositions) -> None:
        await self._flush(self._live.events.flush())
        await asyncio.to_thread(self._live.site.past.set_positions, positions)
        positions.clear()

    async def _flush(self, flushing: Coroutine[Any, Any, None]) -> None:
        await asyncio.shield(flushing)  # its thread cannot be cancelled
        if fault := self._live.recorder.fault or self._live.events.fault:
            raise DatabaseUnavailable(fault)
