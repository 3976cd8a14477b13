"""From an uplink's receptions to its fingerprint, which also says which gateways were down."""

from collections.abc import Collection

from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.scans import SplitScans
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.locator import strongest_first
from chirpfix.service.uplinks.message import LiveMessage
from chirpfix.service.watches.outages import Outages, Readings
from chirpfix_core.fingerprint import Fingerprint, channel_of

_MAX_STORED_DOWN = 16
_MESSAGES_TO_LEARN_FROM = 10_000
# A gateway that was down for this many messages in a row was not just transmitting.
_LASTING_OUTAGE = 5


class Fingerprinter:
    def __init__(self, live: LiveSite) -> None:
        self.outages = Outages(live.clock.now())
        self._live = live
        self._registry = live.registry
        self._split_scans = SplitScans()

    def resume_outages(self) -> None:
        """Learn from the last run's messages how each gateway hears, and which were down."""
        recent = self._live.site.past.recent(_MESSAGES_TO_LEARN_FROM)
        now = self._live.clock.now()
        for message in recent:
            self.outages.observe(strongest_first(message.signals), message.sf or 0, message.down, now)
        last = [set(message.down) for message in recent[-_LASTING_OUTAGE:]]
        self.outages.resume(set.intersection(*last) if len(last) == _LASTING_OUTAGE else ())

    def read(self, message: LiveMessage) -> None:
        uplink = message.uplink
        self._split_scans.complete(uplink)
        message.signals, message.unregistered, ignored = self._registry.numbered(uplink.receptions)
        message.arrivals = self._registry.arrivals(uplink.receptions)
        if ignored:
            self._live.drops["removed_gateway"] += ignored
        readings = strongest_first(message.signals)
        down = self._registry.numbers(uplink.down)
        if not message.is_late:  # an old message says nothing about outages now, nor they about it
            down += self.outages.observe(readings, uplink.sf or 0, down, message.now)
        message.absent = self._absent(readings, down)
        message.fingerprint = self._fingerprint(uplink, readings, message.absent)

    def preview(self, uplink: Uplink, also_down: Collection[int] = ()) -> Fingerprint:
        """The fingerprint of an uplink from which nothing is to be learnt."""
        readings = strongest_first(self._registry.numbered(uplink.receptions)[0])
        down = self._registry.numbers(uplink.down) + sorted(also_down)
        return self._fingerprint(uplink, readings, self._absent(readings, down))

    def _fingerprint(self, uplink: Uplink, readings: Readings, absent: tuple[int, ...]) -> Fingerprint:
        channel = channel_of(uplink.frequency_hz or 0)
        return self._live.locator.fingerprint(readings, channel, uplink.sf or 0, absent, uplink.scan)

    def _absent(self, readings: Readings, down: list[int]) -> tuple[int, ...]:
        """The gateways that could not have heard a message: those that were down, and the removed ones."""
        if not down and not self._registry.removed_gateways:
            return ()
        heard = {reading[0] for reading in readings}
        candidates = dict.fromkeys(down + self._registry.removed_gateways)
        return tuple(gateway for gateway in candidates if gateway not in heard)[:_MAX_STORED_DOWN]
