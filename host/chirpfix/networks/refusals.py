"""The devices whose frames are being refused, so that the user can be told which and why."""

import logging
from dataclasses import dataclass

from chirpfix.networks.clock import Clock

log = logging.getLogger(__name__)

_MAX_UNREGISTERED = 50  # the neighbours' devices are heard too


@dataclass
class RefusedDevice:
    """`device` is a DevEUI, or a DevAddr if that is all that the frames tell. Only ours have a `name`."""

    device: str
    name: str | None
    reason: str
    count: int
    last_time: float


class Refusals:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._registered: dict[str, RefusedDevice] = {}
        self._unregistered: dict[str, RefusedDevice] = {}  # least recently heard first

    def add(self, device: str, name: str | None, reason: str) -> None:
        """Count a refusal. The first for each device and reason is logged."""
        entries = self._registered if name else self._unregistered
        entry = entries.pop(device, None)
        if entry is None or entry.reason != reason:
            entry = RefusedDevice(device, name, reason, 0, 0)
            if name or len(entries) < _MAX_UNREGISTERED:
                log.warning("Refusing device %s: %s.", f"{name} ({device})" if name else device, reason)
        entry.count += 1
        entry.last_time = self._clock.now()
        entries[device] = entry
        if len(self._unregistered) > _MAX_UNREGISTERED:
            del self._unregistered[next(iter(self._unregistered))]

    def clear(self, device: str) -> None:
        """A frame of the device has been accepted."""
        self._registered.pop(device, None)
        self._unregistered.pop(device, None)

    def all(self) -> list[RefusedDevice]:
        return [*reversed(self._registered.values()), *reversed(self._unregistered.values())]
