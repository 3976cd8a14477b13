"""A copy of the site's registers, so that no uplink waits for the database."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed
from chirpfix.core.uplink import Reception
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.service.history.geofences import Geofences
from chirpfix.site import Site
from chirpfix.site.messages.live import Signal
from chirpfix.site.messages.receptions import Arrival
from chirpfix.site.registers.devices import Device, checked_type
from chirpfix.site.registers.gateways import Gateway
from chirpfix.site.registers.names import as_eui
from chirpfix.site.registers.updates import Update
from chirpfix_core.settings import DEFAULTS

FormerNames = list[tuple[int, str]]  # until when a device had each name, oldest first


def former_name(names: FormerNames | None, time: int) -> str | None:
    """What a device was called at a time, if it has been renamed since."""
    return next((name for until, name in names or () if time <= until), None)


@dataclass(frozen=True)
class RegistryUpdate:
    """The registers as they are now. There may be 100,000 devices, so it holds only those that changed."""

    edits: int
    gateway_by_key: dict[str, Gateway]
    gateway_maps: list[GatewayMap]
    geofences: Geofences
    devices: list[Device]
    former_names: dict[int, FormerNames]  # of those `devices` that have any
    erased: set[int]  # the numbers of those `devices` whose history was erased
    intervals_s: dict[int, int]  # that beacons are set to, by number

    @classmethod
    def read(cls, site: Site, since_edits: int | None) -> "RegistryUpdate":
        """This waits for the database. With `since_edits` None, it reads all devices."""
        edits = site.edits("registry")  # read first, so that no later edit is missed
        zones = site.zones.all(removed=True)
        geofences = Geofences(zones, site.place_index())
        gateway_by_key = site.gateways.by_key()
        layout = edits, gateway_by_key, _gateway_maps(gateway_by_key.values()), geofences
        devices = (
            site.devices.all(removed=True) if since_edits is None else site.devices.changed_since(since_edits)
        )
        former_names = site.devices.former_names(device.number for device in devices)
        erased = site.erasures.between(since_edits or 0, edits)
        intervals_s = {number: _interval_s(update) for number, update in site.updates.all().items()}
        return cls(*layout, devices, former_names, erased, intervals_s)


def _interval_s(update: Update) -> int:
    """A beacon may take over a longer interval before we hear that it has."""
    held: int = update.settings.get("interval_s", DEFAULTS["interval_s"])
    return max(held, int(update.pending_settings.get("interval_s", 0)))


def _gateway_maps(gateways: Iterable[Gateway]) -> list[GatewayMap]:
    """One for each kind of coordinates that gateways have, beginning with the kind that most of them have."""
    in_metres, in_degrees = {}, {}
    for gateway in gateways:
        if gateway.removed:
            continue
        if gateway.x is not None and gateway.y is not None:
            in_metres[gateway.number] = gateway.x, gateway.y
        if gateway.latitude is not None and gateway.longitude is not None:
            in_degrees[gateway.number] = gateway.longitude, gateway.latitude
    kinds = sorted([(in_metres, False), (in_degrees, True)], key=lambda kind: -len(kind[0]))
    return [_gateway_map(tuple(sorted(points.items())), geographic) for points, geographic in kinds if points]


@lru_cache(maxsize=2)
def _gateway_map(points: tuple[tuple[int, tuple[float, float]], ...], geographic: bool) -> GatewayMap:
    """Cached, because a new map is slow to make for a city, and has every tracker start afresh."""
    return GatewayMap(dict(points), geographic)


def _with_timing(new: GatewayMap, old: list[GatewayMap]) -> GatewayMap:
    for known in old:
        if known.geographic == new.geographic and known.timing != new.timing:
            return GatewayMap(new.points, new.geographic, known.timing_for(new.points))
    return new


class Registry:
    def __init__(self, site: Site) -> None:
        self.devices: dict[int, Device] = {}
        self.device_by_name: dict[str, Device] = {}
        self.device_by_id: dict[str, Device] = {}
        self.former_names: dict[int, FormerNames] = {}
        self._types: Counter[str | None] = Counter()  # of the devices that have not been removed
        self.erasures: Counter[int] = Counter()  # by device. Those before the start count as one.
        self.gateway_maps: list[GatewayMap] = []  # the TimingWatch replaces them as it learns
        self._untimed_maps: list[GatewayMap] = []
        update = RegistryUpdate.read(site, None)
        self.set_layout(update)
        for device in update.devices:
            self.put_device(device)
        self.edits = update.edits

    def set_layout(self, update: RegistryUpdate) -> None:
        """Take over everything but the devices."""
        self.erasures.update(update.erased)
        for number in update.erased:
            self.former_names.pop(number, None)
        self.former_names |= update.former_names
        self.geofences, self.places = update.geofences, update.geofences.places
        self.gateway_by_key, self.intervals_s = update.gateway_by_key, update.intervals_s
        if update.gateway_maps != self._untimed_maps:
            self._untimed_maps = update.gateway_maps
            self.gateway_maps = [_with_timing(new, self.gateway_maps) for new in update.gateway_maps]
        self.gateways = {gateway.number: gateway for gateway in self.gateway_by_key.values()}
        self.removed_gateways = [number for number, gateway in self.gateways.items() if gateway.removed]
        # Hardware that was replaced may be in use elsewhere, so its receptions no longer count here.
        self._ignored_keys = {
            key
            for key, gateway in self.gateway_by_key.items()
            if gateway.removed or (gateway.eui and as_eui(key) not in (None, gateway.eui))
        }

    def put_device(self, device: Device) -> Device | None:
        """Add or replace a device. Returns the one that it replaces."""
        if old := self.devices.get(device.number):
            for index, key in ((self.device_by_name, old.name), (self.device_by_id, old.id)):
                if index.get(key) is old:
                    del index[key]
            self._types[old.type] -= not old.removed
        self._types[device.type] += not device.removed
        self.devices[device.number] = self.device_by_name[device.name] = self.device_by_id[device.id] = device
        return old

    def numbered(self, receptions: Iterable[Reception]) -> tuple[list[Signal], Sequence[Reception], int]:
        """The signals at registered gateways, the receptions by new ones, and how many were ignored."""
        signals: dict[int, Signal] = {}
        unregistered, ignored = [], 0
        for reception in receptions:
            gateway = self.gateway_by_key.get(reception.gateway)
            if gateway is None:
                unregistered.append(reception)
            elif reception.gateway in self._ignored_keys:
                ignored += 1
            elif reception.rssi and (
                gateway.number not in signals or reception.rssi > signals[gateway.number][1]
            ):
                signals[gateway.number] = gateway.number, reception.rssi, reception.snr
        return list(signals.values()), unregistered or (), ignored

    def arrivals(self, receptions: Iterable[Reception]) -> list[Arrival]:
        """The arrival times at the registered gateways that are in use."""
        stamps = {
            gateway.number: reception.arrival_ns
            for reception in receptions
            if reception.arrival_ns is not None and (gateway := self.gateway_in_use(reception.gateway))
        }
        return sorted(stamps.items())

    def gateway_in_use(self, key: str) -> Gateway | None:
        return None if key in self._ignored_keys else self.gateway_by_key.get(key)

    def numbers(self, keys: Iterable[str]) -> list[int]:
        return [self.gateway_by_key[key].number for key in keys if key in self.gateway_by_key]

    def sender(self, reported_id: str) -> Device | None:
        """The device that an uplink names. A network that gives no DevEUI gives a name."""
        return self.device_by_id.get(reported_id) or self.device_by_name.get(reported_id)

    def types(self) -> list[str]:
        return sorted(name for name, count in self._types.items() if name and count)

    def type_of(self, number: int | None) -> str | None:
        return self.devices[number].type if number in self.devices else None

    def type_named(self, text: str | None) -> str | None:
        """A filter's type as the site spells it. A mistyped one is refused, since it would match nothing."""
        if (wanted := checked_type(text)) is None:
            return None
        for name in self.types():
            if name.casefold() == wanted.casefold():
                return name
        known = f"; it has {listed(self.types(), 10)}" if self.types() else ""
        raise ChirpfixError(f"the site has no device of the type {wanted!r}{known}")

    def find_device(self, name_or_id: str) -> Device | None:
        return self.device_by_name.get(name_or_id) or self.device_by_id.get(as_eui(name_or_id) or name_or_id)
