"""The map and the panels show what the user is looking at, and stay fresh. On a phone, in a real browser."""

import re

import polars as pl
from playwright.async_api import expect

from chirpfix.core.messages import Messages
from chirpfix.site.messages.imports import import_messages
from tests.service.rig import FLOOR, Beacon, asynchronous, install_model, running
from tests.web.page.browser import PHONE, WIDTH_M, browsing, plan_png

HERE, THERE = "A/A501/1", "B/B503/4"
# Whether a circle of that many metres around a spot is all within the map.
IN_VIEW = """async ([spot, margin]) => {
    const { ground } = await import("./static/map/ground.js");
    const [north, east] = ground.point(spot) ?? [NaN, NaN];
    const corners = [[north - margin, east - margin], [north + margin, east + margin]];
    return !Number.isNaN(north) && ground.map.getBounds().contains(corners);
}"""
LOOK_AWAY = """async () => {
    const { ground } = await import("./static/map/ground.js");
    ground.map.setView([-50, -50], 6, { animate: false });
}"""

FAR_OUT = """async () => {
    const { ground } = await import("./static/map/ground.js");
    return ground.others.map((each) => each.x).filter((x) => x < -100);
}"""
BEFORE_THE_STAY_X, DURING_THE_STAY_X = -200, -300


async def add_rough_positions(route):
    path = await (await route.fetch()).json()
    rough = path[-1] | {"source": "gateways", "place": None, "y": 0}
    early = rough | {"time": "2000-01-01T00:00:00Z", "x": BEFORE_THE_STAY_X}
    await route.fulfill(json=[early, *path, rough | {"x": DURING_THE_STAY_X}])


async def shows(tab, floor, spot=None, margin_m=0):
    await expect(tab.page.locator("#floor option:checked")).to_have_text(floor)
    if spot:
        assert await tab.page.evaluate(IN_VIEW, [spot, margin_m])


@asynchronous
async def test_the_map_follows_searches_suggestions_and_typed_places(site, monkeypatch):
    lower, upper = (site.plans.add(name, plan_png(10), width_m=WIDTH_M) for name in ("Lower", "Upper"))
    for path, (x, y) in FLOOR.points.items():
        site.places.add(path, x=x, y=y, plan=(upper if path.startswith("A") else lower).number)
    install_model(site)
    pump, bed, bedside = (Beacon(site, name) for name in ("Pompe à Søren", "Bed", "Bedside table"))
    async with running(site) as rig, browsing(rig, PHONE, fragment="#live") as (tab,):
        page = tab.page
        for beacon, place in [(pump, HERE), (bed, THERE)]:
            await rig.rest(beacon, place, seconds=10, battery_percent=64)
        await tab.sees("2 DEVICES")
        await shows(tab, "Lower")
        await page.get_by_label("Find a device").fill("POMPE a soren")
        await shows(tab, "Upper")
        await page.evaluate(LOOK_AWAY)
        await page.locator(".devices .item").click()
        await expect(page.locator(".device-card")).to_contain_text(re.compile("A501.*battery 64%.*1 min ago"))
        found = await rig.get(f"devices/{pump.name}")
        await shows(tab, "Upper", found | {"plan": upper.number}, found["radius_m"])
        await tab.picture("card")

        await page.get_by_label("Floor").select_option("Lower")
        await tab.go("Survey")
        await tab.sees(HERE, ".chosen-place")
        await shows(tab, "Upper")

        await tab.go("Set up")
        await page.locator(".item", has_text=HERE).click()
        await tab.answer("Save", **{"x, y": "300, -200"})
        await shows(tab, "Upper", {"x": 300, "y": -200, "plan": upper.number})

        await tab.go("History")
        await expect(page.locator(".item")).to_have_text(["Bed", "Bedside table", "Pompe à Søren"])
        await page.get_by_label("Device").fill("be")
        await expect(page.locator(".item")).to_have_text(["Bed", "Bedside table"])
        await page.route(re.compile(r"/history\?"), add_rough_positions)
        await page.get_by_label("Device").fill("BED")
        await tab.sees("1. B/B503")
        assert await page.evaluate(FAR_OUT) == [BEFORE_THE_STAY_X]
        await shows(tab, "Lower")
        await page.get_by_label("Device").fill("soren")
        await tab.sees("1. A/A501")
        await tab.press("Who was there")
        await page.get_by_label("Place").select_option("B")
        await tab.sees("1 DEVICE")
        await rig.rest(bedside, THERE)
        await tab.sees("Bedside table · B/B503")

        # A doubtful move is raised late and dated back, so that the events come out of order.
        monkeypatch.setattr("chirpfix.service.history.sightings._CLEAR_NATS", 100)
        await rig.send(pump, THERE)
        await rig.send(bed, THERE, battery_percent=5)
        await rig.rest(pump, THERE)
        await rig.send(bedside, THERE, battery_percent=5)
        raised = await rig.get("events")
        await page.route("**/api/events?*", lambda route: route.fulfill(json=raised))  # moves too
        in_time = sorted(raised, key=lambda event: event["time"])
        assert raised != in_time
        await tab.go("Alerts")
        await expect(page.locator(".item b")).to_have_text([event["text"] for event in reversed(in_time)])


@asynchronous
async def test_imported_floors_lie_apart_and_no_notice_covers_the_map(site):
    stops = [(path, *at) for path, at in FLOOR.points.items()]
    storeys = [
        FLOOR.record(stops, 1, day, name).with_columns(place=f"{name}/" + pl.col("place"))
        for day, name in enumerate(("Ground", "First"))
    ]
    import_messages(site, Messages.concat(storeys))
    for floor in ("Ground", "First"):
        site.places.add(f"{floor}/Lift{floor[0]}", x=3, y=4)
    async with running(site) as rig, browsing(rig, PHONE, fragment="#setup") as (tab,):
        page, labels = tab.page, tab.page.locator(".leaflet-tooltip")
        await expect(page.locator("#floor option")).to_have_text(["First (no plan)", "Ground (no plan)"])
        await expect(labels).to_have_text(["LiftF"])
        await page.get_by_label("Floor").select_option("Ground (no plan)")
        await expect(labels).to_have_text(["LiftG"])
        await tab.press("Add a floor plan")
        await tab.upload(plan_png(10))
        await expect(page.locator("#floor option")).to_have_text(["Ground", "First (no plan)"])
        await expect(labels).to_have_text(["LiftG"])

        await tab.press("Use a street map")  # whose tiles never arrive
        await tab.sees("cannot be loaded", "#notice")
        await tab.open("#token=mistyped")
        await tab.sees("not this site's", "#toast")
        await tab.go("Set up")
        await tab.sees("Tap where", "#prompt")
        shown = await page.locator("#map").bounding_box()
        for notice in ("#notice", "#prompt", "#toast"):
            assert (await page.locator(notice).bounding_box())["y"] >= shown["y"] + shown["height"]
        await tab.picture("notices")
