"""What the live service needs of a network."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import Uplink
from chirpfix.networks.clock import Clock

log = logging.getLogger(__name__)

# An uplink that a hundred gateways heard takes 60 kB.
MAX_MESSAGE_BYTES = 1 << 20

Deliver = Callable[[Uplink], None]


class Source(ABC):
    """Every method belongs on the event loop's thread, and none blocks."""

    name: str
    queues_downlinks = True  # whether an answer that misses its uplink waits for the next one
    address: tuple[str, int] | None = None  # where it hears gateways, if it does so itself

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.drops: Counter[str] = Counter()  # what was thrown away or not sent, by kind
        self.fault: str | None = None  # why uplinks cannot arrive just now

    @abstractmethod
    async def start(self, deliver: Deliver) -> None:
        """Begin to call `deliver`, once for each uplink. Raises ChirpfixError if a port is taken."""

    @abstractmethod
    async def run(self) -> None:
        """After `start`: keep going, through any outage, until cancelled. Then save and close."""

    @abstractmethod
    def answer(self, uplink: Uplink, port: int, payload: bytes) -> bool:
        """Send a downlink to the uplink's device, or count in `drops` why not and return False.

        Call it within `deliver`: the device listens only for a moment.
        """

    async def synchronise(self) -> None:  # noqa: B027
        """Save what it must remember, and take over the site's present registers, without delay."""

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

    def _hand_over(self, deliver: Deliver, uplink: Uplink) -> None:
        """One uplink that the service chokes on must not stop the others."""
        try:
            deliver(uplink)
        except Exception:
            self.drops["failed_to_handle"] += 1
            log.exception("could not handle an uplink of %s", uplink.device)
