"""The air between simulated anchors and a beacon that listens to them.

Pings that overlap are all lost, however unequal their strengths. The rest arrive with the strength
that the simulated floor gives them.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from chirpfix.core.signal import margin_db
from chirpfix.simulation.board import Packet, SimulatedBoard
from chirpfix.simulation.floor import Floor

# One in each corner room, and one outside the middle of each long wall.
ANCHORS = {
    "south-west": (1.0, 1.0),
    "south-east": (23.0, 1.0),
    "north-west": (1.0, 16.0),
    "north-east": (23.0, 16.0),
    "yard": (12.0, -6.0),
    "porch": (12.0, 23.0),
}
_NOISE_AT_125_KHZ_DBM = -117.0
_AHEAD_S = 0.1  # longer than a ping, so that all that could overlap one are known when it begins
_STEP_S = 2.0  # how far the anchors are run ahead at a time


class Air:
    """Carries the pings of simulated anchors to one beacon. Running the beacon runs the anchors too.

    Args:
        anchors: The anchors' boards, by name.
        beacon: The board that listens.
        beacon_name: Picks the beacon's own antenna gain on the floor.
        where: Returns the beacon's present x and y, in metres.
        positions: Each anchor's x and y.
        seed: Picks the floor.
        day: Picks that day's changes to the floor.
        rng: For the noise of each reception.

    Example:
        >>> air = Air(anchors, badge, "badge", lambda: (3.0, 4.0), rng=np.random.default_rng(0))
        >>> badge.run(60)
    """

    def __init__(
        self,
        anchors: Mapping[str, SimulatedBoard],
        beacon: SimulatedBoard,
        beacon_name: str,
        where: Callable[[], tuple[float, float]],
        *,
        positions: Mapping[str, tuple[float, float]] = ANCHORS,
        seed: int = 0,
        day: int = 0,
        rng: np.random.Generator,
    ) -> None:
        self._where = where
        self.pings = self.collided = 0
        self._anchors, self._beacon_name, self._day, self._rng = anchors, beacon_name, day, rng
        self._floors = {name: Floor(seed) for name in anchors}
        for name, floor in self._floors.items():
            floor.gateways = {name: positions[name]}
        self._coming: deque[tuple[str, Packet]] = deque()
        self._known_until_s = self._busy_until_s = -math.inf
        beacon.wiring.radio.incoming = self._begun_by

    def switch_off(self, name: str) -> None:
        self._anchors[name].cut_power()
        self._coming = deque(ping for ping in self._coming if ping[0] != name)

    def _begun_by(self, now_s: float) -> Iterator[Packet]:
        if now_s + _AHEAD_S > self._known_until_s:
            self._run_anchors(now_s + _STEP_S)
        coming = self._coming
        while coming and coming[0][1].start_s <= now_s:
            name, ping = coming.popleft()
            collides = ping.start_s < self._busy_until_s or (coming and coming[0][1].start_s < ping.end_s)
            self._busy_until_s = max(self._busy_until_s, ping.end_s)
            self.pings += 1
            self.collided += bool(collides)
            if not collides and (heard := self._as_heard(name, ping)):
                yield heard

    def _run_anchors(self, until_s: float) -> None:
        sent = []
        for name, board in self._anchors.items():
            count = len(board.transmissions)
            board.run(max(until_s - board.now_s, 0))
            sent += [(name, ping) for ping in board.transmissions[count:]]
        self._coming += sorted(sent, key=lambda ping: ping[1].start_s)
        self._known_until_s = until_s

    def _as_heard(self, name: str, ping: Packet) -> Packet | None:
        """A path is as lossy one way as the other, but a wider channel lets in more noise."""
        for _, rssi, snr in self._floors[name].hear(
            *self._where(),
            frequency_mhz=ping.frequency_hz / 1e6,
            sf=ping.sf,
            day=self._day,
            beacon=self._beacon_name,
            rng=self._rng,
        ):
            signal = rssi - 10 * math.log10(1 + 10 ** (-snr / 10)) + ping.power_dbm - 14
            snr = min(snr, signal - _NOISE_AT_125_KHZ_DBM - 10 * math.log10(ping.bandwidth_khz / 125))
            if margin_db(snr, ping.sf) > 0:
                return replace(ping, rssi=round(signal), snr=snr)
        return None
