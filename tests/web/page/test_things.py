"""Finding things, their history, zones and alerts, at the size of a phone and of a desk."""

import asyncio
from itertools import combinations

import pytest
from playwright.async_api import expect

from chirpfix_core import payloads
from tests.service.rig import FLOOR, Beacon, asynchronous, install_model, running
from tests.web.page.browser import DESKTOP, MARGIN_M, PHONE, WIDTH_M, browsing, plan_png

HERE, THERE = "A/A501/1", "B/B503/4"
IN_UTC = {"timezone_id": "UTC", "locale": "en-GB"}


@pytest.fixture
def floor(site):
    plan = site.plans.add("Fifth floor", plan_png(), width_m=WIDTH_M, x=-MARGIN_M, y=-MARGIN_M)
    for path, (x, y) in FLOOR.points.items():
        site.places.add(path, x=x, y=y, plan=plan.number)
    install_model(site)
    return site


async def lists(tab, *titles):
    await expect(tab.page.locator(".devices .item b")).to_have_text(list(titles))


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
@asynchronous
async def test_a_thing_is_found_renamed_followed_and_watched(floor, size):
    pump, bed, ladder = (Beacon(floor, name) for name in ("tag-1", "Bed 12", "<b>Ladder</b>"))
    async with running(floor) as rig, browsing(rig, size | IN_UTC) as (tab,):
        page = tab.page
        for _ in range(6):
            for beacon, battery_percent, seconds in [(pump, 80, 300), (bed, 15, 0), (ladder, None, 0)]:
                await rig.send(beacon, HERE, battery_percent=battery_percent, seconds=seconds)
        await lists(tab, "<b>Ladder</b> · A501", "Bed 12 · A501", "tag-1 · A501")
        await tab.sees("battery 15%, low")
        labels = page.locator(".leaflet-tooltip.device")
        await expect(labels).to_have_count(3)
        boxes = await labels.evaluate_all("all => all.map(label => label.getBoundingClientRect().toJSON())")
        for a, b in combinations(boxes, 2):
            assert (
                min(a["right"], b["right"]) <= max(a["left"], b["left"])
                or abs(a["y"] - b["y"]) >= a["height"] - 1
            )
        await tab.picture("things")
        await page.get_by_label("State").select_option("Low battery")
        await lists(tab, "Bed 12 · A501")
        await page.get_by_label("State").select_option("Any state")
        await page.get_by_label("Find a device").fill("TAG")
        await page.locator(".devices .item", has_text="tag-1").click()
        await tab.press("Rename")
        await tab.answer("Save", Name="Pump 7")
        await page.get_by_label("Find a device").fill("pump")
        await lists(tab, "Pump 7 · A501")
        await tab.picture("chosen")

        await tab.go("Alerts")
        await tab.sees("The battery of Bed 12 is down to 15%.")
        await tab.press("Zones")
        await tab.press("Zone of places")
        await page.get_by_label("Place, with").select_option("A/A501")
        await tab.answer("Add", Name="Store")
        await tab.press("Draw a zone")
        for corner in [(16, 10), (24, 10), (12, 5)]:
            await tab.tap(*corner)
        await tab.press("Undo")
        for corner in [(24, 16), (16, 16)]:
            await tab.tap(*corner)
        await tab.press("Finish")
        await tab.answer("Add", Name="Exit")
        await tab.sees("Exit", "#map")
        await tab.picture("zones")
        assert floor.zones.get("Exit").polygon.bounds == pytest.approx((16, 10, 24, 16), abs=0.3)

        await rig.rest(pump, THERE, seconds=300)
        await tab.press("Events")
        await tab.sees("Pump 7 left Store.")
        await tab.picture("events")
        await page.locator(".item", has_text="Pump 7 entered Exit.").click()
        await expect(page.locator(".item")).to_have_text(
            [f"1. {HERE[:-2]}08:05 to 08:3530 min", f"2. {THERE[:-2]}since 08:3525 min"]
        )
        await expect(page.locator(".timeline span")).to_have_count(2)
        await expect(labels).to_have_text(["1", "2"])
        await tab.picture("day")
        await tab.press("Day before")
        await tab.sees("Pump 7 was not heard that day.")
        await tab.press("Who was there")
        await page.get_by_label("Place").select_option("A")
        await tab.sees("2 devices".upper())
        await page.get_by_label("Time").fill("2027-01-04T08:20")
        await tab.sees("Pump 7 · A/A501")
        await tab.picture("occupants")
        await tab.press("Locate the past again…")
        await tab.answer("Start")
        assert rig.service.relocation.progress.total == 3

        await tab.go("Live")
        await page.get_by_label("Zone").select_option("Exit")
        await lists(tab, "Pump 7 · B503")
        rig.clock.advance(120)
        await rig.gateways.exchange(pump.frame(), 868_100_000, 7, [("tower", -30, 9)])
        await expect(page.locator(".devices .item")).to_contain_text("last in B503 2 min ago")


