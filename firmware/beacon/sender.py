"""What the schedules of both modes share: joining, answering the network, and spacing uplinks."""

import random

from micropython import const

from chirpfix_core.lorawan import fair_use
from chirpfix_core.lorawan.frames import DATA_OVERHEAD_BYTES
from chirpfix_core.lorawan.mac import MAX_DEV_NONCE, Mac, airtime_ms
from chirpfix_core.payloads import PORT

from .fault import Fault
from .link import Link
from .position import Position
from .store import Store
from .survey import Survey
from .update.poller import Poller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .job import Job

SF = 7
_RECHECK_MS = const(30_000)
_ROUTINE_SHARE_MS = const(20_000)  # of fair use


class Sender:
    def __init__(
        self,
        interval_ms: int,
        routine_bytes: int,
        mac: Mac,
        store: Store,
        link: Link,
        position: Position,
        survey: Survey,
        updates: Poller,
    ) -> None:
        self.mac = mac
        self.store = store
        self._link = link
        self.position = position
        self.survey = survey
        self.updates = updates
        self.active_ms = 0  # when something last happened that keeps a lit screen lit
        self._interval_ms = interval_ms
        if mac.fair_use:  # slower, so as not to fall silent for the rest of the day
            cost_ms = airtime_ms(DATA_OVERHEAD_BYTES + routine_bytes, SF)
            self._interval_ms = max(self._interval_ms, fair_use.LAPSE_MS // _ROUTINE_SHARE_MS * cost_ms)

    if TYPE_CHECKING:  # what a schedule adds

        def next(self, now_ms: int, page: "int | None") -> "Job":
            """When, and what to call then. `page` is None while the screen is dark."""

        def act(self, page: int) -> None:
            """A long press on the position or the status page."""

        def poll(self) -> None:
            """Called every 20 ms while the board is awake."""

        def is_busy(self) -> bool:
            """Whether work is under way that a deep sleep would lose."""

    def is_listening(self) -> bool:
        """Whether the radio is collecting pings, which it would miss if the processor slept."""
        return False

    def _join(self) -> None:
        mac = self.mac
        if mac.dev_nonce > MAX_DEV_NONCE:
            raise Fault("Keys used up", "It has joined 65,536 times. Flash it as a new beacon.")
        self._link.exchange(mac.join(self.store.now_ms()))
        if not mac.needs_join:
            self.store.next_uplink_ms = 0  # a network takes a session up only at its first uplink

    def _answer(self) -> None:
        self._link.exchange(self.mac.send(self.store.now_ms(), 0, b"", SF))
        self.updates.take_downlink()

    def _transmit(self, payload: bytes, sf: int, check: bool) -> None:
        mac, store = self.mac, self.store
        now_ms = store.now_ms()
        # The spread keeps beacons that were switched on together from colliding for ever.
        spread_ms = self._interval_ms // 20
        store.next_uplink_ms = now_ms + self._interval_ms + random.randrange(-spread_ms, spread_ms)
        self._link.exchange(mac.send(now_ms, PORT, payload, sf, check))
        self.updates.take_downlink()
        if mac.unanswered and not mac.needs_join:
            store.next_uplink_ms = min(store.next_uplink_ms, now_ms + _RECHECK_MS)
