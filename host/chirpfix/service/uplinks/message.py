"""An uplink on its way through the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

from chirpfix.core.uplink import Reception, Uplink
from chirpfix.service.positions.contents import Contents
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.site.messages.live import Signal, StoredPosition
from chirpfix.site.messages.receptions import Arrival
from chirpfix.site.registers.devices import Device
from chirpfix_core.fingerprint import Fingerprint


@dataclass(slots=True, init=False, repr=False, eq=False)
class LiveMessage:
    """Each step fills in some of the fields. They have no defaults, so a step that comes too early fails."""

    uplink: Uplink
    now: float
    contents: Contents
    is_finished: bool  # a step sets this to skip all later ones
    # From `Admission.admit`:
    device: Device | None  # None until a new device has been registered
    state: DeviceState
    is_late: bool  # whether a later uplink of the device has been handled already
    heard: float  # the uplink's time, but never ahead of our own clock
    seconds_since_last: float | None  # None for the device's first uplink
    # From `Fingerprinter.read`:
    signals: list[Signal]
    arrivals: list[Arrival]
    unregistered: Sequence[Reception]  # by gateways that have no number yet
    absent: tuple[int, ...]  # the gateways that could not have heard it
    fingerprint: Fingerprint
    # From `Monitor.observe`:
    position: StoredPosition

    def __init__(self, uplink: Uplink, now: float, contents: Contents) -> None:
        self.uplink, self.now, self.contents, self.is_finished = uplink, now, contents, False
