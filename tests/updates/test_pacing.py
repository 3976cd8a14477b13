"""How the service paces its downlinks on the built-in server. The beacon's frames are made up here."""

from chirpfix.core.updates import FRAGMENT_BYTES
from chirpfix.provision.beacon.contents import site_places
from chirpfix.provision.beacon.inventory import record_flashing
from chirpfix.provision.beacon.push import change_settings, push
from chirpfix_core import payloads, updates
from chirpfix_core.lorawan import frames
from tests.service.rig import Beacon, asynchronous, running

NO_MODEL = updates.encode_status(0, updates.IDLE, 0, b"", {})


def flashed_beacon(site):
    beacon = Beacon(site, "parcel")
    held = {"board": "heltec-lora32-v2", "model": None, "places": site_places(site)}
    record_flashing(site, "parcel", chip_id="parcel", settings={"chip": "esp32"}, **held)
    push(site)
    return beacon


async def send_status(rig, beacon):
    """Heard by one gateway, on one channel. Gives the downlink that answers it, and its payload."""
    rig.clock.advance(10)
    beacon.f_cnt += 1
    frame = frames.build_data(beacon.keys, frames.UP, frames.Data(beacon.f_cnt - 1, updates.PORT, NO_MODEL))
    (answer,) = await rig.gateways.exchange(frame, 868_100_000, 7, [("library", -80, 8)])
    return answer, frames.open_data(beacon.keys, frames.DOWN, answer.frame, 0).payload


@asynchronous
async def test_fragments_leave_half_of_the_duty_cycle_to_echoes(site):
    beacon = flashed_beacon(site)
    async with running(site) as rig:
        answers = [await send_status(rig, beacon) for _ in range(55)]
        fragments = [sent for sent, payload in answers if len(payload) > FRAGMENT_BYTES]
        assert 17.5 < sum(sent.end - sent.start for sent in fragments) <= 18
        assert updates.decode_wait(answers[-1][1]) == 300
        (echo,) = await rig.send(beacon, kind=payloads.ECHO_REQUEST)
        assert beacon.echo(echo).f_cnt == beacon.f_cnt - 1
        assert rig.service.pipeline.uplinks == 1  # statuses are not located


@asynchronous
async def test_a_beacon_that_makes_no_progress_is_left_alone_for_ever_longer(site):
    beacon = flashed_beacon(site)
    async with running(site) as rig:
        assert not await rig.send(beacon, kind=payloads.SURVEY_PLACE, place=1)
        await send_status(rig, beacon)
        offered_at = []
        for number in range(40):
            if await rig.send(beacon, seconds=100):
                offered_at.append(number)
                await send_status(rig, beacon)
        assert offered_at == [0, 1, 3, 6, 11, 21]

        change_settings(site, ["parcel"], {"burst": 5})
        await rig.service.settle()
        assert await rig.send(beacon)
