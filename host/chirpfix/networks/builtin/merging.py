"""Merging the gateways' copies of a frame, and waiting for each gateway as long as its link needs."""

import heapq
import itertools
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Generic, TypeVar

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
_EUI = attrgetter("eui")

T = TypeVar("T")
# When a frame arrived, its first copy's frequency, and its gateways' EUIs. A busy site has tens of thousands,
# and the garbage collector passes over a tuple of plain values.
_ClosedFrame = tuple[float, float, tuple[str, ...]]


@dataclass(slots=True)
class MergedFrame:
    """A frame and its copies. `time` and `arrived` are those of the first copy."""

    data: str  # in base64
    time: float
    arrived: float  # monotonic
    copies: dict[GatewayLink, Copy]
    frequency_hz: int = 0
    rate: int = 0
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


class Merger(Generic[T]):
    """Calls `on_frame` with each frame MERGE_S after its first copy. It returns None to be done with it.

    What it returns otherwise goes to `deliver`, in order, once each slow gateway has reported or timed out.
    If that takes so long that an answer would miss its receive window, it goes to `answer_early` first.
    Waits go by how far the socket has been read, since copies that came in time may still be in it.
    """

    def __init__(
        self,
        clock: Clock,
        drops: Counter[str],
        forwarders: Forwarders,
        on_frame: Callable[[MergedFrame], T | None],
        answer_early: Callable[[T], None],
        deliver: Callable[[list[T]], None],
    ) -> None:
        self._answer_early, self._deliver = answer_early, deliver
        self._clock, self._drops, self._forwarders, self._on_frame = clock, drops, forwarders, on_frame
        self._open: dict[str, MergedFrame] = {}  # those whose further copies count, by their data
        self._closed: OrderedDict[str, _ClosedFrame] = OrderedDict()
        self._gathering: deque[MergedFrame] = deque()  # in their first MERGE_S
        self._waiting: deque[tuple[MergedFrame, T]] = deque()  # after that
        self._answers: list[tuple[float, int, MergedFrame, T]] = []  # a heap of their last chances
        self._order = itertools.count()
        self._waits_until = -math.inf  # the latest timeout of any frame
        self._timer_at = math.inf

    def add(self, packets: list[Packet]) -> None:
        gateways = self._forwarders.gateways
        for eui, data, time, now, fields in packets:
            gateway, frame = gateways.get(eui), self._open.get(data)
            if gateway is None:  # it has just been removed
                self._drops["unknown_gateway"] += 1
            elif frame:
                _merge(frame, gateway, Copy(*fields), now)
            else:
                self._begin(MergedFrame(data, time, now, {gateway: Copy(*fields)}))
        self._set_timer()

    def flush(self) -> None:
        """Hand on everything that has arrived, without further waiting."""
        while self._gathering or self._waiting:
            self._take_turn(math.inf)

    def _begin(self, frame: MergedFrame) -> None:
        if frame.data in self._closed and self._is_late_copy(frame):
            self._drops["late_copy"] += 1
        elif len(self._open) < _MAX_BACKLOG:
            self._open[frame.data] = frame
            self._gathering.append(frame)
        else:
            self._remember(frame)  # its other copies would make a fingerprint that lacks this gateway
            self._drops["overloaded"] += 1

    def _is_late_copy(self, frame: MergedFrame) -> bool:
        """Otherwise the device has sent the frame again. A late copy still tells its gateway's latency."""
        arrived, frequency_mhz, (first, *others) = self._closed[frame.data]
        ((gateway, copy),), delay_s = frame.copies.items(), frame.arrived - arrived
        # A retransmission normally comes on another channel, and says nothing about latency.
        if (
            copy.frequency_mhz == frequency_mhz
            and gateway.eui not in (first, *others)
            and delay_s < _HISTORY_S
        ):
            gateway.latency.add(delay_s)
            if not others and first in self._forwarders.gateways:
                self._forwarders.gateways[first].latency.add(0.0)
        return delay_s < MIN_RETRY_S

    def _close(self, frame: MergedFrame) -> None:
        del self._open[frame.data]
        self._remember(frame)

    def _remember(self, frame: MergedFrame) -> None:
        frequency_mhz = frame.copies[frame.first_gateway].frequency_mhz
        self._closed[frame.data] = frame.arrived, frequency_mhz, tuple(map(_EUI, frame.copies))
        self._closed.move_to_end(frame.data)

    def _take_turn(self, now: float) -> None:
        """Each step takes all its frames before the next begins, which keeps its code in the cache."""
        slow = [link for link in self._forwarders.gateways.values() if link.latency.wait_s > MERGE_S]
        for _ in range(_FRAMES_PER_TURN):
            if not self._gathering or self._gathering[0].arrived + MERGE_S > now:
                break
            self._hand_on(self._gathering.popleft(), slow, now)
        complete: list[T] = []
        while self._waiting and _timeout(self._waiting[0][0]) <= now and len(complete) < _FRAMES_PER_TURN:
            frame, content = self._waiting.popleft()
            self._close(frame)
            complete.append(content)
        if complete:
            self._deliver(complete)
        for _ in range(_FRAMES_PER_TURN):
            if not self._answers or self._answers[0][0] > now:
                break
            *_, frame, content = heapq.heappop(self._answers)
            if self._open.get(frame.data) is frame:
                self._answer_early(content)
        while self._closed and next(iter(self._closed.values()))[0] < now - _HISTORY_S:
            self._closed.popitem(last=False)

    def _hand_on(self, frame: MergedFrame, slow: list[GatewayLink], now: float) -> None:
        content = self._on_frame(frame)
        if content is None:
            self._close(frame)
            return
        for link in slow:
            timeout = frame.arrived + link.latency.wait_s
            if timeout > now and link not in frame.copies and link.is_alive(now):
                frame.awaited[link] = timeout
                link.latency.note_wait(now)
        if frame.awaited:
            self._waits_until = max(self._waits_until, _timeout(frame))
        if self._waits_until > now:  # it may have to wait for an earlier frame too
            heapq.heappush(self._answers, (_answer_deadline(frame), next(self._order), frame, content))
        self._waiting.append((frame, content))

    def _next_due(self) -> float:
        return min(
            self._gathering[0].arrived + MERGE_S if self._gathering else math.inf,
            _timeout(self._waiting[0][0]) if self._waiting else math.inf,
            self._answers[0][0] if self._answers else math.inf,
        )

    def _set_timer(self) -> None:
        """One timer serves all frames, since a timer for each would dominate on a busy site."""
        if (when := self._next_due()) < self._timer_at:
            self._timer_at = when
            is_behind = when <= self._forwarders.read_until
            delay_s = 0 if is_behind else max(when - self._clock.monotonic(), 0) + TIMER_STEP_S
            self._clock.call_later(delay_s, partial(self._run_due, when))

    def _run_due(self, timer_at: float) -> None:
        if timer_at != self._timer_at:
            return  # an earlier timer has replaced this one
        self._timer_at = -math.inf
        try:
            self._forwarders.catch_up(timer_at)
            self._take_turn(self._forwarders.read_until)
        finally:
            self._timer_at = math.inf
            self._set_timer()


