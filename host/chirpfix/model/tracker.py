"""Following one device live, message by message."""

import threading
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.messages import Position
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.positions import Arrivals, GatewayTrack
from chirpfix.model.scans import of_gateways
from chirpfix_core import kernel
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.lookup import Fix, Lookup
from chirpfix_core.tracker import Tracker


class SurveyModel(Protocol):
    """What a tracker needs of a Model."""

    table: bytes
    lock: threading.Lock

    @property
    def compiled_lookup(self) -> Lookup: ...

    @property
    def cell_places(self) -> NDArray[np.int64]: ...

    def as_position(self, fix: Fix) -> Position: ...

    def shares_coordinates(self, gateways: GatewayMap) -> bool: ...


class DeviceTracker:
    """Locates by the model where its survey reaches, and by `gateways` elsewhere. Either may be None.

    `gateways` is keyed by the numbers that fingerprints carry, and may be replaced between messages.
    """

    def __init__(self, model: SurveyModel | None, gateways: GatewayMap | None = None) -> None:
        self.gateways = gateways
        self._model = model
        self._tracker = Tracker(model.compiled_lookup) if model and model.table else None
        self._surveyed = model.compiled_lookup.rows if model and model.table else {}
        self._by_gateways = GatewayTrack()

    def update(self, fingerprint: Fingerprint, seconds: float, arrivals: Arrivals = ()) -> Position:
        """Locate a message sent `seconds` after the previous one. A negative time starts afresh."""
        model, tracker, gateways = self._model, self._tracker, self.gateways
        position = Position("unheard" if model else "no_model")
        if model and tracker:
            with model.lock:
                position = model.as_position(tracker.update(fingerprint, seconds))
        if gateways is None or (model and not model.shares_coordinates(gateways)):
            return position
        heard = of_gateways(fingerprint).readings
        return self._by_gateways.update(position, gateways, heard, self._surveyed, arrivals, seconds)

    @property
    def has_places(self) -> bool:
        return bool(self._model and self._tracker and self._model.compiled_lookup.work[kernel.PLACED_CELLS])

    @property
    def steady_messages(self) -> float:
        """How many messages the position filter averages. It starts again from 1 when the signals jump."""
        assert self._tracker
        return self._tracker.track[kernel.COUNT] / kernel.ONE_MESSAGE

    def chance_of(self, places: NDArray[np.bool_]) -> float:
        """The place filter's belief in the places whose numbers are true, after a located message.

        Number 0 stands for ground without a place, which includes all that lies outside the survey.
        """
        assert self._model and self._tracker
        cell_places = self._model.cell_places
        first = 2 * kernel.TRACK_WORDS + kernel.BELIEF * len(cell_places)
        costs = np.frombuffer(self._tracker.track, np.uint16, len(cell_places), offset=2 * first)
        by_place = np.bincount(cell_places, np.exp(costs / -kernel.FINE_NAT), len(places))
        return float(by_place[: len(places)].dot(places) / by_place.sum())
