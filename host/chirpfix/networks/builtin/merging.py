"""Merging the gateways' copies of a frame, and waiting for each gateway as long as its link needs."""

import heapq
import itertools
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from chirpfix.networks.builtin.forwarders import Forwarders, GatewayLink
from chirpfix.networks.builtin.semtech import Packet
from chirpfix.networks.clock import Clock

MERGE_S = 0.2  # the wait for gateways on a fast link, as in The Things Stack
TIMER_STEP_S = 0.005  # frames that fall due within this time are handled together
MIN_RETRY_S = 3  # a device repeats a confirmed uplink after RX2 and one more second
RX1_DELAY_S = 1

_ANSWER_MARGIN_S = 0.3  # for computing an answer and getting it to a gateway on a fast link
_HISTORY_S = 10
# The socket holds a fraction of a second. So it is read between short turns, and a burst waits in memory.
_FRAMES_PER_TURN = 100
_MAX_BACKLOG = 100_000


@dataclass(slots=True)
class Copy:
    """One gateway's reception of a frame."""

    rssi: float
    snr: float
    counter_us: int  # the gateway's own clock at the end of the frame
    frequency_mhz: float
    data_rate: str
    arrival_ns: int | None


strength: Callable[[Copy], tuple[float, float]] = attrgetter("rssi", "snr")


@dataclass(slots=True)
class MergedFrame:
    """A frame and its copies. `time` and `arrived` are those of the first copy."""

    time: float
    arrived: float  # monotonic
    copies: dict[GatewayLink, Copy]
    frequency_hz: int = 0
    rate: int = 0
    is_open: bool = True  # whether further copies still count
    awaited: dict[GatewayLink, float] = field(default_factory=dict)  # slow gateways, and each one's timeout

    @property
    def first_gateway(self) -> GatewayLink:
        return next(iter(self.copies))

    @property
    def ended(self) -> float:
        """When the frame ended on the air, on the monotonic clock."""
        return self.arrived - self.first_gateway.latency.typical_s

    def still_to_come(self, now: float) -> list[str]:
        """The EUIs of gateways whose silence means nothing, because their copies take longer than this."""
        return [link.eui for link in self.awaited if self.ended + link.latency.typical_s > now]


