"""Bringing the devices' states up to date: after a restart, an edit of the registers, or a new model."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from chirpfix.core.times import micros
from chirpfix.service.positions.arrival_solver import ArrivalSolver
from chirpfix.service.positions.device_state import DeviceHistory, DeviceState
from chirpfix.service.positions.locator import WARM_UP_MESSAGES, SiteLocator
from chirpfix.service.positions.presence import HeardDevices
from chirpfix.service.registry import Registry, RegistryUpdate
from chirpfix.site import Site
from chirpfix.site.messages.live import StoredPosition
from chirpfix.site.messages.past import PastMessage
from chirpfix.site.registers.plans import Rescaling
from chirpfix.site.registers.roles import listening_devices

T = TypeVar("T")

_DEVICES_PER_TURN = 500
_REPLAYED_DEVICES_PER_TURN = 50
# Replaying after a restart only steadies the next positions, so on a large site it is not worth its time.
_MAX_REPLAYED_AFTER_RESTART = 5000


def saved_states(site: Site, registry: Registry, now: float) -> list[DeviceState]:
    """The devices as the last run left them, and those that are known only from an import."""
    saved, states = site.device_states.load(), []
    for message, heard in site.located.last_messages(micros(now)):
        if (device := registry.devices.get(message.device)) is None:
            continue
        heard_at = now - site.settings.away_after_s if heard is None else heard / 1e6
        if device.number in saved:
            history = DeviceHistory.from_json(saved[device.number])
        else:  # it fell silent before anyone was watching, which is no news
            history = DeviceHistory(
                reported_away=now - heard_at >= site.settings.away_after_s, heard_live=not message.imported
            )
        states.append(
            DeviceState(
                device.id,
                device.number,
                device.name,
                message.time / 1e6,
                heard_at,
                message.f_cnt,
                registry.places.at_current_scale(message.position, message.id),
                history,
            )
        )
    return states


async def apply_update(
    update: RegistryUpdate, registry: Registry, roster: HeardDevices, locator: SiteLocator
) -> None:
    """Take over changed registers, a few devices at a time, so that uplinks are handled in between."""
    old_places, old_geofences = registry.places, registry.geofences
    registry.set_layout(update)
    async for device in _in_turns(update.devices):
        old = registry.put_device(device)
        if old and (device.removed or device.number in update.erased or old.id != device.id):
            roster.remove(old.id)
            locator.forget(old.id)
        if state := roster.states.get(device.id):
            state.number, state.name = device.number, device.name
            roster.update(state)
    registry.edits = update.edits

    renamed = {number for number, path in old_places.paths.items() if registry.places.paths[number] != path}
    rescalings = [each for each in registry.places.rescalings if each not in old_places.rescalings]
    if renamed or rescalings or registry.geofences.by_number != old_geofences.by_number:
        async for state in _in_turns(list(roster.states.values())):
            if state.presence != "removed":
                _rescale(state, registry, rescalings)
                roster.update_if_changed(state)


def _rescale(state: DeviceState, registry: Registry, rescalings: list[Rescaling]) -> None:
    state.position = registry.places.rescaled(state.position, rescalings)
    if (stay := state.history.stay).at:
        stay.at = registry.places.rescaled(stay.at, rescalings)
    if state.history.last_known:
        time, position = state.history.last_known
        state.history.last_known = time, registry.places.rescaled(position, rescalings)


async def replay_latest(
    site: Site,
    roster: HeardDevices,
    locator: SiteLocator,
    solver: ArrivalSolver,
    states: list[DeviceState],
    is_new_model: bool,
) -> None:
    """Run these devices' latest messages through new trackers.

    A device that had no position gets one at once. If the model is new, all do.
    """
    listening = await asyncio.to_thread(listening_devices, site)
    states = [state for state in states if state.number not in listening]

    def is_outdated(state: DeviceState) -> bool:
        return state.position.source != "gps" and (is_new_model or state.position.status == "no_model")

    if len(states) > _MAX_REPLAYED_AFTER_RESTART:
        states = list(filter(is_outdated, states))

    def read(some: list[DeviceState]) -> list[list[PastMessage]]:
        return [site.past.latest(state.number or 0, micros(state.time), WARM_UP_MESSAGES) for state in some]

    for first in range(0, len(states), _REPLAYED_DEVICES_PER_TURN):
        some, changed = states[first : first + _REPLAYED_DEVICES_PER_TURN], {}
        latest = await asyncio.to_thread(read, some)
        if any(message.arrivals for messages in latest for message in messages):
            await solver.wait()
        for state, messages in zip(some, latest, strict=True):
            if not messages or locator.is_tracking(state.id) or state.presence == "removed":
                continue
            position = _track(locator, state.id, messages)
            if is_outdated(state) and position != state.position:
                state.history.last_known = None if position.status == "located" else state.last_located
                state.position = position
                if messages[-1].position:  # an imported one gets its own together with its stay
                    changed[messages[-1].id, messages[-1].time] = position
                roster.update(state)
        await asyncio.to_thread(site.past.set_positions, changed)


def _track(locator: SiteLocator, device_id: str, messages: Sequence[PastMessage]) -> StoredPosition:
    for previous, message in zip([messages[0], *messages], messages, strict=False):
        position = locator.track(
            device_id, locator.fingerprint_of(message), (message.time - previous.time) / 1e6, message.arrivals
        )
    return position


async def _in_turns(items: Sequence[T]) -> AsyncIterator[T]:
    for count, item in enumerate(items, 1):
        yield item
        if count % _DEVICES_PER_TURN == 0:
            await asyncio.sleep(0.002)
