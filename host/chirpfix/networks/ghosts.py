"""Keeping an outside network's ghosts from the service. The built-in server merges them by their bytes."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial

from chirpfix.core.ghosts import Report, is_far_weaker, is_ghost
from chirpfix.core.uplink import Uplink
from chirpfix.networks.clock import Clock

_WAIT_S = 0.25  # a server collects the copies of a ghost and of its original over the same 200 ms
_MAX_DEVICES = 10_000  # more than send within a second


class GhostFilter:
    """A ghost may arrive before its original.

    Waiting would delay every echo, so only the weak uplinks of a device that has had a ghost wait. Its first
    ghost may be delivered, and the original is then marked to take its place.
    """

    def __init__(self, clock: Clock, drops: Counter[str], deliver: Callable[[Uplink], None]) -> None:
        self._clock, self._drops, self._deliver = clock, drops, deliver
        self._latest: OrderedDict[str, Report] = OrderedDict()
        self._originals: OrderedDict[str, Report] = OrderedDict()  # of each device's latest ghost
        self._waiting: dict[str, Uplink] = {}

    def add(self, uplink: Uplink) -> None:
        if not uplink.frequency_hz:
            self._deliver(uplink)
            return
        device = uplink.device
        rssi = {heard.gateway: heard.rssi for heard in uplink.receptions if heard.rssi is not None}
        report = Report(device, uplink.f_cnt, uplink.time, uplink.frequency_hz / 1e6, rssi)
        latest = self._latest.get(device)
        if latest and is_ghost(report, latest):
            self._note_ghost(device, latest)
            return
        if latest and is_ghost(latest, report):
            self._note_ghost(device, report)
            self._waiting.pop(device, None)
            uplink.replaces_ghosts = True
        _remember(self._latest, device, report)
        if earlier := self._waiting.pop(device, None):
            self._deliver(earlier)
        if (original := self._originals.get(device)) and is_far_weaker(report, original):
            self._waiting[device] = uplink
            self._clock.call_later(_WAIT_S, partial(self._release, uplink))
        else:
            self._deliver(uplink)

    def flush(self) -> None:
        for uplink in list(self._waiting.values()):
            self._release(uplink)

    def _release(self, uplink: Uplink) -> None:
        if self._waiting.get(uplink.device) is uplink:
            self._deliver(self._waiting.pop(uplink.device))

    def _note_ghost(self, device: str, original: Report) -> None:
        self._drops["ghost_uplink"] += 1
        _remember(self._originals, device, original)


def _remember(reports: OrderedDict[str, Report], device: str, report: Report) -> None:
    reports[device] = report
    reports.move_to_end(device)
    if len(reports) > _MAX_DEVICES:
        reports.popitem(last=False)
