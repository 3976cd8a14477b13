"""Devices, gateways and zones: what users and networks say about them."""

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.core.uplink import Reception, Uplink
from chirpfix.formats.tables.devices import read_device_table
from chirpfix.site.messages.imports import import_messages
from tests.service.rig import (
    FLOOR,
    START,
    Beacon,
    asynchronous,
    chirpstack_event,
    install_model,
    room,
    running,
)

HEARD = [("west-stairs", -70, 9)]


@asynchronous
async def test_a_device_is_renamed_by_its_user_and_by_its_network_server(hooked):
    async with running(hooked) as rig:

        async def names_after(reported, eui="a" * 16):
            rig.clock.advance(10)
            await rig.post(chirpstack_event(HEARD, rig.clock.now(), 1, reported, eui))
            return [device["device"] for device in await rig.get("devices")]

        assert await names_after("tag-1") == ["tag-1"]
        hooked.devices.rename("tag-1", "Pump 7")
        assert await names_after("tag-1") == ["Pump 7"]
        assert await names_after("bed-2") == ["bed-2"]
        assert await names_after("bed-3", "b" * 16) == ["bed-2", "bed-3"]
        assert await names_after("bed-2", "b" * 16) == ["bed-2", "bed-2 (2)"]
        refused = await rig.http.patch(f"/api/devices/{'b' * 16}", json={"name": "bed-2"})
        assert "another device" in refused.text
        assert len(await rig.get("devices/bed-2/history")) == 3


@asynchronous
async def test_a_renamed_device_without_an_eui_keeps_its_uplinks(hooked):
    for restart, name in enumerate(("tag", "Pump 7")):
        async with running(hooked, START + restart) as rig:
            rig.service.pipeline.handle(Uplink("tag", START + restart, [Reception(*HEARD[0])], restart))
            await rig.http.patch(f"/api/devices/{name}", json={"name": "Pump 7"})
            assert [(each["device"], each["id"]) for each in await rig.get("devices")] == [("Pump 7", "tag")]
    assert hooked.messages().table["device"].to_list() == ["Pump 7"] * 2


@asynchronous
async def test_gateway_coordinates_come_from_the_network_unless_a_user_has_set_them(hooked):
    hooked.gateways.place("tower", latitude=50, longitude=4)
    async with running(hooked) as rig:
        for count, (latitude, expected) in enumerate([(51.2, 51.2), (51.2001, 51.2), (51.3, 51.3)]):
            heard = [Reception(name, -90, 5, latitude, 4.4) for name in ("tower", "library", "new")]
            rig.service.pipeline.handle(Uplink("tag", START + count, heard, count))
            await rig.service.settle()
            stored = [hooked.gateways.get(name).latitude for name in ("tower", "library", "new")]
            assert stored == [50, expected, expected]


@pytest.mark.parametrize(
    "text",
    [
        "name,dev_eui\nPump 7,00000000000000aa\nBett ü,\n",
        "\ufeffAsset list\n\nNotes;DevEUI ; Device Name\r\n"
        "x;00-00-00-00-00-00-00-AA; Pump 7\r\n;;\r\n;;Bett ü",
        '"NAME"\t"EUI"\n"Pump 7"\t"00000000000000AA"\n\nBett ü\n',
    ],
)
def test_many_devices_are_added_from_a_table(site, tmp_path, text):
    (path := tmp_path / "things.csv").write_bytes(text.encode())
    pump, bed = site.devices.add_many(read_device_table(path))
    assert (pump.name, pump.dev_eui, bed.name) == ("Pump 7", "00000000000000aa", "Bett ü")


@asynchronous
async def test_a_table_names_devices_that_were_only_heard(new_site, database_url):
    site = new_site(database_url)
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    async with running(site) as rig:
        await rig.post(chirpstack_event(HEARD, START, 1, "tag-1", "a" * 16))
        await rig.service.settle()
        rows = {"line 2": {"name": "Pump 7", "dev_eui": "a" * 16}, "line 3": {"name": "tag-1"}}
        added = site.devices.add_many(rows)
        assert [(each.number, each.network_name) for each in added] == [(1, "tag-1"), (2, None)]
        assert site.devices.all() == added
        assert [bool(each.app_key) for each in added] == [False, True]
        assert [device["device"] for device in await rig.get("devices")] == ["Pump 7"]
        assert await rig.get("devices/tag-1/history") == []


