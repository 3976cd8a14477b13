"""A new model for simulated beacons, through the real service, with lost frames and power cuts.

over_the_air.py measures this with 50 beacons, and the tests run it with a few.
"""

import random
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chirpfix.core.paths import MODELS
from chirpfix.core.updates import FRAGMENT_BYTES, Status, decode_status
from chirpfix.core.uplink import Uplink
from chirpfix.model.model_file import model_id, read_model, write_model
from chirpfix.networks.clock import VirtualClock
from chirpfix.provision.beacon.contents import site_places
from chirpfix.provision.beacon.push import beacon_states, push
from chirpfix.service import Service
from chirpfix.simulation.board import Packet, SimulatedBoard
from chirpfix.simulation.flashing import flash_folder
from chirpfix.simulation.fleet import Fleet
from chirpfix.simulation.floor import FIRST_DAY, Floor
from chirpfix.simulation.gateways import SimulatedGateways, Transmission
from chirpfix.site import Site
from chirpfix.site.registers.devices import Device
from chirpfix_core import updates
from chirpfix_core.lorawan.regions import REGIONS
from chirpfix_core.settings import LOOKUP_FILE, PLACES_FILE
from tests.firmware.beacon.tables import sealed

DEMO_TABLE, DEMO_CARD = read_model(MODELS / "demo.cfx")
_CHECK_S = 120
_GIVE_UP_S = 7 * 86_400
_WRITES_PER_FRAGMENT = 5  # about
_WRITES_PER_INSTALLATION = 40  # at least, for a lookup of 32 kB


def shifted(table: bytes) -> bytes:
    """Another model: the origin of its grid differs by a millimetre."""
    edited = bytearray(table)
    edited[8] ^= 1
    return sealed(edited)


def make_site(folder: Path, region: str = "EU868", database: str | None = None) -> Site:
    """With the gateways and places of the demo's model, but without a model."""
    site = Site.create(folder, region, database)
    for name in sorted(DEMO_CARD.gateways, key=DEMO_CARD.gateways.__getitem__):
        site.gateways.add(name)
    for path in sorted(DEMO_CARD.places, key=DEMO_CARD.places.__getitem__):
        site.places.add(path)
    return site


@asynccontextmanager
async def serving(site: Site, clock: VirtualClock) -> AsyncIterator[tuple[Service, SimulatedGateways]]:
    async with Service(site, ("127.0.0.1", 0), clock) as service:
        assert service.source.address
        euis = {gateway.name: gateway.eui for gateway in site.gateways.all() if gateway.eui}
        with closing(
            SimulatedGateways(euis, service.source.address, site.settings.region, clock)
        ) as gateways:
            yield service, gateways


def fleet_on_floor(
    boards: Mapping[str, SimulatedBoard], gateways: SimulatedGateways, clock: VirtualClock, loss: float = 0
) -> Fleet:
    """The boards stand at the floor's points in turn."""
    floor, rng = Floor(), np.random.default_rng(0)
    points = list(floor.points.values())
    stands_at = {name: points[index % len(points)] for index, name in enumerate(boards)}

    def hear(name: str, uplink: Packet) -> list[tuple[str, float, float]]:
        mhz = uplink.frequency_hz / 1e6
        return floor.hear(*stands_at[name], frequency_mhz=mhz, sf=uplink.sf, day=0, beacon=name, rng=rng)

    return Fleet(boards, gateways, clock, hear, loss)


def busiest_hour(region: str, transmissions: list[tuple[str, int, float, float]]) -> float:
    """The largest share of a band's duty cycle that one sender used in any hour.

    A transmission is its sender, its frequency, its start and its end.
    """
    by_account = defaultdict(list)
    for sender, frequency_hz, start_s, end_s in sorted(transmissions, key=lambda sent: sent[2]):
        by_account[sender, REGIONS[region].band_of(frequency_hz)].append((start_s, end_s - start_s))
    shares = []
    for (_, band), sent in by_account.items():
        assert band
        starts, lengths = np.array(sent).T
        totals = np.concatenate([[0], lengths.cumsum()])
        in_hour = totals[np.searchsorted(starts, starts + 3600)] - totals[:-1]
        shares.append(float(in_hour.max()) / (3600 / band.one_in))
    return max(shares)


@dataclass
class Outcome:
    """Times and transmissions count from the push."""

    package_bytes: int
    finished_s: list[float]  # of each beacon that runs the new model and has the new places
    power_cuts: int
    torn_writes: int
    starts: int
    mixed_starts: int  # at which a beacon had anything but both old files or both new ones
    reported_models: set[str | None]
    uplinks: dict[str, list[Packet]]
    downlinks: list[Transmission]
    drops: Counter[str]

    def gateway_duty_share(self, region: str) -> float:
        return busiest_hour(region, [(d.gateway, d.frequency_hz, d.start, d.end) for d in self.downlinks])

    def beacon_duty_share(self, region: str) -> float:
        sent = [(name, u.frequency_hz, u.start_s, u.end_s) for name, own in self.uplinks.items() for u in own]
        return busiest_hour(region, sent)


