"""One simulated beacon on the real service, and lookups that are quick to send."""

from contextlib import asynccontextmanager

from benchmarks.fleet_update import DEMO_CARD, DEMO_TABLE, fleet_on_floor, serving
from chirpfix.model.model_file import model_id, write_model
from chirpfix.networks.clock import VirtualClock
from chirpfix.provision.beacon.contents import site_places
from chirpfix.provision.beacon.inventory import record_flashing
from chirpfix.provision.beacon.push import beacon_states
from chirpfix.simulation.board import SimulatedBoard
from chirpfix.simulation.floor import FIRST_DAY
from chirpfix_core import kernel, layout
from tests.firmware.beacon.tables import sealed

START = FIRST_DAY.timestamp()
OLD_MODEL = model_id(DEMO_TABLE)


def compressible(kept_bytes=500):
    """The demo's lookup with all but its first weights equal. It runs, and takes few fragments."""
    start = layout.make_work(DEMO_TABLE)[kernel.WEIGHTS_AT] + kept_bytes
    return sealed(DEMO_TABLE[:start].ljust(len(DEMO_TABLE), b"\x80"))


def retrain(site, table=None):
    write_model(site.model_path, table := table or compressible(), DEMO_CARD)
    return table


def register(site, name, model=OLD_MODEL, takes_updates=True, **settings):
    """What flashing leaves in the site, without any board."""
    site.devices.add(name)
    held = {"chip_id": name, "board": "heltec-lora32-v2", "model": model}
    if not takes_updates:
        return site.devices.flashed(name, **held)
    return record_flashing(
        site, name, **held, places=site_places(site), settings={"chip": "esp32"} | settings
    )


class Running:
    def __init__(self, site, service, fleet):
        self.site, self.service, self.fleet = site, service, fleet
        (self.board,) = fleet.boards.values()

    async def state(self):
        await self.service.settle()
        (state,) = beacon_states(self.site)
        return state

    async def run(self, seconds):
        await self.service.settle()
        await self.fleet.run(seconds)
        return await self.state()

    async def run_until(self, condition, step_s=30, limit_s=7200):
        """`condition` is a state's name, or a function of the beacon's state."""
        for _ in range(limit_s // step_s):
            state = await self.run(step_s)
            if condition(state) if callable(condition) else state.state == condition:
                return state
        raise AssertionError((state, self.board.serial_output()[-1000:]))


@asynccontextmanager
async def served(site, board, clock, may_crash=False):
    async with serving(site, clock) as (service, gateways):
        yield Running(site, service, fleet_on_floor({"parcel": board}, gateways, clock))
    assert may_crash or "Traceback" not in board.serial_output()


@asynccontextmanager
async def switched_on(site, folder, may_crash=False):
    with SimulatedBoard(folder, now_s=START) as board:
        async with served(site, board, VirtualClock(START), may_crash) as running:
            yield running
