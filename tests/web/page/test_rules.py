import pytest
from playwright.async_api import expect

from tests.service.outputs.test_notifications import add_rule, receiver  # noqa: F401
from tests.service.receiver import SECRET
from tests.service.rig import Beacon, asynchronous, install_model, running, until
from tests.web.page.browser import DESKTOP, PHONE, browsing
from tests.web.page.test_things import floor  # noqa: F401


async def show_rules(tab):
    await tab.go("Alerts")
    await tab.press("Rules")


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
@asynchronous
async def test_a_rule_is_added_tested_edited_and_removed(site, receiver, size):  # noqa: F811
    install_model(site)
    pump = Beacon(site, "pump")
    site.zones.add_place("Ward", "B")
    async with running(site) as rig, browsing(rig, size) as (tab,):
        dialog, rule = tab.page.locator("dialog"), tab.page.locator(".rule")
        await show_rules(tab)
        await tab.press("Add a rule")
        await dialog.get_by_label("Name").fill("<b>Staff</b>")
        await dialog.get_by_label("Send to").fill("nonsense")
        await dialog.get_by_label("Gateway is down").uncheck()
        await dialog.get_by_label("Only this zone").select_option("Ward")
        await tab.press("Save")
        await tab.sees("Apprise does not understand this URL", "dialog")
        await tab.picture("rule-dialog")
        await tab.answer("Save", **{"Send to": receiver.url, "Only this device": "Púm"})
        await tab.sees("<b>Staff</b>", ".rule")

        await tab.press("Test")
        await tab.sees("The test did not reach the receiver", ".rule")
        for place in ("A/A501/1", "B/B503/4"):
            await rig.rest(pump, place)
        await tab.sees("Alerts are waiting", ".rule")
        await tab.picture("rule-waiting")
        receiver.start()
        await until(lambda: receiver.sentences() == ["pump entered Ward."])
        await expect(rule).not_to_contain_text("waiting")

        await rule.get_by_role("button", name="Edit").click()
        await tab.answer("Save", Name="Porters")
        await tab.sees("Porters", ".rule")
        await tab.sees("Is no longer heard · pump · Ward", ".rule")
        await tab.press("Test")
        await tab.sees("accepted the test", ".rule")
        assert receiver.sentences()[-1] == 'This is a test of the rule "Porters".'
        assert SECRET not in await tab.page.content()

        await tab.page.goto("about:blank")
        await tab.open(f"#token={site.read_token}")
        await show_rules(tab)
        await tab.sees("Porters", ".rule")
        await expect(tab.page.get_by_role("region", name="Rules").get_by_role("button")).to_have_count(0)

        await tab.page.goto("about:blank")
        await tab.open(f"#token={site.token}")
        await show_rules(tab)
        await rule.get_by_role("button", name="Remove").click()
        await tab.answer("Remove the rule")
        await expect(rule).to_have_count(0)


@asynchronous
async def test_a_zone_is_edited_and_its_removal_shows_on_its_rule(floor, receiver):  # noqa: F811
    ward = floor.zones.add_place("Ward", "B")
    outline = '{"type": "Polygon", "coordinates": [[[0, 0], [8, 0], [0, 6], [0, 0]]]}'
    door = floor.zones.add_polygon("Exit", outline, geographic=False, plan=1)
    async with running(floor) as rig, browsing(rig, DESKTOP) as (tab,):
        await add_rule(rig, receiver.url, zone=ward.number)
        zones = tab.page.get_by_role("region", name="Zones")
        await tab.go("Alerts")
        await tab.press("Zones")
        await zones.get_by_text("Exit").click()
        await tab.answer("Redraw")
        for corner in [(16, 10), (24, 10), (24, 16)]:
            await tab.tap(*corner)
        await tab.press("Finish")
        await tab.answer("Save")
        redrawn = floor.zones.get("Exit")
        assert redrawn.number == door.number
        assert redrawn.polygon.bounds == pytest.approx((16, 10, 24, 16), abs=0.3)

        await zones.get_by_text("Ward").click()
        await tab.page.get_by_label("Place, with").select_option("A")
        await tab.answer("Save", Name="Wing")
        assert floor.zones.get("Wing").place == "A"
        await zones.get_by_text("Wing").click()
        await tab.sees("alerts about devices: Staff", "dialog")
        await tab.picture("zone-dialog")
        await tab.answer("Remove")
        await tab.press("Rules")
        await tab.sees("The zone Wing was removed", ".rule")
