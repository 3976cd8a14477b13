"""Following one device live, message by message."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.messages import Position
from chirpfix.model.geolocation.gateway_map import GatewayMap
from chirpfix.model.geolocation.positions import Arrivals, GatewayTrack
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.tracker import Tracker

if TYPE_CHECKING:
    from chirpfix.model.model import Model


class DeviceTracker:
    """Locates by the model where its survey reaches, and by `gateways` elsewhere. Either may be None.

    `gateways` is keyed by the numbers that fingerprints carry, and may be replaced between messages.
    """

    def __init__(self, model: "Model | None", gateways: GatewayMap | None = None) -> None:
        self.gateways = gateways
        self._model = model
        self._tracker = Tracker(model.compiled_lookup) if model and model.table else None
        self._surveyed = model.lookup.rows if model and model.table else {}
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
        heard = fingerprint.readings
        return self._by_gateways.update(position, gateways, heard, self._surveyed, arrivals, seconds)

    def chance_of(self, places: NDArray[np.bool_]) -> float:
        """The uncalibrated chance of the places whose numbers are true. The model must have located it."""
        from chirpfix.model import compiled

        model, tracker = self._model, self._tracker
        assert model and tracker
        with model.lock:
            return compiled.chance_of(model.table, model.lookup.work, tracker.track, places)
