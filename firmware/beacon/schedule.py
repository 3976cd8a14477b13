"""Echo mode: which transmission comes next, and what it carries."""

from micropython import const

from chirpfix_core import payloads
from chirpfix_core.lorawan.mac import Mac
from chirpfix_core.payloads import Uplink, encode_uplink

from .echoes import Echoes
from .link import Link
from .position import Position
from .sender import SF, Sender
from .store import Store
from .survey import MAX_WAIT_MS, SENDING, Survey
from .update.poller import Poller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .job import Job

_POSITION = const(0)
_FOLLOW_MS = const(15_000)  # between echoes while someone watches, where downlinks have no quota
_PLAIN_BYTES = len(encode_uplink(Uplink(payloads.PLAIN)))

# Shares of fair use. Bursts and routine uplinks leave some for echoes, and those leave some for upkeep.
_RESERVED_FOR_ECHOES_MS = const(1500)
_RESERVED_FOR_UPKEEP_MS = const(750)
_RESERVED_DOWNLINKS = const(1)


class Schedule(Sender):
    scan_bytes = 0  # the most that `_transmit` adds to a payload

    def __init__(
        self,
        interval_ms: int,
        mac: Mac,
        store: Store,
        link: Link,
        position: Position,
        survey: Survey,
        updates: Poller,
    ) -> None:
        self._plain_bytes = _PLAIN_BYTES + self.scan_bytes
        super().__init__(interval_ms, self._plain_bytes, mac, store, link, position, survey, updates)
        self.echoes = Echoes(position)

    def next(self, now_ms: int, page: "int | None") -> "Job":
        mac, watched = self.mac, page == _POSITION
        jobs: list[Job | None] = []
        if mac.needs_join:
            jobs.append((mac.join_ready_ms(now_ms), self._join))
        if self.survey.step == SENDING and now_ms > self.survey.progress_ms + MAX_WAIT_MS:
            self.survey.stop("No GPS fix" if mac.session and self.survey.gps else "Timed out")
        if mac.answers_need_a_frame:
            jobs.append((mac.send_ready_ms(now_ms, 0, SF), self._answer))
        elif mac.session:
            urgent = [self._echo_job(now_ms, watched), self._burst_job(now_ms)]
            jobs += urgent + [self._routine_job(now_ms)]
            if not any(urgent):
                jobs.append(self.updates.next_job(now_ms, page is None))
        return min([job for job in jobs if job], key=lambda job: max(job[0], now_ms))

    def act(self, page: int) -> None:
        if page == _POSITION and self.position.lookup and self.mac.session:
            self.echoes.wanted, self.echoes.error = not self.echoes.waiting, ""
        if page != _POSITION or self.mac.needs_join:
            self.store.next_uplink_ms = self.mac.join_after_ms = 0

    def poll(self) -> None:
        if self.survey.gps:
            self.survey.gps.poll()

    def is_busy(self) -> bool:
        return self.echoes.waiting or self.echoes.wanted

    def echoes_left(self, now_ms: int) -> int:
        assert self.mac.fair_use
        return max(self.mac.fair_use.downlinks_left(now_ms) - _RESERVED_DOWNLINKS, 0)

    def _echo_job(self, now_ms: int, watched: bool) -> "Job | None":
        echoes = self.echoes
        if echoes.collect_ms is not None:
            due_ms, job, spare_ms = echoes.collect_ms, self._collect, _RESERVED_FOR_UPKEEP_MS // 2
        elif echoes.wanted:
            due_ms, job, spare_ms = 0, self._ask, _RESERVED_FOR_UPKEEP_MS
        elif watched and self.position.lookup and not self.mac.fair_use and self.survey.step != SENDING:
            due_ms = 0 if echoes.asked_ms is None else echoes.asked_ms + _FOLLOW_MS
            job, spare_ms = self._ask, 0
        else:
            return None
        downlinks = 1 if echoes.waiting else 1 + _RESERVED_DOWNLINKS
        ready_ms = self.mac.send_ready_ms(now_ms, self._plain_bytes, SF, spare_ms, downlinks)
        if ready_ms > now_ms + MAX_WAIT_MS:
            echoes.collected(True)
            echoes.wanted, echoes.error = False, "Allowance spent"
            return None
        return max(due_ms, ready_ms), job

    def _burst_job(self, now_ms: int) -> "Job | None":
        survey = self.survey
        uplink = self._survey_uplink() if survey.step == SENDING else None
        if not uplink:
            return None
        ready_ms = self.mac.send_ready_ms(
            now_ms, len(encode_uplink(uplink)) + self.scan_bytes, survey.sf, _RESERVED_FOR_ECHOES_MS
        )
        if not self.mac.allows(survey.sf):
            survey.stop("SF not allowed")
        elif ready_ms > now_ms + MAX_WAIT_MS:
            survey.stop("Airtime spent")
        else:
            return ready_ms, self._burst
        return None

    def _survey_uplink(self) -> "Uplink | None":
        """What to send now; None while the GPS has no fix."""
        survey = self.survey
        fix = survey.gps.poll() if survey.gps else None
        return (
            None
            if survey.gps and not fix
            else Uplink(survey.kind, self.mac.battery_percent, survey.place, fix)
        )

    def _routine_job(self, now_ms: int) -> "Job":
        spare_ms = 0 if self.mac.wants_check(now_ms) else _RESERVED_FOR_ECHOES_MS
        ready_ms = self.mac.send_ready_ms(now_ms, self._plain_bytes, SF, spare_ms)
        return max(ready_ms, self.store.next_uplink_ms), self._routine

    def _join(self) -> None:
        super()._join()
        if not self.mac.needs_join:
            self.echoes.forget_requests()

    def _answer(self) -> None:
        super()._answer()
        self._take_downlink()

    def _ask(self) -> None:
        assert self.mac.session
        self.echoes.asking(self.mac.session.f_cnt_up, self.store.now_ms())
        # No check: where the echo comes late, its answer would cost a downlink of its own.
        self._send(Uplink(payloads.ECHO_REQUEST, self.mac.battery_percent), SF, False)
        self.echoes.collect_if_waiting(self.store.now_ms())

    def _collect(self) -> None:
        self._send(Uplink(payloads.COLLECT, self.mac.battery_percent), SF, True)
        self.echoes.collected(self.mac.downlink is not None)

    def _burst(self) -> None:
        survey, now_ms = self.survey, self.store.now_ms()
        uplink = self._survey_uplink()
        if uplink:
            survey.count_one(now_ms)
            self._send(uplink, survey.sf, self.mac.wants_check(now_ms))

    def _routine(self) -> None:
        check = self.mac.wants_check(self.store.now_ms())
        self._send(Uplink(payloads.PLAIN, self.mac.battery_percent), SF, check)

    def _send(self, uplink: Uplink, sf: int, check: bool) -> None:
        self._transmit(encode_uplink(uplink), sf, check)
        self._take_downlink()

    def _take_downlink(self) -> None:
        downlink = self.mac.downlink
        if downlink and downlink.port == payloads.PORT:
            self.echoes.take(downlink.payload)
