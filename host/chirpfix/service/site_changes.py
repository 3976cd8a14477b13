"""Taking over what changes in the site while it is served: its registers and its model."""

import asyncio
import logging
from contextlib import suppress

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.catch_up import apply_update, replay_latest, saved_states
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.positions.locator import SiteLocator
from chirpfix.service.registry import RegistryUpdate
from chirpfix.service.uplinks.network_reports import NetworkReports
from chirpfix.service.visits import LiveVisits
from chirpfix.service.watches.timing import TimingWatch

log = logging.getLogger(__name__)

_LAST_MODEL_KEY = "served_model"


class SiteChanges:
    def __init__(self, live: LiveSite, reports: NetworkReports, visits: LiveVisits) -> None:
        self.model_fault: str | None = None
        self.timing = TimingWatch(live)
        self._live = live
        self._reports = reports
        self._visits = visits
        self._files_hold_erased = bool(live.registry.erasures)  # an export can keep `erase` from overwriting
        self._model_stamp: object = None
        self._gateway_maps: list[GatewayMap] = []  # those that unlocated devices were last tried with
        self._replay: asyncio.Task[None] | None = None

    async def take_over(self) -> None:
        await self.update_registry()
        await self.load_model()
        await self.timing.check(self._live.locator.model)
        self._locate_by_new_gateways()

    async def settle(self) -> None:
        """Wait until the devices' latest messages have been located with what was taken over."""
        if self._replay:
            await asyncio.wait([self._replay])

    async def update_registry(self) -> None:
        with suppress(DatabaseUnavailable):  # the recorder reports it
            await self._take_over_edits()
            if await self._reports.save(self._live.clock.now()):
                await self._take_over_edits()
            if self._files_hold_erased:
                self._files_hold_erased = not await asyncio.to_thread(self._live.site.empty_journal)

    def _locate_by_new_gateways(self) -> None:
        """Devices that nothing could locate need not wait for their next uplinks, which may be a day away."""
        locator, gateway_maps = self._live.locator, self._live.registry.gateway_maps
        if locator.model or gateway_maps == self._gateway_maps or (self._replay and not self._replay.done()):
            return
        self._gateway_maps = gateway_maps
        states = [state for state in self._live.roster.states.values() if state.position.status == "no_model"]
        for state in states:
            locator.forget(state.id)
        self._replay = asyncio.create_task(self._replay_latest(states))

    async def _take_over_edits(self) -> None:
        if await asyncio.to_thread(self._live.site.edits, "registry") == self._live.registry.edits:
            return
        live = self._live
        update = await asyncio.to_thread(RegistryUpdate.read, live.site, live.registry.edits)
        await apply_update(update, live.registry, live.roster, live.locator)
        if update.erased:
            await self._follow_erasure(update.erased)
        if self.model_fault:  # the model may have come before its gateways
            self._model_stamp = None

    async def _follow_erasure(self, erased: set[int]) -> None:
        """The devices have been forgotten. One that was heard meanwhile starts anew from that uplink."""
        live = self._live
        self._files_hold_erased = True
        await self._visits.forget(erased)
        await live.recorder.flush()
        for state in await asyncio.to_thread(saved_states, live.site, live.registry, live.clock.now()):
            if state.number in erased and state.id not in live.roster.states:
                live.roster.update(state)

    async def load_model(self) -> None:
        path = self._live.site.model_path
        try:
            status = path.stat()
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if stamp == self._model_stamp:
                return
            self._model_stamp = stamp
            locator = await asyncio.to_thread(SiteLocator.load, self._live.site, self._live.registry)
            await self.timing.check(locator.model)
            await self.stop_replay()
            self._live.locator = locator
            states, model = list(self._live.roster.states.values()), f"{status.st_mtime_ns} {status.st_size}"
            self._replay = asyncio.create_task(self._replay_latest(states, model))
            self.model_fault = None
            log.info("Locating with %s.", path)
        except FileNotFoundError:
            if self._live.locator.model:
                self._live.locator = SiteLocator(self._live.registry)
            self.model_fault = self._model_stamp = None
        except DatabaseUnavailable:
            self._model_stamp = None  # try again
        except (ChirpfixError, OSError) as error:
            if self.model_fault != str(error):
                log.warning("The new model is not used: %s", error)
            self.model_fault = str(error)

    async def _replay_latest(self, states: list[DeviceState], model: str | None = None) -> None:
        """`model` identifies a file that has just been loaded. No clock tells whether it is new to us."""
        site = self._live.site
        with suppress(DatabaseUnavailable):  # the devices are then located by their next uplinks
            await asyncio.shield(self._live.recorder.flush())
            is_new = model not in (None, await asyncio.to_thread(site.state.load, _LAST_MODEL_KEY))
            await replay_latest(
                site, self._live.roster, self._live.locator, self._live.solver, states, is_new
            )
            if is_new:
                await asyncio.to_thread(site.state.save, _LAST_MODEL_KEY, model)

    async def stop_replay(self) -> None:
        if self._replay:
            self._replay.cancel()
            with suppress(asyncio.CancelledError):
                await self._replay
