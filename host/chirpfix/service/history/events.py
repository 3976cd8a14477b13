"""The one stream of events. They are stored first, and the page, API, MQTT and notifications read them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Any

from chirpfix.core.errors import DatabaseUnavailable
from chirpfix.core.times import from_micros
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.registry import Registry, former_name
from chirpfix.site import Site
from chirpfix.site.history.device_states import Change, SavedState
from chirpfix.site.history.events import DeviceEvent, StoredEvent

MAX_WAITING = 1_000_000
_READ_AT_ONCE = 500
_RETRY_S = 1

_TEXTS = {
    "moved": "{device} moved{from_room}{to_room}.",
    "zone_entered": "{device} entered {zone}.",
    "zone_left": "{device} left {zone}.",
    "battery_low": "The battery of {device} is down to {battery_percent}%.",
    "away": "{device} is no longer heard.{last_room}",
    "back": "{device} is heard again{in_room}.",
    "gateway_down": "Gateway {gateway} is down.",
    "gateway_up": "Gateway {gateway} is up again.",
}


class EventStream:
    def __init__(self, site: Site, registry: Registry, drops: Counter[str]) -> None:
        self.last_id = site.events.last_id()
        self.fault: str | None = None
        self._site = site
        self._registry = registry
        self._drops = drops
        self._changes: list[tuple[DeviceState | None, Change]] = []
        self._unsaved: set[DeviceState] = set()
        self._stored = asyncio.Condition()
        self._flushing = asyncio.Lock()

    def add(self, state: DeviceState | None, changes: Iterable[Change]) -> None:
        """Queue a device's events and stays, and the saving of its state. A gateway's have no `state`."""
        if state:
            self._unsaved.add(state)
        for change in changes:
            if len(self._changes) < MAX_WAITING:
                self._changes.append((state, change))
            else:
                self._drops["event_backlog_full"] += 1

    async def flush(self) -> None:
        """Store what is queued. While the database is unavailable it stays queued, and `fault` says why."""
        async with self._flushing:
            queued, unsaved = self._changes, self._unsaved
            # A new device's changes wait until it has a number.
            self._changes = [(state, change) for state, change in queued if state and not state.number]
            self._unsaved = {state for state in unsaved if not state.number}
            waiting = len(self._changes)
            states = [
                SavedState(state.number, state.history.battery_percent, state.history.to_json())
                for state in unsaved
                if state.number and state.presence != "removed"
            ]
            changes = [
                (state.number if state else None, change)
                for state, change in queued
                if state is None or (state.number and state.presence != "removed")
            ]
            if not states and not changes:
                return
            try:
                last_id = await asyncio.to_thread(
                    self._site.device_states.save, states, changes, self._registry.edits
                )
            except DatabaseUnavailable as error:
                self.fault = str(error)
                self._changes[:waiting] = queued
                self._unsaved |= unsaved
                return
            self.fault = None
            if last_id:
                async with self._stored:
                    self.last_id = last_id
                    self._stored.notify_all()

    async def follow(self, after_id: int) -> AsyncIterator[StoredEvent]:
        """Every stored event with an id above `after_id`, in order, and then each new one as it is stored."""
        while True:
            await self.wait_for_new(after_id)
            batch, after_id = await self.read_after(after_id)
            for event in batch:
                yield event

    async def wait_for_new(self, after_id: int, timeout_s: float | None = None) -> bool:
        """Wait until an event with an id above `after_id` is stored. Returns False after the timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), self._stored:
                await self._stored.wait_for(lambda: self.last_id > after_id)
        return self.last_id > after_id

    async def read_after(self, after_id: int) -> tuple[list[StoredEvent], int]:
        """The next events and the id to go on from. There are none while the database is unavailable."""
        last_id = self.last_id
        try:
            batch = await asyncio.to_thread(self._site.events.read, after=after_id, limit=_READ_AT_ONCE)
        except DatabaseUnavailable:
            await asyncio.sleep(_RETRY_S)
            return [], after_id
        return batch, batch[-1].id if batch else max(last_id, after_id)  # the rest may have been erased

    def describe(self, stored: StoredEvent) -> dict[str, Any]:
        """An event under the current names. Its `text` calls the device what it was called then."""
        registry, places, row = self._registry, self._registry.places, stored.as_row()
        device = registry.devices.get(row["device"])
        gateway = registry.gateways.get(row["gateway"])
        zone = registry.geofences.by_number.get(row["zone"])
        around = registry.geofences.around(stored.event) if isinstance(stored.event, DeviceEvent) else ()
        zones = [registry.geofences.by_number[number].name for number in sorted(around)]
        fields = row | {
            "time": from_micros(row["time"]),
            "device": device and device.name,
            "former_name": former_name(registry.former_names.get(row["device"]), row["time"]),
            "device_id": device and device.id,
            "gateway": gateway and gateway.name,
            "zone": zone and zone.name,
            "zones": zones,
            "place": places.paths.get(row["place"]),
            "previous_place": places.paths.get(row["previous_place"]),
        }
        room, previous_room = (
            places.room_paths.get(row["place"]),
            places.room_paths.get(row["previous_place"]),
        )
        named_zones = f" ({', '.join(zones)})" if zones else ""
        if room is None and row["latitude"] is not None:
            where = f"{row['latitude']:.5f}, {row['longitude']:.5f}"
            phrases = {
                "to_room": f" to {where}",
                "in_room": f" at {where}",
                "last_room": f" It was at {where}{named_zones}.",
            }
        elif room:
            phrases = {
                "to_room": f" to {room}",
                "in_room": f" in {room}",
                "last_room": f" It was in {room}{named_zones}.",
            }
        else:
            phrases = dict.fromkeys(("to_room", "in_room", "last_room"), "")
        from_room = f" from {previous_room}" if previous_room else ""
        words = (
            fields | phrases | {"from_room": from_room, "device": fields["former_name"] or fields["device"]}
        )
        return fields | {"text": _TEXTS[stored.event.kind].format_map(words)}