class Merger:
    """Calls `on_frame` with the base64 text and the copies of each frame, MERGE_S after its first copy.

    `on_frame` may call `wait_for_slow_gateways`. Otherwise the frame is closed when it returns.
    Waits go by how far the socket has been read, since copies that came in time may still be in it.
    """

    def __init__(
        self,
        clock: Clock,
        drops: Counter[str],
        forwarders: Forwarders,
        on_frame: Callable[[str, MergedFrame], None],
    ) -> None:
        self._clock, self._drops, self._forwarders, self._on_frame = clock, drops, forwarders, on_frame
        self._frames: OrderedDict[str, MergedFrame] = OrderedDict()
        self._waiting: deque[tuple[MergedFrame, Callable[[], None]]] = deque()
        self._delivery_at = 0.0
        self._tasks: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._timer_at = math.inf
        self._slow_gateways: list[GatewayLink] = []

    def add(self, packets: list[Packet]) -> None:
        gateways, frames = self._forwarders.gateways, self._frames
        for eui, data, time, now, fields in packets:
            gateway, frame = gateways.get(eui), frames.get(data)
            if gateway is None:  # it has just been removed
                self._drops["unknown_gateway"] += 1
            elif frame and frame.is_open:
                self._merge(frame, gateway, Copy(*fields), now)
            else:
                self._begin(data, MergedFrame(time, now, {gateway: Copy(*fields)}))

    def wait_for_slow_gateways(
        self, frame: MergedFrame, answer_early: Callable[[], None], deliver: Callable[[], None]
    ) -> None:
        """Call `deliver` once every gateway has reported or timed out. Frames keep their order.

        If that takes so long that an answer would miss its receive window, `answer_early` is called first.
        """
        now = self._forwarders.read_until
        for link in self._slow_gateways:
            timeout = frame.arrived + link.latency.wait_s
            if timeout > now and link not in frame.copies and link.is_alive(now):
                frame.awaited[link] = timeout
                link.latency.note_wait(now)
        if not frame.awaited and not self._waiting:
            deliver()
            return
        frame.is_open = True
        self._waiting.append((frame, deliver))
        self._schedule(_answer_deadline(frame), lambda: answer_early() if frame.is_open else None)
        self._deliver_complete()

    def flush(self) -> None:
        """Hand on everything that has arrived, without further waiting."""
        while self._tasks:
            for frame, _ in self._waiting:
                frame.awaited.clear()
            heapq.heappop(self._tasks)[2]()

    def _begin(self, data: str, frame: MergedFrame) -> None:
        if earlier := self._frames.get(data):
            gateway, since_s = frame.first_gateway, frame.arrived - earlier.arrived
            # A retransmission normally comes on another channel, and says nothing about latency.
            mhz = earlier.copies[earlier.first_gateway].frequency_mhz
            same_channel = frame.copies[gateway].frequency_mhz == mhz
            if same_channel and gateway not in earlier.copies and since_s < _HISTORY_S:
                self._measure(earlier, gateway, frame.arrived)
            if since_s < MIN_RETRY_S:
                self._drops["late_copy"] += 1
                return
            del self._frames[data]
        self._frames[data] = frame
        if len(self._tasks) < _MAX_BACKLOG:
            self._schedule(frame.arrived + MERGE_S, partial(self._hand_on, data, frame))
        else:
            frame.is_open = False  # its other copies would make a fingerprint that lacks this gateway
            self._drops["overloaded"] += 1

    def _merge(self, frame: MergedFrame, gateway: GatewayLink, copy: Copy, now: float) -> None:
        other = frame.copies.get(gateway)
        if other is None:
            self._measure(frame, gateway, now)
        # A gateway near a beacon hears it on other channels too, more weakly.
        if other is None or strength(copy) > strength(other):
            frame.copies[gateway] = copy
        # Only one of its antennas or demodulators may give a stamp.
        if other and other.frequency_mhz == copy.frequency_mhz and frame.copies[gateway].arrival_ns is None:
            frame.copies[gateway].arrival_ns = other.arrival_ns or copy.arrival_ns
        if frame.awaited.pop(gateway, None):
            self._schedule(now, self._deliver_complete)

    def _measure(self, frame: MergedFrame, gateway: GatewayLink, now: float) -> None:
        gateway.latency.add(now - frame.arrived)
        if len(frame.copies) == 1:
            frame.first_gateway.latency.add(0.0)

    def _hand_on(self, data: str, frame: MergedFrame) -> None:
        while self._frames and next(iter(self._frames.values())).arrived < frame.arrived - _HISTORY_S:
            self._frames.popitem(last=False)
        frame.is_open = False
        self._on_frame(data, frame)

    def _deliver_complete(self) -> None:
        for _ in range(_FRAMES_PER_TURN):
            if not self._waiting:
                return
            frame, deliver = self._waiting[0]
            timeout = max(frame.awaited.values(), default=-math.inf)
            if timeout > self._forwarders.read_until:
                if timeout != self._delivery_at:
                    self._delivery_at = timeout
                    self._schedule(timeout, self._deliver_complete)
                return
            self._waiting.popleft()
            frame.is_open = False
            deliver()
        self._schedule(self._forwarders.read_until, self._deliver_complete)

    def _schedule(self, when: float, task: Callable[[], None]) -> None:
        """One timer serves all tasks, since a timer for each would dominate on a busy site."""
        heapq.heappush(self._tasks, (when, next(self._order), task))
        self._set_timer()

    def _set_timer(self, step_s: float = TIMER_STEP_S) -> None:
        if self._tasks and (when := self._tasks[0][0]) < self._timer_at:
            self._timer_at = when
            delay = max(when - self._clock.monotonic(), 0) + step_s
            self._clock.call_later(delay, partial(self._run_due, when))

    def _run_due(self, timer_at: float) -> None:
        if timer_at != self._timer_at:
            return  # an earlier timer has replaced this one
        self._timer_at, step_s = -math.inf, TIMER_STEP_S
        try:
            self._forwarders.catch_up(timer_at)
            now, links = self._forwarders.read_until, self._forwarders.gateways.values()
            self._slow_gateways = [link for link in links if link.latency.wait_s > MERGE_S]
            for _ in range(_FRAMES_PER_TURN):
                if not self._tasks or self._tasks[0][0] > now:
                    return
                heapq.heappop(self._tasks)[2]()
            step_s = 0  # more may be due
        finally:
            self._timer_at = math.inf
            self._set_timer(step_s)


def _answer_deadline(frame: MergedFrame) -> float:
    """The last moment to answer in RX1, or in RX2 if a slow gateway's copy usually arrives between them."""
    way_back_s = frame.first_gateway.latency.typical_s
    rx1 = frame.ended + RX1_DELAY_S - _ANSWER_MARGIN_S - way_back_s
    rx2 = rx1 + 1
    expected = [frame.ended + link.latency.typical_s for link in frame.awaited]
    return rx2 if any(rx1 < arrival < rx2 for arrival in expected) else rx1
