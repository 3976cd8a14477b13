"""The way of one uplink, as a list of steps. None of them waits."""

from collections.abc import Callable

from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.scans import with_scans
from chirpfix.networks.source import Source
from chirpfix.service.history.monitor import Monitor
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.contents import read_contents
from chirpfix.service.updates import UpdateSender
from chirpfix.service.uplinks.admission import Admission
from chirpfix.service.uplinks.echoes import Echoes
from chirpfix.service.uplinks.fingerprints import Fingerprinter
from chirpfix.service.uplinks.message import LiveMessage
from chirpfix.service.uplinks.network_reports import NetworkReports
from chirpfix.service.visits import LiveVisits

Step = Callable[[LiveMessage], None]


class Pipeline:
    def __init__(self, live: LiveSite, source: Source, monitor: Monitor) -> None:
        self.uplinks = 0  # those that passed every step
        self.updates = UpdateSender(live.site, source)
        self.fingerprinter = Fingerprinter(live)
        self.reports = NetworkReports(live.site, live.registry)
        self.visits = LiveVisits(live)
        self._live = live
        self._echoes = Echoes(source)
        self._steps: list[Step] = [
            Admission(live, source).admit,  # whose it is, and whether it is wanted
            self._send_update,
            self.fingerprinter.read,
            self._echoes.answer,  # early, because the beacon's receive window does not wait
            monitor.observe,  # its position, and the stays and events that follow from it
            self.reports.note,
            self.visits.count,
            live.recorder.record,
        ]

    @property
    def echoes(self) -> int:
        return self._echoes.sent

    def handle(self, uplink: Uplink) -> None:
        for part in with_scans(uplink):
            self._take_steps(part)

    def _take_steps(self, uplink: Uplink) -> None:
        message = LiveMessage(uplink, self._live.clock.now(), read_contents(uplink))
        for step in self._steps:
            step(message)
            if message.is_finished:
                return
        self.uplinks += 1

    def answer(self, uplink: Uplink) -> None:
        """Only send the downlink, for an uplink of which a slow gateway's copy is still awaited."""
        message = LiveMessage(uplink, self._live.clock.now(), read_contents(uplink))
        message.device, message.is_late = self._live.registry.sender(uplink.device), False
        self._send_update(message)
        if not message.is_finished:
            message.fingerprint = self.fingerprinter.preview(uplink, self.fingerprinter.outages.down)
            self._echoes.answer(message)

    def _send_update(self, message: LiveMessage) -> None:
        """A beacon's answer to an update is neither located nor stored."""
        message.is_finished = self.updates.handle(message.uplink, message.device)
