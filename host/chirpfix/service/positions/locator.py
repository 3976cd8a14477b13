"""The site's model in service: loading it, and one tracker for each device."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import itemgetter

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Position
from chirpfix.core.scans import Scan
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.positions import Arrivals
from chirpfix.model.model import Model, load
from chirpfix.model.model_file import model_id
from chirpfix.model.tracker import DeviceTracker
from chirpfix.service.registry import Registry
from chirpfix.site import Site
from chirpfix.site.messages.live import Signal, StoredPosition
from chirpfix.site.messages.past import PastMessage
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.registers.plans import FROM_GATEWAYS
from chirpfix.site.trainings import check_model_belongs
from chirpfix_core.access_points import scan_readings
from chirpfix_core.fingerprint import MAX_HEARD, Fingerprint, channel_of, reading, whole_db

NO_MODEL = StoredPosition("no_model")
# A tracker that has seen this many messages is about where one that has seen them all would be.
WARM_UP_MESSAGES = 8

# Gateways report few distinct levels, and looking one up is quicker than rounding it.
_whole_rssi = lru_cache(maxsize=4096)(lambda rssi: reading(0, rssi, None)[1])
_whole_snr = lru_cache(maxsize=4096)(lambda snr: reading(0, 0, snr)[2])
_RSSI = itemgetter(1)


class SiteModel:
    """The model of a site, and how its positions are converted to the site's numbers and current scale."""

    def __init__(self, site: Site) -> None:
        """Raises FileNotFoundError if the site has no model, and ChirpfixError if it cannot be used."""
        self.model = load(site.model_path)
        if self.model.table and self.model.lookup.listen:
            raise ChirpfixError(f"{site.model_path} is a model for listen mode, and cannot locate uplinks")
        check_model_belongs(site, site.model_path, self.model.table, self.model.card)
        training = site.trainings.of(model_id(self.model.table))
        # A model that was copied into the site is taken to be older than any change of scale.
        self._label_edits = training.label_edits if training else 0

    def stored(self, position: Position, places: PlaceIndex) -> StoredPosition:
        numbered = StoredPosition.of(position, self.model.card.places)
        if not places.rescalings or position.source in FROM_GATEWAYS:  # whose coordinates are today's
            return numbered
        since_training = (each for each in places.rescalings if each.label_edits > self._label_edits)
        return places.rescaled(numbered, since_training)


class SiteLocator:
    """Locates by the model, and by the gateways' coordinates where there is none or it does not reach.

    Without either it still makes fingerprints, since beacons may carry a model of their own.
    """

    def __init__(self, registry: Registry, site_model: SiteModel | None = None) -> None:
        self.site_model = site_model
        self.model: Model | None = site_model.model if site_model else None
        self.registry = registry
        self._known = set(self.model.card.gateways.values()) if self.model else set()
        self._trackers: dict[str, DeviceTracker] = {}
        # For a register without coordinates, those that the model was trained with.
        self._models_gateways = self.model.tracker().gateways if self.model else None

    @classmethod
    def load(cls, site: Site, registry: Registry) -> SiteLocator:
        """Slow, since it also compiles the kernel: call it from a thread."""
        site_model = SiteModel(site)
        site_model.model.warm_up(live=True)
        return cls(registry, site_model)

    def fingerprint(
        self, readings: Sequence[tuple[int, int, int]], channel: int, sf: int, down: Iterable[int], scan: Scan
    ) -> Fingerprint:
        """Every reading, as in a batch. Gateways that the model knows come first, for the sake of an echo."""
        fingerprint = Fingerprint([], channel, sf, tuple(sorted(down, key=self._is_unknown)))
        fingerprint.readings = list(readings)
        if len(readings) > MAX_HEARD:
            fingerprint.readings.sort(key=lambda heard: self._is_unknown(heard[0]))
        if scan and self.model and self.model.table and self.model.lookup.has_access_points:
            entries = [(address, whole_db(rssi)) for _, address, rssi in scan]
            fingerprint.readings += scan_readings(self.model.lookup.rows, entries)
        return fingerprint

    def _is_unknown(self, gateway: int) -> bool:
        return gateway not in self._known

    def fingerprint_of(self, message: PastMessage) -> Fingerprint:
        channel = channel_of(round((message.frequency_mhz or 0) * 1e6))
        readings = strongest_first(message.signals)
        return self.fingerprint(readings, channel, message.sf or 0, message.down, message.scan)

    def without_tracks(self) -> SiteLocator:
        """A locator with the same model, whose tracking does not disturb this one's."""
        other = copy.copy(self)
        other._trackers = {}
        return other

    @property
    def can_locate(self) -> bool:
        return bool(self.model or self.registry.gateway_maps)

    def locate(self, fingerprint: Fingerprint, arrivals: Arrivals = ()) -> StoredPosition:
        """Locate one message by itself."""
        return self._stored(DeviceTracker(self.model, self._gateway_map()).update(fingerprint, -1, arrivals))

    def track(
        self, device_id: str, fingerprint: Fingerprint, seconds_since_last: float, arrivals: Arrivals = ()
    ) -> StoredPosition:
        if (tracker := self._trackers.get(device_id)) is None:
            tracker = self._trackers[device_id] = DeviceTracker(self.model)
        tracker.gateways = self._gateway_map()
        return self._stored(tracker.update(fingerprint, seconds_since_last, arrivals))

    def tracker(self, device_id: str) -> DeviceTracker:
        """The one that has just located the device."""
        return self._trackers[device_id]

    def knows_any(self, gateways: Iterable[int]) -> bool:
        return not self._known.isdisjoint(gateways)

    def _gateway_map(self) -> GatewayMap | None:
        for gateways in self.registry.gateway_maps:
            if self.model is None or self.model.shares_coordinates(gateways):
                return gateways
        return self._models_gateways

    def _stored(self, position: Position) -> StoredPosition:
        if self.site_model is None:
            return StoredPosition.of(position, {})
        return self.site_model.stored(position, self.registry.places)

    def is_tracking(self, device_id: str) -> bool:
        return device_id in self._trackers

    def forget(self, device_id: str) -> None:
        self._trackers.pop(device_id, None)


def strongest_first(signals: Iterable[Signal]) -> list[tuple[int, int, int]]:
    """Equally strong readings are in the order of their gateways' numbers."""
    readings = [(gateway, _whole_rssi(rssi), _whole_snr(snr)) for gateway, rssi, snr in signals]
    readings.sort()
    readings.sort(key=_RSSI, reverse=True)
    return readings