def _merge(frame: MergedFrame, gateway: GatewayLink, copy: Copy, now: float) -> None:
    copies = frame.copies
    other = copies.get(gateway)
    if other is None:
        gateway.latency.add(now - frame.arrived)
        if len(copies) == 1:
            frame.first_gateway.latency.add(0.0)
        copies[gateway] = copy
        frame.awaited.pop(gateway, None)
        return
    # A gateway near a beacon hears it on other channels too, more weakly.
    if strength(copy) > strength(other):
        copies[gateway] = copy
    # Only one of its antennas or demodulators may give a stamp.
    if other.frequency_mhz == copy.frequency_mhz and copies[gateway].arrival_ns is None:
        copies[gateway].arrival_ns = other.arrival_ns or copy.arrival_ns


def _timeout(frame: MergedFrame) -> float:
    """Until when the frame waits for slow gateways."""
    return max(frame.awaited.values()) if frame.awaited else frame.arrived


def _answer_deadline(frame: MergedFrame) -> float:
    """The last moment to answer in RX1, or in RX2 if a slow gateway's copy usually arrives between them."""
    way_back_s = frame.first_gateway.latency.typical_s
    rx1 = frame.ended + RX1_DELAY_S - _ANSWER_MARGIN_S - way_back_s
    rx2 = rx1 + 1
    expected = [frame.ended + link.latency.typical_s for link in frame.awaited]
    return rx2 if any(rx1 < arrival < rx2 for arrival in expected) else rx1
