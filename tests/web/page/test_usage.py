"""Types and the Usage view, at the size of a phone and of a desk."""

from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.service.history.test_usage import a_day
from tests.service.outputs.test_notifications import receiver  # noqa: F401
from tests.service.rig import Beacon, asynchronous, install_model, running
from tests.web.page.browser import DESKTOP, PHONE, browsing
from tests.web.page.test_things import IN_UTC, lists


async def bar(tab, name):
    """The text at its end, and its width in pixels."""
    caption = tab.page.locator(".bars > span", has_text=name).first
    box = await caption.locator("+ .bar").bounding_box()
    return await caption.locator("+ .bar + .amount").inner_text(), box["width"]


@asynchronous
async def test_a_type_is_given_and_a_reader_sees_and_downloads_its_usage(site, receiver):  # noqa: F811
    install_model(site)
    pump, bed = Beacon(site, "pump"), Beacon(site, "<b>Bed</b>")
    site.zones.add_place("Ward", "B")
    async with running(site) as rig:
        await a_day(rig, pump, bed)
        async with browsing(rig, PHONE | IN_UTC, fragment="#live") as (tab,):
            page, of_type = tab.page, tab.page.get_by_role("combobox", name="Type")
            await page.locator(".devices .item", has_text="pump").click()
            await tab.press("Set type")
            await tab.answer("Save", Type="Infusion pump")
            await of_type.select_option("Infusion pump")
            await lists(tab, "pump · B503")
            await tab.picture("live-type")
            await tab.go("Alerts")
            await tab.sees("<b>Bed</b>", "main")
            await of_type.select_option("Infusion pump")
            await expect(page.locator("main .item b").first).to_contain_text("pump")
            await expect(page.locator("main")).not_to_contain_text("Bed")
            await tab.press("Rules")
            await tab.press("Add a rule")
            await of_type.select_option("Infusion pump")
            await tab.answer("Save", **{"Name": "Pumps", "Send to": receiver.url})
            await tab.sees("· Infusion pump", ".rule")

            await page.goto("about:blank")
            await tab.open(f"#token={site.tokens.add('Nurse', 'read')}")
            await tab.go("Usage")
            await tab.sees("Without a type")
            (ward, ward_width), (unheard, unheard_width) = await bar(tab, "Ward"), await bar(tab, "Unheard")
            assert (ward, unheard) == ("2 h", "3 h")
            assert unheard_width / ward_width == pytest.approx(1.5, abs=0.05)
            await tab.picture("usage-hours")
            await page.get_by_label("Group by").select_option("For each device")
            await tab.sees("<b>Bed</b>", "main")
            await of_type.select_option("Infusion pump")
            await expect(page.locator("summary b")).to_have_text(["pump"])
            async with page.expect_download() as started:
                await tab.press("Download as CSV")
            file = await started.value
            assert (file.suggested_filename, "token" in file.url) == ("usage.csv", False)
            lines = Path(await file.path()).read_text().splitlines()
            assert len(lines) == 5 and lines[1].startswith("pump,Infusion pump,zone,Ward,2.0")
            await page.get_by_label("Last day").fill("2027-01-03")
            await tab.sees("No device had been heard by then")

            await tab.press("Not moved")
            await tab.sees("Infusion pump · B/B503 · since 4 Jan 2027, 10:00")
            await tab.picture("usage-idle")
            await tab.press("Zones now")
            await of_type.select_option("Any type")
            await tab.sees("Away")
            assert (await bar(tab, "Ward"))[0] == "1"
            await tab.picture("usage-now")
            await page.set_viewport_size(DESKTOP["viewport"])
            await tab.press("Hours")
            assert (await bar(tab, "Unheard"))[1] > 2 * unheard_width
            await tab.picture("usage-hours")


@asynchronous
async def test_the_first_minutes_of_a_site_do_not_read_as_no_time(site):
    install_model(site)
    pump = Beacon(site, "pump")
    site.zones.add_place("Ward", "B")
    async with running(site) as rig:
        await rig.rest(pump, "B/B503/4", count=7, seconds=20)
        await rig.service.settle()
        async with browsing(rig, PHONE | IN_UTC, fragment="#usage") as (tab,):
            assert (await bar(tab, "Ward"))[0] == "2 min"