@asynchronous
async def test_tokens_in_links_and_the_page_of_each_role(floor):
    parcel = Beacon(floor, "parcel")
    async with (
        running(floor) as rig,
        browsing(rig, PHONE, fragment=f"#token={floor.token}", signed_in=False) as (tab,),
    ):
        await rig.send(parcel)
        links = tab.page.locator("nav a:visible")
        await tab.sees("parcel")
        await tab.open("#token=mistyped")
        await tab.sees("not this site's", "#toast")
        await tab.page.reload()
        await tab.sees("parcel")

        await tab.open(f"#token={floor.read_token}")
        await expect(links).to_have_text(["Live", "History", "Alerts", "Usage"])
        await tab.page.locator(".devices .item").click()
        await expect(tab.page.locator(".card button")).to_have_text(["History"])
        await tab.open("#setup")
        await expect(tab.page.locator("nav [aria-current]")).to_have_text("Live")
        assert await tab.page.evaluate("localStorage.token") == floor.token

        await tab.open(f"#token={floor.tokens.add('Maria', 'survey')}")
        await expect(links).to_have_text(["Set up", "Survey", "Visits", "Live", "History", "Alerts", "Usage"])
        await tab.go("Survey")
        await tab.press("Start visit")
        await tab.sees("0/20")
        floor.tokens.remove("maria")
        await tab.sees("Sign in")
        await tab.picture("signed-out")


@asynchronous
async def test_dialogs_a_plan_that_fails_and_a_network_that_hangs(floor):
    parcel = Beacon(floor, "parcel")
    async with running(floor) as rig, browsing(rig, PHONE, fragment="#alerts") as (tab,):
        page = tab.page
        await rig.send(parcel)
        await tab.go("Live")
        await page.locator(".devices .item").click()
        await page.get_by_role("button", name="Rename").evaluate(
            "button => { button.click(); button.click() }"
        )
        await page.get_by_role("button", name="Cancel").dispatch_event("click", {"detail": 2})
        await expect(page.locator("dialog")).to_have_count(1)
        await page.go_back()
        await expect(page.locator("dialog")).to_have_count(0)

        await tab.go("Live")
        await page.route("**/image?*", lambda route: route.abort())
        await page.reload()
        await tab.sees("The plan could not be loaded", "#notice")
        await page.unroute("**/image?*")
        await expect(page.locator(".leaflet-image-layer")).to_have_js_property("naturalWidth", 50 * WIDTH_M)
        await expect(page.locator("#notice")).to_be_hidden()

        released = asyncio.Event()

        async def hang(route):
            await released.wait()
            await route.continue_()

        await page.route("**/api/**", hang)
        await tab.sees("The server is not answering", "#trouble")
        age = page.locator(".devices .item > small")
        await expect(age).not_to_have_text(await age.inner_text())
        released.set()
        await expect(page.locator("#trouble")).to_be_hidden()


@asynchronous
async def test_outdoors_the_map_finds_the_devices_and_explains_missing_streets(site):
    tracker = Beacon(site, "tracker")
    async with running(site) as rig, browsing(rig, DESKTOP, fragment="#setup") as (tab,):
        await tab.press("Use a street map")  # whose tiles never arrive
        await tab.go("Live")
        await tab.sees("cannot be loaded without the internet", "#notice")
        await rig.send(tracker, kind=payloads.SURVEY_GPS, gps=payloads.GpsFix(51_200_000, 4_400_000, 10, 8))
        await tab.sees("by GPS")
        await tab.sees("The middle of the map is 51.20000, 4.40000", "#notice")
        await tab.picture("outdoors")


@asynchronous
async def test_a_position_from_the_gateways_is_on_their_floor_or_on_none(site):
    ground, upper = (site.plans.add(name, plan_png(), width_m=WIDTH_M) for name in ("Ground", "Upper"))
    for name, x in (("tower", 5), ("library", 15)):
        site.gateways.place(name, x=x, y=5, plan=upper.number)
    everywhere = '{"type": "Polygon", "coordinates": [[[0, 0], [30, 0], [30, 20], [0, 20], [0, 0]]]}'
    for plan in (ground, upper):
        site.zones.add_polygon(plan.name, everywhere, geographic=False, plan=plan.number)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig, browsing(rig, DESKTOP, fragment="#live") as (tab,):
        shown_floor, row = tab.page.locator("#floor option:checked"), tab.page.locator(".devices .item")
        for _ in range(4):
            rig.clock.advance(60)
            await rig.gateways.exchange(parcel.frame(), 868_100_000, 7, [("tower", -70, 9)])
        assert await rig.events("kind", "zone") == [("zone_entered", "Upper")]
        assert [stay["plan"] for stay in await rig.get("devices/parcel/stays")] == [upper.number]
        await tab.sees("from the gateways alone")
        await row.click()
        await expect(shown_floor).to_have_text("Upper")
        await tab.picture("day-one")
        site.gateways.place("tower", x=5, y=5, plan=ground.number)
        await tab.page.locator("#floor").select_option(label="No plan")
        await tab.sees("parcel", "#map")
