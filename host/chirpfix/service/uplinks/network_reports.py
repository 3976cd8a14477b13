"""What uplinks say about the registers: a device's name and position there, and where gateways are."""

import asyncio
from datetime import UTC, datetime

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Reception
from chirpfix.service.registry import Registry
from chirpfix.service.uplinks.message import LiveMessage
from chirpfix.site import Site
from chirpfix.site.labels.register import Degrees, register_positions
from chirpfix.site.registers.names import checked_name
from chirpfix_core.fingerprint import MAX_GATEWAY_NUMBER

# About 50 m. A gateway with a GPS receiver reports slightly different coordinates each time.
_MIN_MOVE_DEGREES = 0.0005


class NetworkReports:
    def __init__(self, site: Site, registry: Registry) -> None:
        self._site = site
        self._registry = registry
        self._names: dict[int, str] = {}
        self._receptions: dict[str, Reception] = {}
        self._positions: dict[str, Degrees] = {}  # by the id that the device's uplinks carry
        self._saved_positions: dict[str, Degrees] = {}

    def note(self, message: LiveMessage) -> None:
        if message.is_late:
            return
        uplink, device = message.uplink, message.device
        if device and device.dev_eui and uplink.device_name and uplink.device_name != device.network_name:
            self._names[device.number] = uplink.device_name
        if uplink.registered and uplink.registered != self._saved_positions.get(uplink.device):
            self._positions[uplink.device] = uplink.registered
        for reception in uplink.receptions:
            if reception.latitude is not None:
                self._receptions[reception.gateway] = reception

    async def save(self, now: float) -> bool:
        """Store what is new, and return whether anything was. After a failure, later uplinks say it again."""
        names = {number: name for number, name in self._names.items() if _is_usable(name)}
        coordinates = self._moved_gateways()
        self._names, known = {}, self._registry.gateway_by_key
        # A new gateway's coordinates wait until storing its first message has registered it.
        waiting = self._receptions.keys() - known if len(self._registry.gateways) < MAX_GATEWAY_NUMBER else ()
        self._receptions = {key: self._receptions[key] for key in waiting}
        if names:
            await asyncio.to_thread(
                self._site.devices.follow_network, names, datetime.fromtimestamp(now, UTC)
            )
        if coordinates:
            await asyncio.to_thread(self._site.gateways.note_coordinates, coordinates)
        await self._save_positions()
        return bool(names or coordinates)

    async def _save_positions(self) -> None:
        """A new device's position waits until storing its first message has registered it."""
        senders = {sender: device for sender in self._positions if (device := self._registry.sender(sender))}
        if positions := {sender: self._positions.pop(sender) for sender in senders}:
            by_number = {senders[sender].number: at for sender, at in positions.items()}
            await asyncio.to_thread(register_positions, self._site, by_number, "network")
            self._saved_positions |= positions

    def _moved_gateways(self) -> dict[int, tuple[float, float]]:
        moved = {}
        for key, reception in self._receptions.items():
            gateway = self._registry.gateway_in_use(key)
            if gateway is None or reception.latitude is None or reception.longitude is None:
                continue
            if gateway.latitude is None or gateway.longitude is None:
                is_new = gateway.x is None
            else:
                shifts = (
                    abs(gateway.latitude - reception.latitude),
                    abs(gateway.longitude - reception.longitude),
                )
                is_new = gateway.reported and max(shifts) > _MIN_MOVE_DEGREES
            if is_new:
                moved[gateway.number] = reception.latitude, reception.longitude
        return moved


def _is_usable(name: str) -> bool:
    try:
        return checked_name(name, "device") == name
    except ChirpfixError:
        return False