def test_a_table_with_a_fault_adds_nothing_and_names_the_line(site, tmp_path, cli):
    path = tmp_path / "things.csv"
    for text, cause in [
        ("name,app_key\nPump 7,\nBed 1,abc\n", "line 3: an AppKey must be 32 hex digits"),
        ("name\nPump 7\nPump 7\n", "line 3: device Pump 7 is already registered"),
        (f"name,eui\nPump 7,{'a' * 16}\nBed 1,{'a' * 16}\n", "line 3: device Pump 7 is already registered"),
        ("name,eui\nBed 1,\nPump 7, east,00000000000000aa\n", "line 3: more cells"),
        ("Pump 7\nBed 1\n", "no header row"),
    ]:
        path.write_text(text)
        with pytest.raises(ChirpfixError, match=cause):
            site.devices.add_many(read_device_table(path))
        assert site.devices.all() == []
    path.write_text("name\nPump 7\nBed 1\n")
    cli("beacon", "import", path, "--site", site.folder)
    cli("beacon", "rename", "Bed 1", "Bed 2", "--site", site.folder)
    assert [device.name for device in site.devices.all()] == ["Pump 7", "Bed 2"]


def test_no_key_is_invented_for_a_device_that_exists(site, tmp_path, cli):
    path = tmp_path / "things.csv"
    path.write_text(f"name,dev_eui\nmeter,{'a' * 16}\nnew beacon,\n")
    cli("beacon", "import", path, "--site", site.folder)
    (exported,) = cli("beacon", "export", "--site", site.folder).stdout.splitlines()
    assert "new beacon" in exported
    site.devices.add_many({"line 2": {"name": "meter"}})
    assert site.devices.get("meter").app_key is None
    site.devices.add_many({"line 2": {"name": "meter", "app_key": "b" * 32}})
    assert site.devices.get("a" * 16).app_key == "b" * 32


@asynchronous
async def test_without_a_model_the_position_comes_from_the_gateways_coordinates(hooked):
    heard = [Reception("tower", -80, 9, 51.20, 4.40), Reception("library", -80, 9, 51.21, 4.40)]
    async with running(hooked) as rig:
        rig.service.pipeline.handle(Uplink("tag", START, heard, 0))  # it also tells where the gateways are
        found = await rig.get("devices/tag")
        assert (found["status"], found["source"], found["place"]) == ("located", "gateways", None)
        assert (found["latitude"], found["longitude"]) == pytest.approx((51.205, 4.40))
        assert found["radius_m"] > 556  # either gateway is that far away
        assert [row["source"] for row in await rig.get("devices/tag/history")] == ["gateways"]
        body = {"receptions": [{"gateway": "tower", "rssi": -80}]}
        assert (await rig.http.post("/api/locate", json=body)).json()["latitude"] == 51.20


@asynchronous
async def test_devices_of_an_imported_log_are_on_the_map_labelled_or_not(new_site, database_url):
    site = new_site(database_url)
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    install_model(site)
    stop = "B/B503/4", *FLOOR.points["B/B503/4"]
    import_messages(site, FLOOR.record([stop], 8, 0, "surveyor"))
    unlabelled = FLOOR.record([stop], 8, 0, "sensor").receptions().drop("place", "x", "y")
    import_messages(site, Messages.from_receptions(unlabelled))
    async with running(site, START + 7 * 86400) as rig:
        found = {(each["device"], room(each["place"]), each["presence"]) for each in await rig.get("devices")}
        assert found == {("sensor", "B/B503", "away"), ("surveyor", "B/B503", "away")}
        rig.clock.advance(86400)
        assert not await rig.events("kind", device="sensor")


@asynchronous
async def test_beyond_the_survey_the_position_comes_from_the_gateways(site):
    install_model(site)
    for name, (x, y) in FLOOR.gateways.items():
        site.gateways.place(name, x=x, y=y)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.rest(parcel, "A/A501/1")
        assert (await rig.get("devices/parcel"))["source"] == "survey"
        for _ in range(3):
            rig.clock.advance(300)
            await rig.gateways.exchange(parcel.frame(), 868_100_000, 7, [("tower", -40, 9)])
        found = await rig.get("devices/parcel")
    assert (found["source"], found["place"], found["x"], found["y"]) == (
        "gateways",
        None,
        *FLOOR.gateways["tower"],
    )


@asynchronous
async def test_an_erased_device_is_forgotten_by_the_running_service(site):
    install_model(site)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.rest(parcel, "A/A501/1", battery_percent=5)
        assert await rig.get("events") and await rig.get("devices/parcel/stays")
        site.erasures.erase(site.devices.get("parcel").number)
        for route in ("devices", "events", "devices/parcel/stays"):
            assert await rig.get(route) == []
        await rig.send(parcel, battery_percent=5)
        assert await rig.events("id") == [(2,)]
