import io

import pytest

import chirpfix
from chirpfix.service import Service
from chirpfix.site import Site
from chirpfix.site.messages.export import export_csv
from chirpfix.site.messages.imports import import_messages
from chirpfix_core import payloads
from chirpfix_core.lookup import Lookup
from tests.service.rig import (
    ANY_PORT,
    START,
    Beacon,
    asynchronous,
    chirpstack_event,
    install_model,
    room,
    running,
)

STRONG = [("west-stairs", -70, 9), ("library", -90, 8)]


@asynchronous
async def test_an_uplink_is_stored_located_and_echoed(new_site, database_url, model, tmp_path):
    site = new_site(database_url)
    install_model(site)
    beacon = Beacon(site, "parcel")
    async with running(site) as rig:
        (downlink,) = await rig.send(beacon, "A/A501/1", payloads.ECHO_REQUEST)
        echo = beacon.echo(downlink)
        on_beacon = Lookup(bytearray(model.table)).locate(echo.fingerprint)
        on_host = await rig.get("devices/parcel")
        assert (echo.f_cnt, on_host["f_cnt"]) == (0, 0)
        assert on_beacon.place == model.card.places[on_host["place"]]
        for place in ["A/A501/1"] * 5 + ["B/B503/4"] * 6:
            assert await rig.send(beacon, place) == []
        history = await rig.get("devices/parcel/history")
        assert [room(history[i]["place"]) for i in (5, 11)] == ["A/A501", "B/B503"]
        health = await rig.get("health")
        assert [health[count] for count in ("uplinks", "stored", "echoes", "drops")] == [12, 12, 1, {}]

    stored = site.messages()
    first = {
        (site.gateway_numbers()[name], rssi)
        for name, rssi in stored[:1].receptions()["gateway", "rssi"].rows()
    }
    assert first == {reading[:2] for reading in echo.fingerprint.readings}
    export_csv(site, stream := io.BytesIO())
    (tmp_path / "export.csv").write_bytes(stream.getvalue())
    assert import_messages(site, chirpfix.read(tmp_path / "export.csv")).added == 0


@asynchronous
async def test_a_model_is_picked_up_and_a_bad_one_is_not(site):
    beacon = Beacon(site, "parcel")

    async def status():
        await rig.service.settle()
        assert len(await rig.send(beacon, kind=payloads.ECHO_REQUEST)) == 1
        return (await rig.get("devices/parcel"))["status"]

    async with running(site) as rig:
        assert await status() == "no_model"
        install_model(site)
        assert await status() == "located"
        site.model_path.write_bytes(b"half a model")
        assert await status() == "located"
        assert "model.cfx" in (await rig.get("health"))["faults"]["model"]
        install_model(site)
        assert (await rig.get("health"))["ok"]


@asynchronous
async def test_a_model_that_numbers_the_gateways_otherwise_is_refused(tmp_path, model):
    with Site.create(tmp_path, "EU868") as site:
        for name in sorted(model.card.gateways, key=model.card.gateways.get, reverse=True):
            site.gateways.add(name)
        install_model(site)
        async with running(site) as rig:
            health = await rig.get("health")
    assert not health["has_model"]
    assert "not trained on this site" in health["faults"]["model"]


@asynchronous
async def test_survey_uplinks_become_labels(site):
    beacon = Beacon(site, "surveyor")
    async with running(site) as rig:
        await rig.send(beacon, kind=payloads.SURVEY_PLACE, place=site.place_numbers()["B/B502/3"])
        await rig.send(beacon, kind=payloads.SURVEY_PLACE, place=999)
        for hdop_tenths in (12, 99):
            await rig.send(
                beacon, kind=payloads.SURVEY_GPS, gps=payloads.GpsFix(51_200_000, 4_400_000, hdop_tenths, 8)
            )
        assert (await rig.get("health"))["drops"] == {"unknown_place": 1}
    labels = site.messages().table.select("place", "latitude").rows()
    assert labels == [("B/B502/3", None), (None, None), (None, 51.2), (None, None)]


@asynchronous
async def test_late_and_repeated_uplinks_are_stored_once_and_move_nothing(hooked):
    old, new = (chirpstack_event(STRONG, START - age, f_cnt) for age, f_cnt in [(60, 1), (30, 2)])
    for _restart in range(2):
        async with running(hooked) as rig:
            for event in (new, old, new, old):
                await rig.post(event)
            assert (await rig.get("devices/tracker"))["f_cnt"] == 2
            repeats = (await rig.get("health"))["drops"]["repeated_uplink"]
    assert repeats == 4
    assert hooked.messages().table["f_cnt"].to_list() == [2, 1]


@asynchronous
async def test_an_uplink_dated_in_the_future_does_not_freeze_its_device(hooked):
    async with running(hooked) as rig:
        await rig.post(chirpstack_event(STRONG, START + 1e8, 1))
        rig.clock.advance(10)
        await rig.post(chirpstack_event(STRONG, START + 10, 2))
        assert (await rig.get("devices/tracker"))["f_cnt"] == 2


