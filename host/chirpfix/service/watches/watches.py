"""The watches over the gateways and the disk, as one part of the service."""

from chirpfix.networks.source import Source
from chirpfix.service.live_site import LiveSite
from chirpfix.service.watches.disk_space import DiskWatch
from chirpfix.service.watches.drift import DriftWatch
from chirpfix.service.watches.gateways import GatewayWatch
from chirpfix.service.watches.outages import Outages


class Watches:
    def __init__(self, live: LiveSite, source: Source, outages: Outages) -> None:
        self.gateways = GatewayWatch(live, source, outages)
        self.disk = DiskWatch(live.site)
        self.drift = DriftWatch(live.site)

    def check(self) -> None:
        """Make the quick checks. Looking for drift is slow, and has a job of its own."""
        self.gateways.check()
        self.disk.check()
