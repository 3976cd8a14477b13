"""What the live service needs of a network."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator
from typing import Protocol

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.networks.clock import Clock
from chirpfix.networks.refusals import Refusals, RefusedDevice

log = logging.getLogger(__name__)

# An uplink that a hundred gateways heard takes 60 kB.
MAX_MESSAGE_BYTES = 1 << 20


class Deliver(Protocol):
    def __call__(self, *uplinks: Uplink) -> None:
        """Take uplinks of different devices. If some fail, handle the rest, then raise the errors."""


class Source(ABC):
    """Where uplinks come from. Call every method on the event loop's thread; none of them blocks."""

    name: str
    queues_downlinks = True  # whether an answer that misses its uplink waits for the next one
    address: tuple[str, int] | None = None  # where it hears gateways, if it does so itself

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.drops: Counter[str] = Counter()  # what was thrown away or not sent, by kind
        self.refusals = Refusals(clock)
        self.fault: str | None = None  # why uplinks cannot arrive just now

    @abstractmethod
    async def start(self, deliver: Deliver, answer_early: Deliver | None = None) -> None:
        """Begin to give `deliver` each uplink once. Raises ChirpfixError if a port is taken.

        If a slow gateway's copy is still awaited when a downlink has to leave, `answer_early` is called with
        the receptions so far. The whole uplink then reaches `deliver` later, marked as `answered`.
        """

    @abstractmethod
    async def run(self) -> None:
        """After `start`: keep going, through any outage, until cancelled. Then save and close."""

    @abstractmethod
    def answer(self, uplink: Uplink, port: int, payload: bytes, *, background: bool = False) -> bool:
        """Send a downlink to the uplink's device, or count in `drops` why not and return False.

        Call it within `deliver`: the device listens only for a moment. A `background` downlink leaves half
        of every duty cycle to echoes, and is not counted as dropped when it has to wait for that.
        """

    async def synchronise(self) -> None:  # noqa: B027
        """Save the source's state and reload the site's gateways and devices now."""

    def may_hold_downlink(self, device: str) -> bool:
        """Whether the device's last answer may still be in the network's queue, waiting for an uplink."""
        return True

    def refused_devices(self) -> list[RefusedDevice]:
        """The devices whose last frame was refused: the site's own first, and the latest first."""
        return self.refusals.all()

    def downlinks_left(self, device: str) -> int | None:
        """How many more answers the device may have today, or None if the network sets no number."""
        return None

    def webhook(self, body: bytes, event: str | None = None) -> None:
        """Deliver the uplink in a webhook's body, if it holds one. `event` is the URL's `?event=`.

        A body that is refused is counted, and raises ChirpfixError.
        """
        self.drops["unexpected_webhook"] += 1
        raise ChirpfixError(f"the network '{self.name}' takes no webhooks: see `chirpfix network set`")

    def gateways_seen(self) -> dict[str, float] | None:
        """When each gateway, by EUI, last showed that it is alive; None if only uplinks tell."""
        return None

    async def backfill(self, since: float) -> AsyncIterator[Uplink]:
        """The uplinks after `since` that the network has kept, oldest first. They cannot be answered.

        The service calls this as it starts. Gaps while it runs are filled through `deliver`.
        """
        kept: tuple[Uplink, ...] = ()
        for uplink in kept:
            yield uplink

    def _hand_over(self, deliver: Deliver, *uplinks: Uplink) -> None:
        """An exception while handling one uplink must not stop the others."""
        try:
            deliver(*uplinks)
        except* Exception as errors:
            self.drops["failed_to_handle"] += len(errors.exceptions)
            log.exception("could not handle an uplink")
