"""What the parts of the service share."""

from collections import Counter

from chirpfix.networks.clock import Clock
from chirpfix.service.history.events import EventStream
from chirpfix.service.positions.arrival_solver import ArrivalSolver
from chirpfix.service.positions.locator import SiteLocator
from chirpfix.service.positions.presence import HeardDevices
from chirpfix.service.registry import Registry
from chirpfix.service.uplinks.recorder import Recorder
from chirpfix.site import Site


class LiveSite:
    """A site as the service holds it in memory, with the messages and events that wait to be stored."""

    def __init__(self, site: Site, clock: Clock, *, has_deadlines: bool = False) -> None:
        """It `has_deadlines` if uplinks arrive in real time."""
        self.site = site
        self.clock = clock
        self.drops: Counter[str] = Counter()  # what was thrown away or not sent, by kind
        self.registry = Registry(site)
        self.locator = SiteLocator(self.registry)  # replaced whenever the model is
        self.solver = ArrivalSolver(is_ready=not has_deadlines)
        self.roster = HeardDevices(site.settings, clock, self.registry)
        self.recorder = Recorder(site, self.drops)
        self.events = EventStream(site, self.registry, self.drops)

    async def flush(self) -> None:
        await self.recorder.flush()  # first, so that an event's messages are stored before it
        await self.events.flush()
