"""A real site, service and firmware, joined by a simulated floor, gateways and boards."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from anyio.from_thread import BlockingPortal, start_blocking_portal

from chirpfix.demo.plan import furnish
from chirpfix.networks.clock import VirtualClock
from chirpfix.service import Service
from chirpfix.simulation.board import Packet, SimulatedBoard
from chirpfix.simulation.flashing import flash_folder
from chirpfix.simulation.floor import FIRST_DAY, Floor
from chirpfix.simulation.gateways import SimulatedGateways
from chirpfix.site import Site

REGION = "EU868"
ANY_LOOPBACK_PORT = ("127.0.0.1", 0)
_PLACEMENT_M = 0.1  # nobody stands on the very same spot twice


class World:
    def __init__(self, folder: Path, site: Site, gateways: Sequence[str] = ()) -> None:
        """With `gateways`, the floor has only these of its own."""
        self.floor = Floor()
        if gateways:
            self.floor.gateways = {name: self.floor.gateways[name] for name in gateways}
        self.site = site
        self.background: list[Callable[[Day], None]] = []  # each sends one uplink while the page is shown
        self._folder = folder
        furnish(site, self.floor)

    def files_of(self, beacon: str) -> Path:
        return self._folder / "beacons" / beacon

    def flash(self, beacon: str, choices: Mapping[str, Any] | None = None) -> None:
        """Give a beacon what `chirpfix flash` would, registering it if it is new."""
        flash_folder(self.site, self.files_of(beacon), beacon, **(choices or {}))

    @contextmanager
    def day(self, number: int, hour: int = 0) -> Iterator["Day"]:
        """Serve the site from that many days and hours after the first morning.

        The service has a thread of its own, as the boards block while they run.
        """
        clock = VirtualClock((FIRST_DAY + timedelta(days=number, hours=hour)).timestamp())
        euis = {gateway.name: gateway.eui for gateway in self.site.gateways.all() if gateway.eui}
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(Service(self.site, ANY_LOOPBACK_PORT, clock)) as service,
        ):
            assert service.source.address
            with closing(SimulatedGateways(euis, service.source.address, REGION, clock)) as gateways:
                yield Day(self, number, portal, service, gateways)


class Day:
    """Beacons share the service's clock, so they take turns."""

    def __init__(
        self, world: World, number: int, portal: BlockingPortal, service: Service, gateways: SimulatedGateways
    ) -> None:
        self.world, self.number = world, number
        self.portal, self.service, self.gateways = portal, service, gateways

    @contextmanager
    def switch_on(self, name: str, place: str) -> Iterator["Beacon"]:
        seed = zlib.crc32(f"{name} {self.number}".encode())
        with SimulatedBoard(self.world.files_of(name), now_s=self.service.clock.now(), seed=seed) as board:
            beacon = Beacon(self, name, board, np.random.default_rng(seed))
            beacon.put(place)
            yield beacon
            self.portal.call(self.gateways.idle_until, board.now_s)


class Beacon:
    """A board somewhere on the floor. Whatever it sends goes through the gateways that hear it there."""

    def __init__(self, day: Day, name: str, board: SimulatedBoard, rng: np.random.Generator) -> None:
        self.name, self.board = name, board
        self.x = self.y = 0.0
        self._day, self._floor, self._rng = day, day.world.floor, rng
        board.on_transmission = self._carry
        board.networks = lambda: self._floor.scan(self.x, self.y, day=day.number, beacon=name, rng=rng)

    def put(self, place: str) -> None:
        self.x, self.y = self._rng.normal(self._floor.points[place], _PLACEMENT_M)

    def _carry(self, uplink: Packet) -> None:
        gateways = self._day.gateways
        for answer in self._day.portal.call(gateways.carry, uplink, self._links(uplink)):
            # The way back is as lossy as the way there.
            if answer.gateway in (gateways[name].eui for name, _, _ in self._links(answer.packet)):
                self.board.offer(answer.packet)

    def _links(self, packet: Packet) -> list[tuple[str, float, float]]:
        return self._floor.hear(
            self.x,
            self.y,
            frequency_mhz=packet.frequency_hz / 1e6,
            sf=packet.sf,
            day=self._day.number,
            beacon=self.name,
            rng=self._rng,
        )


@contextmanager
def temporary_world(gateways: Sequence[str] = ()) -> Iterator[World]:
    with (
        TemporaryDirectory(prefix="chirpfix-demo-") as folder,
        Site.create(Path(folder, "demo"), REGION) as site,
    ):
        yield World(Path(folder), site, gateways)
