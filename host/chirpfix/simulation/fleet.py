"""Many simulated boards on one built-in server at the same time, with lost frames and power cuts."""

import heapq
import itertools
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping

from chirpfix.networks.builtin.merging import MERGE_S, TIMER_STEP_S
from chirpfix.networks.clock import VirtualClock
from chirpfix.simulation.board import Packet, SimulatedBoard
from chirpfix.simulation.gateways import SimulatedGateways, Transmission

_ANSWERED_AFTER_S = MERGE_S + 2 * TIMER_STEP_S
_POWER_OFF_S = 20

# From a board's name and its uplink to the name, RSSI and SNR of each gateway that hears it.
Hearing = Callable[[str, Packet], Iterable[tuple[str, float, float]]]


class Fleet:
    """Each uplink and each downlink is lost with the probability `loss`. Uplinks do not collide.

    A board runs ahead of the server's clock up to its next uplink, and waits there for the answer.
    """

    def __init__(
        self,
        boards: Mapping[str, SimulatedBoard],
        gateways: SimulatedGateways,
        clock: VirtualClock,
        hear: Hearing,
        loss: float = 0,
        seed: int = 0,
    ) -> None:
        self.boards = boards
        self.loss = loss
        self.downlinks: list[Transmission] = []
        self.power_cuts = 0
        self._gateways, self._clock, self._hear = gateways, clock, hear
        self._rng = random.Random(seed)
        self._planned_cuts: dict[str, deque[int]] = defaultdict(deque)
        # The time, a tie-breaker, the board, and an uplink that ends then. Without one, the board runs on.
        self._events: list[tuple[float, int, str, Packet | None]] = []
        self._order = itertools.count()
        self._listening: set[str] = set()
        for name in boards:
            self._schedule(clock.now(), name)

    def plan_power_cut(self, name: str, writes: int) -> None:
        """Cut the power in the middle of the board's nth write to flash, counted from now or its last cut."""
        self._planned_cuts[name].append(writes)

    async def run(self, seconds: float) -> None:
        end_s = self._clock.now() + seconds
        while self._events[0][0] < end_s:
            time_s, _, name, uplink = heapq.heappop(self._events)
            await self._gateways.idle_until(time_s)
            if uplink:
                await self._forward(name, uplink)
                self._schedule(time_s + _ANSWERED_AFTER_S, name)
            else:
                await self._deliver(name)
                self._run_board(name, end_s)
        await self._gateways.idle_until(end_s)

    def _schedule(self, time_s: float, name: str, uplink: Packet | None = None) -> None:
        heapq.heappush(self._events, (time_s, next(self._order), name, uplink))

    async def _forward(self, name: str, uplink: Packet) -> None:
        if self._rng.random() < self.loss:
            return
        for gateway, rssi, snr in self._hear(name, uplink):
            self._gateways[gateway].hear(uplink.frame, uplink.frequency_hz, uplink.sf, rssi, snr)
        self._listening.add(name)
        await self._gateways.settle()

    async def _deliver(self, name: str) -> None:
        """Offer new downlinks to every board that has just sent. Each takes only its own."""
        if name not in self._listening:
            return
        await self._gateways.settle()
        for gateway in self._gateways.values():
            for downlink in gateway.poll():
                self.downlinks.append(downlink)
                if self._rng.random() >= self.loss:
                    for listener in self._listening:
                        self.boards[listener].offer(downlink.packet)
        self._listening.remove(name)

    def _run_board(self, name: str, end_s: float) -> None:
        board, cuts = self.boards[name], self._planned_cuts[name]
        sent, written_at = len(board.transmissions), board.flash.busy_until_s

        def has_news() -> bool:
            nonlocal written_at
            if cuts and board.flash.busy_until_s > written_at:
                written_at = board.flash.busy_until_s
                cuts[0] -= 1
            return len(board.transmissions) > sent or bool(cuts and cuts[0] <= 0)

        if not board.run(max(end_s - board.now_s, 0), has_news):
            self._schedule(board.now_s, name)
        elif len(board.transmissions) > sent:
            self._schedule(board.transmissions[-1].end_s, name, board.transmissions[-1])
        else:
            cuts.popleft()
            self.power_cuts += 1
            board.cut_power()
            board.run(_POWER_OFF_S)
            board.power_on()
            self._schedule(board.now_s, name)
