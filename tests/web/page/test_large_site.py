"""The page of a site with too many devices for the stream."""

from chirpfix.core.times import micros
from chirpfix.site.messages.live import Record, StoredPosition
from tests.service.rig import START, asynchronous, running
from tests.web.page.browser import PHONE, browsing
from tests.web.page.test_things import lists

DEVICES = 2100


@asynchronous
async def test_the_server_pages_and_filters_the_devices(site):
    names = [f"meter-{number:04}" for number in range(DEVICES)]
    added = site.devices.add_many({name: {"name": name} for name in reversed(names)})
    at = StoredPosition("located", None, None, 50.9, 4.4, None, None, 100, "gateways")
    site.located.store(
        [Record(each.number, micros(START), 1, 7, 868.1, b"", (), (), at, None) for each in added]
    )
    site.devices.set_types({added[0].number: "Gas"})
    async with running(site) as rig, browsing(rig, PHONE, fragment="#live") as (phone,):
        assert len(await rig.get("devices")) == DEVICES
        page = await rig.http.get("/api/devices?search=meter-1&offset=998&limit=5")
        assert [each["device"] for each in page.json()] == ["meter-1998", "meter-1999"]
        assert page.headers["x-total-count"] == "1000"

        await phone.sees("2,100 DEVICES, THE FIRST 50 LISTED AND 1,000 ON THE MAP")
        assert not rig.service.roster.watchers
        await phone.page.get_by_role("combobox", name="Type").select_option("Gas")
        await lists(phone, "meter-2099")
        await phone.picture("large-site")
        await phone.page.get_by_label("Find a device").fill("nothing")
        await phone.sees("0 DEVICES")
        await phone.page.get_by_role("combobox", name="Type").select_option("")
        await phone.page.get_by_label("Find a device").fill("METER-2000")
        await lists(phone, "meter-2000")

        whole, brief = await rig.get("site"), await rig.get("site", max_devices=DEVICES - 1)
        assert (len(whole["devices"]), brief) == (DEVICES, whole | {"devices": None})
        fetched = await phone.page.evaluate(
            "performance.getEntriesByType('resource').map((each) => each.name)"
        )
        assert {"max_devices" in address for address in fetched if "/api/site" in address} == {True}
        await phone.go("History")
        await phone.page.locator("input[list=devices]").fill("R-209")
        await phone.sees("meter-2099", ".list")

        await phone.go("Survey")
        beacons = phone.page.get_by_role("combobox", name="Beacon")
        await phone.page.get_by_label("Find a device").fill("r-0007")
        await beacons.select_option("meter-0007")
        await phone.page.get_by_label("Find a device").fill("")
        assert (await beacons.input_value(), await beacons.locator("option").count()) == ("meter-0007", 102)
