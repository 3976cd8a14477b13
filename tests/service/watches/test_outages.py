from chirpfix.service.watches.outages import Outages
from chirpfix_core import payloads
from tests.service.rig import START, Beacon, asynchronous, chirpstack_event, running

HERE = [(1, -70, 9), (2, -85, 9), (3, -100, 5), (4, -110, 0)]
FAR_AWAY = [(4, -60, 9), (3, -105, 2)]


def observe(outages, readings, times, excused=()):
    return [outages.observe(readings, 7, excused, 0) for _ in range(times)][-1]


def test_any_gateway_that_stops_hearing_is_down_until_it_hears_again():
    for gateway in range(1, 5):
        outages = Outages(0)
        others = [reading for reading in HERE if reading[0] != gateway]
        observe(outages, HERE, 100)
        assert observe(outages, others, 2) == []
        assert observe(outages, others, 6) == [gateway]
        assert observe(outages, HERE, 1) == []


def test_moving_away_transmitting_and_poor_links_are_no_outage():
    outages = Outages(0)
    observe(outages, HERE, 100)
    assert observe(outages, FAR_AWAY, 500) == []
    assert observe(outages, HERE[1:], 50, excused=[1]) == []
    for _ in range(100):
        observe(outages, [*HERE, (5, -120, -7)], 1)
        observe(outages, HERE, 1)
    assert observe(outages, HERE, 500) == []


@asynchronous
async def test_a_gateway_without_keep_alives_is_down_in_the_echo_and_the_store(site):
    beacon = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.send(beacon)
        rig.gateways.pop("library").close()
        for _ in range(4):
            await rig.send(beacon, without=["library"])
        assert [g["name"] for g in (await rig.get("health"))["gateways"] if g["down"]] == ["library"]
        (downlink,) = await rig.send(beacon, kind=payloads.ECHO_REQUEST, without=["library"])
    assert beacon.echo(downlink).fingerprint.down == (site.gateway_numbers()["library"],)
    assert site.messages().table["down"].to_list()[-1] == ["library"]


@asynchronous
async def test_an_outage_is_noticed_without_status_reports_and_remembered(hooked):
    heard = [("west-stairs", -70, 9), ("library", -90, 8), ("tower", -100, 3)]

    async def send(rig, counts, receptions):
        for count in counts:
            await rig.post(chirpstack_event(receptions, START - 1000 + count, count))
        return [gateway["name"] for gateway in (await rig.get("health"))["gateways"] if gateway["down"]]

    async with running(hooked) as rig:
        assert await send(rig, range(60), heard) == []
    async with running(hooked) as rig:
        assert await send(rig, range(60, 75), heard[1:]) == ["west-stairs"]
    async with running(hooked) as rig:
        assert await send(rig, [], heard) == ["west-stairs"]
        assert await send(rig, [75], heard) == []
