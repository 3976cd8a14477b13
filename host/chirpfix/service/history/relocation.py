"""Locating the past again with the current model, and finding its stays anew."""

import asyncio
import logging
from dataclasses import dataclass

from chirpfix.core.errors import ChirpfixError
from chirpfix.service.history.debounce import Sighting, weight_of
from chirpfix.service.history.queries import smoothed
from chirpfix.service.history.stay_finder import StayFinder
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.device_state import DeviceState, silence_until_away_s
from chirpfix.service.positions.locator import SiteModel
from chirpfix.site import Site
from chirpfix.site.history.device_states import Change
from chirpfix.site.history.events import Event
from chirpfix.site.history.stays import Rewind
from chirpfix.site.messages import live
from chirpfix.site.registers.place_index import PlaceIndex

log = logging.getLogger(__name__)

_MESSAGES_PER_TRANSACTION = 2000


@dataclass
class Progress:
    running: bool = False
    done: int = 0  # devices
    total: int = 0
    error: str | None = None


class Relocation:
    """Runs beside the uplinks, one device at a time. It raises no events: those were raised at the time."""

    def __init__(self, live: LiveSite) -> None:
        self.progress = Progress()
        self._live = live
        self._site = live.site
        self._registry = live.registry
        self._roster = live.roster
        self._events = live.events
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Without a model, the stays are found from the stored positions."""
        if self.progress.running:
            raise ChirpfixError("the past is being located already; wait until that ends")
        states = [state for state in self._roster.states.values() if state.number]
        self.progress = Progress(running=True, total=len(states))
        self._task = asyncio.create_task(self._run(states, self._live.locator.site_model))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _run(self, states: list[DeviceState], model: SiteModel | None) -> None:
        try:
            for state in states:
                places = self._registry.places
                finder, changes = await asyncio.to_thread(
                    _relocate, self._site, places, state.number or 0, model
                )
                if changes:
                    if state.history.reported_away:
                        changes += finder.fall_silent(state.heard)
                    state.history.stay = finder
                    self._events.add(state, changes)
                    await asyncio.shield(self._events.flush())
                self.progress.done += 1
        except ChirpfixError as error:
            log.warning("The past could not be located again: %s", error)
            self.progress.error = str(error)
        finally:
            self.progress.running = False


def _relocate(
    site: Site, places: PlaceIndex, device: int, model: SiteModel | None
) -> tuple[StayFinder, list[Change]]:
    """Store the device's new positions, and return the changes that replace its stays."""
    # Stays whose messages were deleted cannot be found again, so they are left alone.
    stored = live.history(site.database, device, live.last_pruned_time(site.database, device), None, None)
    messages = smoothed(site, places, stored, model)
    changed = [
        (new.id, places.at_scale_of_message(new.position, new.id))
        for old, new in zip(stored, messages, strict=True)
        if new.position != places.at_current_scale(old.position, old.id)
    ]
    for first in range(0, len(changed), _MESSAGES_PER_TRANSACTION):
        live.update_positions(site.database, dict(changed[first : first + _MESSAGES_PER_TRANSACTION]))

    finder = StayFinder()
    # Live stays go by our clock, which may be a little behind the network's.
    changes: list[Change] = [Rewind(stored[0].time - live.MAX_CLOCK_SKEW_MICROS)] if stored else []
    gaps_s: tuple[float, ...] = ()
    last_time = None
    for message in messages:
        time = message.time / 1e6
        if last_time is not None:
            if time - last_time >= silence_until_away_s(gaps_s, site.settings.away_after_s):
                changes += finder.fall_silent(last_time)
            gaps_s = (*gaps_s[-1:], time - last_time)
        if weight := weight_of(message.position, gaps_s[-1] if gaps_s else None):
            changes += finder.update(Sighting(time, message.position, weight), places.rooms)
        last_time = time
    return finder, [change for change in changes if not isinstance(change, Event)]
