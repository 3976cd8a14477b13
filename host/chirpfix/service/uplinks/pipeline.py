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

    def handle(self, *uplinks: Uplink) -> None:
        """Take uplinks of different devices. If some fail, handle the rest, then raise the errors."""
        errors: list[Exception] = []
        messages = []
        for uplink in uplinks:
            try:
                *stored_scans, own = map(self._message, with_scans(uplink))
            except Exception as error:
                errors.append(error)
                continue
            for scan in stored_scans:
                errors += self._take_steps([scan])
            messages.append(own)
        if errors := errors + self._take_steps(messages):
            raise ExceptionGroup("some uplinks could not be handled", errors)

    def _take_steps(self, messages: list[LiveMessage]) -> list[Exception]:
        """All take a step before any takes the next. That keeps its code in the cache, and saves a fifth."""
        errors = []
        for step in self._steps:
            for message in messages:
                try:
                    if not message.is_finished:
                        step(message)
                except Exception as error:
                    error.add_note(f"The uplink is from {message.uplink.device}.")
                    errors.append(error)
                    message.is_finished = True
        self.uplinks += sum(not message.is_finished for message in messages)
        return errors

    def answer(self, *uplinks: Uplink) -> None:
        """Only send the downlinks, for uplinks of which a slow gateway's copy is still awaited."""
        for message in map(self._message, uplinks):
            uplink = message.uplink
            message.device, message.is_late = self._live.registry.sender(uplink.device), False
            self._send_update(message)
            if not message.is_finished:
                message.fingerprint = self.fingerprinter.preview(uplink, self.fingerprinter.outages.down)
                self._echoes.answer(message)

    def _message(self, uplink: Uplink) -> LiveMessage:
        return LiveMessage(uplink, self._live.clock.now(), read_contents(uplink))

    def _send_update(self, message: LiveMessage) -> None:
        """A beacon's answer to an update is neither located nor stored."""
        message.is_finished = self.updates.handle(message.uplink, message.device)
