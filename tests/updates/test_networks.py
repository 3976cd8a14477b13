"""The real firmware and service, on mocks of ChirpStack and The Things Stack."""

import base64
import json
import random
import threading
from collections import Counter
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import paho.mqtt.client as mqtt
import pytest

from chirpfix.model.model_file import model_id
from chirpfix.networks.clock import VirtualClock
from chirpfix.provision.beacon.push import beacon_states, change_settings, push
from chirpfix.service import Service
from chirpfix.simulation.board import SimulatedBoard
from chirpfix.simulation.flashing import flash_folder
from tests.networks.rig import until
from tests.networks.things_mock import ThingsStackMock
from tests.servers import wait_until
from tests.service.rig import APPLICATION, chirpstack_event
from tests.updates.rig import START, retrain

pytestmark = pytest.mark.anyio


class ChirpStackMock(ThingsStackMock):
    """ChirpStack's topics on a real broker. It appends to its queues, and picks a gateway at random."""

    def __init__(self, broker, clock):
        super().__init__(clock=clock)
        self.longest_queue, self._rng, subscribed = 0, random.Random(0), threading.Event()
        self._mqtt = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self._mqtt.on_subscribe = lambda *_: subscribed.set()
        self._mqtt.on_message = lambda _client, _data, message: self._enqueue(json.loads(message.payload))
        self._mqtt.connect("127.0.0.1", broker.port)
        self._mqtt.subscribe("application/+/device/+/command/down")
        self._mqtt.loop_start()
        wait_until(subscribed.is_set, "the mock's subscription")
        self._url = broker.url

    def adopt(self, site):
        super().adopt(site)
        site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "mqtt": self._url})

    def uplink(self, _device_id, dev_eui, f_cnt, heard, port, payload, frequency_hz, _sf):
        event = chirpstack_event(heard, self.clock.now(), f_cnt, "parcel", dev_eui, frequency_hz, payload)
        self.events.append(event | {"fPort": port or 0})
        self._publish_event("up", self.events[-1])

    def transmit(self, received, only=None):
        sent_before, heard = len(self.sent_events), received[3]
        downlinks = [replace(d, gateway=self._rng.choice(heard)[0]) for d in super().transmit(received, only)]
        if len(self.sent_events) > sent_before:
            sender = {"gatewayId": downlinks[0].gateway, "txInfo": {"frequency": downlinks[0].frequency_hz}}
            self._publish_event(
                "txack", {"deviceInfo": self.events[-1]["deviceInfo"], "queueItemId": "1"} | sender
            )
        return downlinks

    def close(self):
        self._mqtt.disconnect()
        self._mqtt.loop_stop()
        super().close()

    def _publish_event(self, kind, event):
        topic = f"application/{APPLICATION}/device/{event['deviceInfo']['devEui']}/event/{kind}"
        self._mqtt.publish(topic, json.dumps(event))

    def _enqueue(self, command):
        queue = self.queues[self.devices[command["devEui"]][0]]
        queue.append((command["fPort"], base64.b64decode(command["data"])))
        self.longest_queue = max(self.longest_queue, len(queue))
        self.commands += 1


class Air:
    """Carries a board's frames. With `late`, the service's answer waits in the queue for the next uplink."""

    def __init__(self, board, network, service, late, loss=0):
        self.board, self.network, self.service, self.late, self.loss = board, network, service, late, loss
        self.heard = [(gateway.eui, -80, 8) for gateway in service.site.gateways.all()[:2]]
        self.downlinks, self.calls, self.rng = [], Counter(), random.Random(1)
        handle, answer = service.updates.handle, service.source.answer

        def count_uplink(*arguments):
            self.calls["uplinks"] += 1
            return handle(*arguments)

        def count_answer(*arguments, **options):
            self.calls["answers"] += (accepted := answer(*arguments, **options))
            return accepted

        service.updates.handle, service.source.answer = count_uplink, count_answer

    async def run_until(self, condition):
        for _ in range(300):
            await self.service.settle()
            if condition(state := beacon_states(self.service.site)[0]):
                return state
            uplink = self.board.next_transmission(7200)
            self.network.clock.advance(uplink.end_s - self.network.clock.now())
            if self.rng.random() >= self.loss:
                await self._carry(uplink.frame, uplink.frequency_hz, uplink.sf, self.heard)
        raise AssertionError(state)

    async def _carry(self, *frame):
        network, calls = self.network, self.calls
        outcome = network.exchange(*frame) if self.late else network.receive(*frame)
        await until(lambda: (calls["uplinks"], calls["answers"]) == (len(network.events), network.commands))
        for downlink in outcome if self.late else network.transmit(outcome):
            self.downlinks.append(downlink)
            if self.rng.random() >= self.loss:
                self.board.offer(downlink.packet)


@asynccontextmanager
async def on_air(site, network, folder, **options):
    site.devices.add("parcel", chip_id="parcel")
    network.adopt(site)
    flash_folder(site, folder, "parcel", mode="tracker", interval_s=300)
    with SimulatedBoard(folder, now_s=START) as board:
        async with Service(site, clock=network.clock) as service:
            await until(lambda: not service.faults())
            yield Air(board, network, service, **options)


@pytest.mark.parametrize("late", [False, True])
async def test_a_model_and_settings_on_chirpstack(site, mosquitto, tmp_path, monkeypatch, late):
    monkeypatch.setattr("chirpfix.networks.airtime._MAX_BACKGROUND_US", 1_000_000)  # two fragments an hour
    with closing(ChirpStackMock(mosquitto, VirtualClock(START))) as network:
        async with on_air(site, network, tmp_path / "parcel", late=late, loss=0.1) as air:
            table = retrain(site)
            needed = -(-push(site)[0].total_bytes // 213)
            change_settings(site, ["parcel"], {"burst": 30})
            state = await air.run_until(lambda state: state.state == "up to date")
            assert (state.model, state.settings["burst"]) == (model_id(table), 30)
            assert air.board.read_file("lookup.bin") == table
    fragments = [downlink for downlink in air.downlinks if len(downlink.frame) > 100]
    assert needed - 1 <= len(fragments) <= 1.4 * needed  # what is sent twice was lost
    assert network.longest_queue == 1  # so an echo is never more than one uplink behind
    first_hour = [d for d in fragments if d.start < fragments[0].start + 3600]
    assert 4 < len(first_hour) <= 8 < needed  # two gateways, each in two bands


@pytest.mark.parametrize("late", [False, True])
async def test_settings_on_the_things_network_take_one_downlink(site, mosquitto, tmp_path, monkeypatch, late):
    monkeypatch.setenv("no_proxy", "*")
    with closing(ThingsStackMock(mosquitto, clock=VirtualClock(START))) as network:
        network.storage_lag_s = 10**6
        async with on_air(site, network, tmp_path / "parcel", late=late) as air:
            change_settings(site, ["parcel"], {"interval_s": 1800})
            state = await air.run_until(lambda state: not state.pending_settings)
            assert state.settings["interval_s"] == 1800
            await air.run_until(lambda _: network.clock.now() > START + 7200)
            last, before = air.board.transmissions[-1], air.board.transmissions[-2]
            assert last.start_s - before.start_s == pytest.approx(1800, rel=0.06)
            assert network.commands == 1