@asynchronous
async def test_new_devices_and_gateways_are_registered_and_removed_ones_ignored(hooked):
    old_pi = hooked.gateways.get("tower").eui
    heard = [*STRONG, (old_pi, -100, 5), ("0000000000000099", -110, -3)]
    async with running(hooked) as rig:
        await rig.post(chirpstack_event(heard, START, 1))
        await rig.service.settle()
        assert hooked.devices.get("tracker").dev_eui == "00000000000000aa"
        hooked.gateways.remove("library")
        hooked.gateways.replace("tower")
        await rig.service.settle()
        await rig.post(chirpstack_event(heard, START + 1, 2))
        hooked.devices.remove("tracker")
        assert await rig.get("devices") == []
        await rig.post(chirpstack_event(heard, START + 2, 3))
        assert (await rig.get("health"))["drops"] == {"removed_gateway": 2, "removed_device": 1}
        assert len(await rig.get("devices/tracker/history")) == 2
    stored = hooked.messages()
    assert stored.starts.tolist() == [0, 4, 6]
    assert stored.table["down"].to_list() == [None, ["library"]]


@asynchronous
async def test_a_removed_device_is_listed_as_refused_until_it_is_added_again_and_heard(hooked):
    async with running(hooked) as rig:
        eui = hooked.devices.add("tracker", dev_eui="00000000000000aa").dev_eui
        hooked.devices.remove("tracker")
        await rig.service.settle()
        await rig.post(chirpstack_event(STRONG, START, 1))
        assert [each["id"] for each in (await rig.get("health"))["refused_devices"]] == [eui]
        hooked.devices.add("tracker", dev_eui=eui)
        await rig.service.settle()
        await rig.post(chirpstack_event(STRONG, START + 1, 2))
        health = await rig.get("health")
        assert (health["stored"], health["refused_devices"]) == (1, [])


@asynchronous
async def test_a_silent_device_turns_stale_then_away_across_restarts(new_site, database_url):
    site = new_site(database_url)
    install_model(site)
    beacon = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.send(beacon)
        last = await rig.get("devices/parcel")
        rig.clock.advance(1000)
        assert (last["presence"], (await rig.get("devices/parcel"))["presence"]) == ("present", "stale")
    async with running(site, START + 4010) as rig:
        assert await rig.get("devices/parcel") == last | {"presence": "away", "age_s": 4000}
        await rig.send(beacon)
        assert (await rig.get("devices/parcel"))["presence"] == "present"


@asynchronous
async def test_an_uplink_that_fails_takes_none_of_those_that_came_with_it(site, monkeypatch, caplog):
    beacons = [Beacon(site, name) for name in ("first", "cursed", "last")]
    async with running(site) as rig:
        update = rig.service.roster.update
        monkeypatch.setattr(
            rig.service.roster, "update", lambda state: 1 / 0 if state.name == "cursed" else update(state)
        )
        for beacon in beacons:
            rig.gateways["tower"].hear(beacon.frame(), 868_100_000, 7, -80, 5)
        await rig.gateways.exchange(b"", 0, 7, [])
        health = await rig.get("health")
    assert (health["uplinks"], health["drops"]) == (2, {"failed_to_handle": 1})
    assert site.messages().table["device"].to_list() == ["first", "last"]
    assert f"The uplink is from {beacons[1].eui}" in caplog.text


@asynchronous
async def test_a_site_is_served_only_once(site):
    async with running(site):
        with pytest.raises(chirpfix.ChirpfixError, match="already being served"):
            async with Service(site, ANY_PORT):
                pass


@asynchronous
async def test_a_lost_echo_is_repeated_once_to_the_next_uplink_if_that_collects(site):
    beacon = Beacon(site, "parcel")
    async with running(site) as rig:
        (lost,) = await rig.send(beacon, "A/A501/1", payloads.ECHO_REQUEST)
        (repeated,) = await rig.send(beacon, "B/B503/4", payloads.COLLECT)
        first, second = beacon.echo(lost), beacon.echo(repeated)
        assert (second.f_cnt, second.fingerprint.readings) == (0, first.fingerprint.readings)
        assert await rig.send(beacon, kind=payloads.COLLECT) == []

        await rig.send(beacon, kind=payloads.ECHO_REQUEST)
        beacon.frame(payloads.ECHO_REQUEST)  # nobody hears this one, so the kept echo is not the one awaited
        assert await rig.send(beacon, kind=payloads.COLLECT) == []


@pytest.mark.parametrize("ghost_delay", [-0.002, 0, 0.002])
@asynchronous
async def test_an_uplink_takes_the_place_of_its_ghost(new_site, database_url, ghost_delay):
    site = new_site(database_url)
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    async with running(site) as rig:
        await rig.post(chirpstack_event(STRONG, START - 1.5, 6))
        await rig.post(chirpstack_event([("library", -97, -9)], START - 1 + ghost_delay, 7, hz=868_300_000))
        await rig.service.settle()
        await rig.post(
            chirpstack_event([("library", -45, 9), ("tower", -101, 2)], START - 1, 7, hz=868_500_000)
        )
        assert (await rig.get("health"))["drops"] == {"ghost_uplink": 1}
    stored = site.messages()
    assert stored.table["f_cnt", "frequency_mhz"].rows() == [(6, 868.1), (7, 868.5)]
    assert sorted(stored[1:].rssi) == [-101, -45]
