import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.inventory import inventory
from tests.service.outputs.test_notifications import receiver  # noqa: F401
from tests.service.rig import Beacon, asynchronous, install_model, running, until
from tests.survey.test_register import EUI, register


def types(site):
    return {device.name: device.type for device in inventory(site)}


def test_an_import_gives_types_and_a_second_one_corrects_them(site):
    old = site.devices.add("old")
    register(site, f"Name;Asset type;DevEUI\np1;Pump;\np2; pump ;{EUI}\nb1;;\nold;Bed;\n")
    assert types(site) == {"old": "Bed", "p1": "Pump", "p2": "Pump", "b1": None}
    keys = [(device.dev_eui, device.app_key) for device in site.devices.all()]
    assert keys[0] == (old.dev_eui, old.app_key)

    register(site, f"name,type\np1,\n{EUI.upper()},BED\nb1,Trolley\n")
    assert types(site) == {"old": "Bed", "p1": "Pump", "p2": "Bed", "b1": "Trolley"}
    assert [(device.dev_eui, device.app_key) for device in site.devices.all()] == keys

    for rows, cause in ("p1,Bed\np1,Pump", "different types"), ("p1," + "x" * 201, "1 to 200"):
        with pytest.raises(ChirpfixError, match=cause):
            register(site, f"name,type\nnew,Bed\n{rows}\n")
    assert "new" not in types(site)


@asynchronous
async def test_live_history_and_rules_filter_by_type(new_site, database_url, receiver):  # noqa: F811
    site = new_site(database_url)
    install_model(site)
    pump, bed = Beacon(site, "pump"), Beacon(site, "bed")
    site.zones.add_place("Ward", "B")
    receiver.start()
    async with running(site) as rig:

        async def set_type(name, text):
            (await rig.http.patch(f"/api/devices/{name}", json={"type": text})).raise_for_status()

        await set_type("pump", "Küchengerät")
        await set_type("bed", "Bed")
        rule = {"name": "Staff", "url": receiver.url, "kinds": ["zone_entered"], "type": "KÜCHENGERÄT"}
        assert (await rig.http.post("/api/rules", json=rule)).json()["type"] == "Küchengerät"
        for beacon in (bed, pump):
            await rig.rest(beacon, "B/B503/4", seconds=20)
        for path, more in ("devices", {}), ("stays", {"place": "B"}), ("events", {}):
            assert {row["device"] for row in await rig.get(path, **more)} == {"pump", "bed"}
            assert {row["device"] for row in await rig.get(path, type="bed", **more)} == {"bed"}
            refused = await rig.http.get(f"/api/{path}", params={"type": "Bedd", **more})
            assert "no device of the type 'Bedd'; it has Bed, Küchengerät" in refused.text
        await until(receiver.sentences)
        assert receiver.sentences() == ["pump entered Ward."]

        await set_type("pump", None)
        assert (await rig.get("devices/pump"))["type"] is None
        assert "No device has the type" in (await rig.get("rules"))[0]["warning"]
