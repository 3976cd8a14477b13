"""The site's registers as they were at one moment, so that no uplink waits for the database."""

from collections.abc import Iterable, Sequence

from chirpfix.core.uplink import Reception
from chirpfix.site import Site
from chirpfix.site.devices import Device
from chirpfix.site.names import as_eui

Signal = tuple[int, float, float | None]


class Registry:
    def __init__(self, site: Site) -> None:
        self.edits = site.database.edits("registry")  # read first, so that no later edit is missed
        self.gateway_by_key = site.gateways.by_key()
        self.gateways = {gateway.number: gateway for gateway in self.gateway_by_key.values()}
        self.removed_gateways = [number for number, gateway in self.gateways.items() if gateway.removed]
        # Hardware that was replaced may live on elsewhere, and must not speak for its old place.
        self.shut_out = {
            key
            for key, gateway in self.gateway_by_key.items()
            if gateway.removed or (gateway.eui and as_eui(key) not in (None, gateway.eui))
        }
        self.place_paths = {number: path for path, number in site.place_numbers().items()}
        self.devices = {device.number: device for device in site.devices.all(removed=True)}
        self.device_by_name = {device.name: device for device in self.devices.values()}
        self.device_by_id = {device_id(device): device for device in self.devices.values()}

    def numbered(self, receptions: Iterable[Reception]) -> tuple[list[Signal], Sequence[Reception], int]:
        """The receptions by gateways that have a number, those by others, and how many were shut out."""
        signals: dict[int, Signal] = {}
        unregistered, shut_out = [], 0
        for reception in receptions:
            key, rssi, snr = reception[:3]
            gateway = self.gateway_by_key.get(key)
            if gateway is None:
                unregistered.append(reception)
            elif key in self.shut_out:
                shut_out += 1
            elif gateway.number not in signals or rssi > signals[gateway.number][1]:
                signals[gateway.number] = gateway.number, rssi, snr
        return list(signals.values()), unregistered or (), shut_out

    def numbers(self, keys: Iterable[str]) -> list[int]:
        return [self.gateway_by_key[key].number for key in keys if key in self.gateway_by_key]

    def find_device(self, name_or_eui: str) -> Device | None:
        return self.device_by_name.get(name_or_eui) or self.device_by_id.get(as_eui(name_or_eui) or "")


def device_id(device: Device) -> str:
    """What a network calls the device."""
    return device.dev_eui or device.name
