"""From a button press to the screen: the real firmware and service, and a mock of The Things Stack."""

import asyncio
import json
import shutil
from contextlib import closing

import numpy as np
import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.networks.clock import VirtualClock
from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.contents import build_beacon_folder
from chirpfix.service import Service
from chirpfix.simulation.board import SimulatedBoard, host_target
from chirpfix.simulation.buttons import hold, shown
from chirpfix.simulation.floor import FIRST_DAY, Floor
from chirpfix.site import Site
from tests.networks.rig import until
from tests.networks.things_mock import ThingsStackMock

FLOOR = Floor()
DEMO_MODEL = MODELS / "demo.cfx"


@pytest.fixture
def site(tmp_path):
    card = chirpfix.load(DEMO_MODEL).card
    with Site.create(tmp_path / "site", "EU868") as site:
        for name in sorted(card.gateways, key=card.gateways.get):
            site.gateways.add(name)
        for path in sorted(card.places, key=card.places.get):
            site.places.add(path)
        site.devices.add("parcel")
        shutil.copy(DEMO_MODEL, site.model_path)
        yield site


@pytest.fixture(params=["webhook", "mqtt"])
def things(request, site, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    broker = request.getfixturevalue("mosquitto") if request.param == "mqtt" else None
    with closing(ThingsStackMock(broker, clock=VirtualClock(FIRST_DAY.timestamp()))) as mock:
        mock.storage_lag_s = 30  # as the real one lags; without, a backfill could overtake the broker
        mock.adopt(site)
        yield mock


class Air:
    """Carries a board's frames to the mock, as the floor's gateways hear them from `place`."""

    def __init__(self, board, things, service, place):
        self.board, self.things, self.service, self.place = board, things, service, place
        self.euis = {gateway.name: gateway.eui for gateway in service.site.gateways.all()}
        self.dev_eui = service.site.devices.get("parcel").dev_eui
        self.rng = np.random.default_rng(0)
        self.answered = []  # for each frame, whether a downlink followed
        self.short_delay = False  # whether the server picks a downlink before our answer can reach it
        self.downlinks_to_lose = 0

    async def run(self, seconds):
        for _ in range(seconds):
            self.board.run(1)  # its first receive window opens after five
            for uplink in self.board.transmissions[len(self.answered) :]:
                await self._carry(uplink)

    async def _carry(self, uplink):
        things, pipeline, hz, sf = self.things, self.service.pipeline, uplink.frequency_hz, uplink.sf
        things.clock.advance(uplink.end_s - things.clock.now())
        spot = FLOOR.points[self.place]
        heard = FLOOR.hear(*spot, frequency_mhz=hz / 1e6, sf=sf, day=7, beacon="parcel", rng=self.rng)
        known = len(things.events)
        queued = {device_id for device_id, queue in things.queues.items() if queue}
        received = things.receive(
            uplink.frame, hz, sf, [(self.euis[name], *signal) for name, *signal in heard]
        )
        answers = things.transmit(received, only=queued) if self.short_delay else None
        if not things.broker and len(things.events) > known:
            self.service.source.webhook(json.dumps(things.events[-1]).encode())
        await until(lambda: (pipeline.uplinks, things.commands) == (len(things.events), pipeline.echoes))
        if answers is None:
            answers = things.transmit(received)
        self.answered.append(bool(answers))
        if answers and self.downlinks_to_lose:
            self.downlinks_to_lose -= 1
        else:
            for answer in answers:
                self.board.offer(answer.packet)
        if not any(things.queues.values()):
            await until(lambda: not self.service.source.may_hold_downlink(self.dev_eui))

    async def press(self, place):
        """Ask for a fix. Returns, for each uplink that this took, whether a downlink followed."""
        self.place, before = place, len(self.answered)
        hold(self.board)
        await self.run(3)
        assert "waiting" in shown(self.board)
        await self.run(20)
        assert self.board.screen_text()[0] == place.split("/")[1]
        assert "Hold: fix" in shown(self.board)
        answered = self.answered[before:]
        await self.run(120)
        return answered


def test_a_press_ends_in_the_right_room_even_if_the_echo_is_lost_or_late(site, things, tmp_path):
    folder, clock = tmp_path / "beacon", things.clock
    build_beacon_folder(
        folder, site, site.devices.get("parcel"), load_board("heltec-lora32-v2"), host_target()
    )

    async def walk(board):
        async with Service(site, clock=clock) as service:
            await until(lambda: not service.faults())
            air = Air(board, things, service, "A/A501/1")
            await air.run(60)
            assert "No fix" in shown(board) and not things.commands  # downlinks are too scarce to follow
            assert await air.press("A/A501/1") == [True]
            air.downlinks_to_lose = 1
            assert await air.press("B/B503/4") == [True, True]
            air.short_delay = True
            assert await air.press("A/A503/2") == [False, True]
            # Only the lost echo was queued twice. Without sent events, the late one is too.
            assert service.pipeline.echoes == (4 if things.broker else 5)
            assert not service.drops

    with SimulatedBoard(folder, now_s=clock.now()) as board:
        asyncio.run(walk(board))