class _Observer:
    """Reads the statuses that reach the service, and plans each beacon's power cuts by its progress.

    Every fifth cut falls into the installation, and the others into the writing of random fragments.
    """

    def __init__(self, service: Service, fleet: Fleet, package_bytes: int, cuts: int) -> None:
        self.models: set[str | None] = set()
        self._fleet, self._rng = fleet, random.Random(0)
        self._last_fragment = package_bytes - FRAGMENT_BYTES
        self._installation_cuts = Counter(dict.fromkeys(fleet.boards, -(-cuts // 5)))
        self._offsets = {
            name: sorted(self._rng.sample(range(self._last_fragment), cuts - self._installation_cuts[name]))
            for name in fleet.boards
        }
        handle = service.updates.handle

        def observe(uplink: Uplink, device: Device | None) -> bool:
            if device and uplink.port == updates.PORT and (status := decode_status(uplink.payload)):
                self._note(device.name, status)
            return handle(uplink, device)

        service.updates.handle = observe  # type: ignore[method-assign]

    def _note(self, name: str, status: Status) -> None:
        self.models.add(status.model)
        while self._offsets[name] and self._offsets[name][0] <= status.received:
            self._offsets[name].pop(0)
            self._fleet.plan_power_cut(name, self._rng.randint(1, _WRITES_PER_FRAGMENT))
        if status.received >= self._last_fragment:
            for _ in range(self._installation_cuts.pop(name, 0)):
                self._fleet.plan_power_cut(name, self._rng.randint(1, _WRITES_PER_INSTALLATION))


async def update_fleet(
    folder: Path, table: bytes, beacons: int, loss: float, cuts: int, region: str = "EU868"
) -> Outcome:
    """Flash beacons with an old model, and push `table` and one more place. Each loses power `cuts` times.

    Every other beacon is a tracker.
    """
    clock, rng = VirtualClock(FIRST_DAY.timestamp()), random.Random(0)
    with make_site(folder / "site", region) as site, ExitStack() as stack:
        write_model(site.model_path, shifted(DEMO_TABLE), DEMO_CARD)
        old_files = (shifted(DEMO_TABLE), site_places(site))
        boards = {}
        for index in range(beacons):
            name = f"beacon-{index + 1}"
            files = flash_folder(site, folder / name, name, mode="handheld" if index % 2 else "tracker")
            board = SimulatedBoard(files, now_s=clock.now() + rng.uniform(0, 300), seed=index)
            boards[name] = stack.enter_context(board)
        write_model(site.model_path, table, DEMO_CARD)
        site.places.add("Annexe/Store")
        new_files = (table, site_places(site))

        files_at_start: dict[tuple[str, int], tuple[bytes, bytes]] = {}

        def note_files(name: str) -> None:
            """At a board's first uplink after each start, when the application is certainly running."""
            board = boards[name]
            if (name, len(board.starts)) not in files_at_start:
                found = (board.read_file(LOOKUP_FILE), board.read_file(PLACES_FILE))
                known = next((files for files in (old_files, new_files) if files == found), found)
                files_at_start[name, len(board.starts)] = known

        for name, board in boards.items():
            board.on_transmission = lambda _, name=name: note_files(name)

        async with serving(site, clock) as (service, gateways):
            fleet = fleet_on_floor(boards, gateways, clock, loss)
            await fleet.run(900)  # they join, and their screens go dark
            pushed_at, package_bytes = clock.now(), push(site)[0].total_bytes
            observer = _Observer(service, fleet, package_bytes, cuts)
            finished_s: dict[str, float] = {}
            while len(finished_s) < beacons and clock.now() < pushed_at + _GIVE_UP_S:
                await service.settle()
                for state in beacon_states(site):
                    if state.state == "up to date" and state.model == model_id(table):
                        finished_s.setdefault(state.name, clock.now() - pushed_at)
                await fleet.run(_CHECK_S)

        return Outcome(
            package_bytes,
            sorted(
                seconds
                for name, seconds in finished_s.items()
                if (boards[name].read_file(LOOKUP_FILE), boards[name].read_file(PLACES_FILE)) == new_files
            ),
            fleet.power_cuts,
            sum(board.flash.torn for board in boards.values()),
            len(files_at_start),
            sum(files not in (old_files, new_files) for files in files_at_start.values()),
            observer.models,
            {
                name: [u for u in board.transmissions if u.start_s > pushed_at]
                for name, board in boards.items()
            },
            [downlink for downlink in fleet.downlinks if downlink.start > pushed_at],
            service.source.drops,
        )
