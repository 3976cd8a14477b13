"""The site's model in service: loading it, and one tracker for each device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Position, gateway_key
from chirpfix.model.model import STATUSES, DeviceTracker, Model, load
from chirpfix.service.registry import Registry
from chirpfix_core import reports
from chirpfix_core.fingerprint import MAX_DOWN, MAX_HEARD, Fingerprint

NO_MODEL = Position("no_model")


class Locating:
    """Without a model it still makes fingerprints, since beacons may carry a model of their own."""

    def __init__(self, model: Model | None = None) -> None:
        self.model = model
        self._known = set(model.card.gateways.values()) if model else set()
        self._trackers: dict[str, DeviceTracker] = {}

    @classmethod
    def load(cls, path: Path, registry: Registry) -> Locating:
        """Slow, since it also compiles the kernel: call it from a thread."""
        model = load(path)
        if model.lookup.listen:
            raise ChirpfixError(f"{path} is a model for listen mode, and cannot locate uplinks")
        for name, number in model.card.gateways.items():
            gateway = registry.gateway_by_key.get(gateway_key(name))
            if gateway is None or gateway.number != number:
                raise ChirpfixError(
                    f"{path} was not trained on this site: its gateway {number} is {name}. "
                    "`chirpfix import` its survey, and run `chirpfix train` without files"
                )
        model.position(Fingerprint([]))
        return cls(model)

    def fingerprint(
        self, readings: Sequence[tuple[int, int, int]], channel: int, sf: int, down: Iterable[int]
    ) -> Fingerprint:
        """What an echo can carry. Where not everything fits, gateways that the model knows come first."""
        heard, absent = list(readings), list(down)
        if self.model and len(heard) > MAX_HEARD:
            heard = [reading for reading in heard if reading[0] in self._known] or heard
        if len(absent) > MAX_DOWN:
            absent.sort(key=lambda gateway: gateway not in self._known)
        return Fingerprint(heard, channel, sf, tuple(absent[:MAX_DOWN]))

    def locate(self, fingerprint: Fingerprint) -> Position:
        return self.model.position(fingerprint) if self.model else NO_MODEL

    def track(self, device: str, fingerprint: Fingerprint, seconds_since_last: float) -> Position:
        if self.model is None:
            return NO_MODEL
        if (tracker := self._trackers.get(device)) is None:
            tracker = self._trackers[device] = self.model.tracker()
        return tracker.update(fingerprint, seconds_since_last)


def reported(payload: bytes, registry: Registry) -> Position | None:
    """Where a listening beacon says that it is, if the payload says so."""
    if (report := reports.decode_report(payload)) is None:
        return None
    status, place, percent, (unit, first, second, radius_dm) = report
    path = registry.place_paths.get(place)
    found = Position(STATUSES[status], path, percent / 100 if path else None)
    if unit == reports.MICRODEGREES:
        return found._replace(latitude=first / 1e6, longitude=second / 1e6, radius_m=radius_dm / 10)
    if unit == reports.CENTIMETRES:
        return found._replace(x=first / 100, y=second / 100, radius_m=radius_dm / 10)
    return found
