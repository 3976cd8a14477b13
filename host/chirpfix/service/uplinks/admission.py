"""Finding out whose an uplink is, and whether it is wanted."""

from chirpfix.core.times import is_ahead
from chirpfix.core.uplink import Uplink
from chirpfix.networks.source import Source
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.device_state import DeviceHistory, DeviceState
from chirpfix.service.positions.locator import NO_MODEL
from chirpfix.service.uplinks.message import LiveMessage

MAX_DEVICES = 100_000


class Admission:
    def __init__(self, live: LiveSite, source: Source) -> None:
        self._registry = live.registry
        self._states = live.roster.states
        self._drops = live.drops
        self._source = source

    def admit(self, message: LiveMessage) -> None:
        uplink, now = message.uplink, message.now
        message.device = device = self._registry.sender(uplink.device)
        message.heard = heard = min(uplink.time, now)
        if device and device.removed:
            self._source.refusals.add(device.id, device.name, "it was removed from the site")
            self._drop(message, "removed_device")
            return
        if device:
            self._source.refusals.clear(device.id)  # it may have been added again
        if state := self._states.get(device.id if device else uplink.device):
            message.state = state
            message.is_late = _is_late(uplink, state, now) and not uplink.replaces_ghosts
            message.seconds_since_last = max(heard - state.heard, 0)
            if (state.time, state.f_cnt) == (uplink.time, uplink.f_cnt) and not uplink.replaces_ghosts:
                self._drop(message, "repeated_uplink")
        elif len(self._states) < MAX_DEVICES:
            message.state, message.is_late, message.seconds_since_last = _first_state(message), False, None
        else:
            self._drop(message, "too_many_devices")

    def _drop(self, message: LiveMessage, reason: str) -> None:
        self._drops[reason] += 1
        message.is_finished = True


def _is_late(uplink: Uplink, state: DeviceState, now: float) -> bool:
    if not uplink.time < state.heard <= now:  # `heard` is ahead if our clock was set back
        return False
    # A wrong date says nothing about the order of two uplinks, so their frame counters must.
    return not is_ahead(state.time, state.heard) or (uplink.f_cnt or 0) < (state.f_cnt or 0)


def _first_state(message: LiveMessage) -> DeviceState:
    uplink, device = message.uplink, message.device
    return DeviceState(
        id=device.id if device else uplink.device,
        number=device.number if device else None,
        name=device.name if device else uplink.device_name or uplink.device,
        time=uplink.time,
        heard=message.heard,
        f_cnt=None,
        position=NO_MODEL,
        history=DeviceHistory(),
    )
