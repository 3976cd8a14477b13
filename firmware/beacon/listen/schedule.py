"""When to listen, and what becomes of each fingerprint: a fix, a record of a survey, perhaps a report."""

import random

from micropython import const

from chirpfix_core import reports
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.paths import room_and_point
from chirpfix_core.payloads import PLAIN, Uplink, encode_uplink
from chirpfix_core.pings import WINDOW_MS
from chirpfix_core.records import encode_record

from ..link import Link
from ..position import Position
from ..sender import SF, Sender
from ..store import Store
from ..survey import CLOSED, MAX_WAIT_MS, SENDING, Survey
from ..update.poller import Poller
from .listener import Listener
from .log import Log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..job import Job

_POSITION = const(0)
_LOCATED = const(0)  # as in the kernel, which a beacon without a model does not load
_STALE_MS = 4 * WINDOW_MS  # a window and the longest exchange fit in this
_WINDOWS_TO_SETTLE = const(2)  # before a report, for a tracker that has not been listening
_SILENT_WINDOWS = const(2)  # before an anchor is taken for down
_MAX_DOWN = const(2)  # when more are silent, the beacon is more likely out of their range
_SURVEY_TIMEOUT_MS = const(30_000)
_NEVER_MS = const(86_400_000)


class Schedule(Sender):
    def __init__(
        self,
        interval_ms: int,
        mac: Mac,
        store: Store,
        link: Link,
        position: Position,
        survey: Survey,
        updates: Poller,
        listener: Listener,
        log: Log,
        reporting: bool,
    ) -> None:
        super().__init__(interval_ms, reports.REPORT_BYTES, mac, store, link, position, survey, updates)
        self.listener = listener
        self.log = log
        self.reporting = reporting
        self.wanted = False  # a report that the button has asked for
        self.outcome, self.outcome_ms = "", 0  # of that, and when it was known
        self._windows = 0  # since the radio last slept
        self._last_heard: dict[int, int] = {}  # the window, by anchor
        self._room = ""
        self._visit = 0

    def next(self, now_ms: int, page: "int | None") -> "Job":
        survey, listener = self.survey, self.listener
        if self.log.is_full and survey.step != CLOSED:
            survey.stop("")
        if survey.step == SENDING and not self._visit:
            self._visit = random.getrandbits(29) + 1
            listener.start(now_ms)  # what it had heard so far was heard on the way here
        elif survey.step != SENDING:
            self._visit = 0
        if self.position.fix and now_ms > self.position.heard_ms + _STALE_MS:
            self.position.fix = None
        due_ms = self._uplink_job(now_ms)[0]
        if page is None and not self._visit and due_ms > now_ms:
            if listener.due_ms is not None:
                listener.stop()
            self._windows, self._last_heard, listener.readings, self.position.fix = 0, {}, [], None
            update = self.updates.next_job(now_ms, True)
            return update if update and update[0] < due_ms else (due_ms, lambda: None)
        if listener.due_ms is None:
            listener.start(now_ms)
        return listener.due_ms or 0, self._take_window

    def act(self, page: int) -> None:
        if page == _POSITION:
            self.wanted, self.mac.join_after_ms = True, 0

    def poll(self) -> None:
        self.listener.poll()

    def is_listening(self) -> bool:
        return self.listener.due_ms is not None

    def is_busy(self) -> bool:
        return self.wanted or self.is_listening()

    def _take_window(self) -> None:
        now_ms = self.store.now_ms()
        fingerprint = self.listener.finish(now_ms)
        self._windows += 1
        if self._visit:
            self._record(fingerprint, now_ms)
        if self.position.lookup:
            self._locate(fingerprint, now_ms)
        due_ms, job = self._uplink_job(now_ms)
        if due_ms <= now_ms and self._windows >= _WINDOWS_TO_SETTLE:
            self.listener.stop()
            job()

    def _record(self, fingerprint: Fingerprint, now_ms: int) -> None:
        survey = self.survey
        if fingerprint.readings:
            if self.log.append(encode_record(self._visit, survey.sent, survey.place, fingerprint)):
                survey.count_one(now_ms)
        elif now_ms > survey.progress_ms + _SURVEY_TIMEOUT_MS:
            survey.stop("No anchors heard")

    def _locate(self, fingerprint: Fingerprint, now_ms: int) -> None:
        position, last_heard = self.position, self._last_heard
        assert position.lookup
        for heard in fingerprint.readings:
            last_heard[heard[0]] = self._windows
        cutoff = self._windows - _SILENT_WINDOWS
        silent = [anchor for anchor in position.lookup.rows if last_heard.get(anchor, cutoff) <= cutoff]
        if len(silent) <= _MAX_DOWN:
            fingerprint.down = tuple(silent)
        if position.update(fingerprint, now_ms).status == _LOCATED:
            room = room_and_point(position.path)[0]
            if room != self._room:
                self._room, self.active_ms = room, now_ms

    def _uplink_job(self, now_ms: int) -> "Job":
        mac = self.mac
        jobs: list[Job] = [(now_ms + _NEVER_MS, self._report)]
        if (self.wanted or self.reporting) and not self._visit:
            if mac.needs_join:
                jobs.append((mac.join_ready_ms(now_ms), self._join))
            if mac.answers_need_a_frame:
                jobs.append((mac.send_ready_ms(now_ms, 0, SF), self._answer))
            elif mac.session:
                ready_ms = mac.send_ready_ms(now_ms, reports.REPORT_BYTES, SF)
                jobs.append((max(ready_ms, 0 if self.wanted else self.store.next_uplink_ms), self._report))
        job = min(jobs, key=lambda job: max(job[0], now_ms))
        if self.wanted and not self._visit and job[0] > now_ms + MAX_WAIT_MS:
            self._conclude("Allowance spent")
        return job

    def _conclude(self, outcome: str) -> None:
        if self.wanted:
            self.wanted, self.outcome, self.outcome_ms = False, outcome, self.store.now_ms()

    def _join(self) -> None:
        super()._join()
        if not self.mac.session:
            self._conclude("No network here")

    def _report(self) -> None:
        payload = self._report_payload()
        self._conclude("Report sent")
        self._transmit(payload, SF, self.mac.wants_check(self.store.now_ms()))

    def _report_payload(self) -> bytes:
        mac, lookup, fix = self.mac, self.position.lookup, self.position.fix
        if not lookup:  # the gateways can still locate it, and the host can answer with a model
            return encode_uplink(Uplink(PLAIN, mac.battery_percent))
        assert fix
        point = (reports.NO_POINT, 0, 0, 0)
        if fix.x >= 0:
            first, second = lookup.coordinates(fix.x, fix.y)
            radius = (lookup.millimetres(fix.radius) + 99) // 100
            if lookup.geographic:
                point = (reports.MICRODEGREES, first, second, radius)
            else:
                point = (reports.CENTIMETRES, (first + 5) // 10, (second + 5) // 10, radius)
        return reports.encode_report(mac.battery_percent, fix.status, fix.place, fix.confidence // 10, point)
