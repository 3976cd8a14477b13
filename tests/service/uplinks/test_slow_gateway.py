"""Through the whole service, a gateway on a slow link changes neither a position nor an echo."""

import math

import pytest

from chirpfix_core import payloads
from tests.service.rig import FLOOR, Beacon, asynchronous, install_model, room, running

PLACE = "B/B503/4"


@pytest.mark.parametrize("latency_s", [0.3, 0.8])
@asynchronous
async def test_the_strongest_gateway_counts_although_it_is_late(site, latency_s):
    install_model(site)
    beacon = Beacon(site, "parcel")
    slow = min(FLOOR.gateways, key=lambda name: math.dist(FLOOR.gateways[name][:2], FLOOR.points[PLACE][:2]))
    async with running(site) as rig:
        rig.gateways[slow].latency_s = latency_s
        for _ in range(6):
            (downlink,) = await rig.send(beacon, PLACE, payloads.ECHO_REQUEST)
            echo = beacon.echo(downlink)
        assert site.gateways.get(slow).number in [reading[0] for reading in echo.fingerprint.readings]
        assert room((await rig.get("devices/parcel"))["place"]) == room(PLACE)
        assert not (await rig.get("health"))["drops"]
