from dataclasses import replace

import pytest
from PIL import Image
from playwright.async_api import expect

from chirpfix.model.model import Model
from chirpfix.web.server import serving_http
from tests.service.rig import ANY_PORT, FLOOR, Beacon, asynchronous, install_model, running
from tests.web.page.browser import DESKTOP, MARGIN_M, PHONE, WIDTH_M, browsing, plan_png


@asynchronous
async def test_the_token_bad_pictures_and_the_street_map(site, monkeypatch):
    monkeypatch.setattr("chirpfix.web.layout.MAX_IMAGE_BYTES", 2**20)
    async with running(site) as rig, browsing(rig, PHONE, fragment="#setup", signed_in=False) as (phone,):
        await phone.page.get_by_label("Token").fill("wrong")
        await phone.press("Open")
        await phone.sees("That is not this site's token")
        await phone.open(f"#token={site.token}")
        await phone.go("Set up")
        assert site.token not in phone.page.url

        await phone.press("Add a floor plan")
        await phone.upload(b"<svg onload='alert(1)'/>")
        await phone.sees("This is not a PNG", "dialog")
        await phone.upload(bytes(2**20 + 1))
        await phone.sees("The picture is too large", "dialog")
        await phone.press("Cancel")
        assert not phone.outside and not site.plans.all()

        await phone.press("Use a street map")  # whose tiles never arrive
        await phone.press("Go to…")
        await phone.answer("Go", Latitude="51.2194, 4.4025")
        await phone.page.locator("#map").click()
        await phone.answer("Add", Name="Quay")
        await phone.picture("streets")
        quay = site.places.find("Quay")
        assert (quay.latitude, quay.longitude) == pytest.approx((51.2194, 4.4025), abs=1e-4)
        assert phone.outside and all(
            url.startswith("https://tile.openstreetmap.org/") for url in phone.outside
        )


@asynchronous
async def test_floors_screens_outages_and_going_back(site, model, tmp_path):
    corner = {"width_m": WIDTH_M, "x": -MARGIN_M, "y": -MARGIN_M}
    site.plans.add("Cellar", plan_png(), **corner)
    plan = site.plans.add("Fifth floor", plan_png(), **corner)
    for path, (x, y) in FLOOR.points.items():
        site.places.add(path, x=x, y=y, plan=plan.number)
    install_model(site)
    beacons = {point: Beacon(site, name) for name, point in [("trolley", "A/A503/2"), ("ladder", "B/B501/3")]}
    parcel = Beacon(site, "parcel")
    Image.new("1", (128, 64)).save(screen := tmp_path / "screen.png")
    async with (
        running(site) as rig,
        serving_http(rig.service, ANY_PORT, {"parcel": screen.read_bytes}) as (host, port),
        browsing(rig, DESKTOP, url=f"http://{host}:{port}") as (desk,),
    ):
        for point in ("A/A501/1", "A/A502/3", "B/B502/2", "B/B503/4"):
            for _ in range(5):
                await rig.send(parcel, point)
        for point, beacon in [*beacons.items()] * 4:
            await rig.send(beacon, point)
        await desk.sees("parcel · B503")
        await expect(desk.page.locator(".screen img")).to_have_js_property("naturalWidth", 128)
        await expect(desk.page.locator(".leaflet-tooltip.device")).to_have_count(0)
        await desk.page.locator(".item", has_text="parcel").click()
        await expect(desk.page.get_by_label("Floor")).to_have_value(str(plan.number))
        await expect(desk.page.locator(".leaflet-tooltip.device")).to_have_count(3)
        await expect(desk.page.locator(".item", has_text="parcel")).to_contain_text("1 min ago")
        await desk.picture("floors")

        rig.clock.advance(1000)
        await expect(desk.page.locator(".item", has_text="parcel")).to_contain_text("stale")
        await expect(desk.page.locator(".item", has_text="tower")).to_contain_text("down")

        earlier = Model(model.table, replace(model.card, messages=77))
        earlier.save(site.previous_model_path)
        await desk.go("Train")
        await desk.sees(f"Messages\t{model.card.messages:,}\t77")
        await desk.picture("compare")
        await desk.press("Go back to the previous model")
        await desk.sees(f"Messages\t77\t{model.card.messages:,}")
        assert rig.service.model.card.messages == 77


@asynchronous
async def test_the_page_says_which_room_a_name_means(site):
    async with running(site) as rig, browsing(rig, PHONE, fragment="#setup") as (phone,):
        await phone.press("Use a street map")
        await phone.page.locator("main").get_by_role("button", name="A/A501/1").click()
        await phone.sees("A point in the room A/A501", "dialog")
        await phone.page.get_by_label("Name").fill("Floor 1 / Ward 2/Room 3")
        await phone.sees("The room Floor 1/Ward 2/Room 3", "dialog")
        await phone.picture("naming")
        await phone.answer("Save")
        script = "async (paths) => paths.map((await import('./static/rooms.js')).shortPath)"
        paths = ["Floor 1/Ward 2/Room 3", "A/A501/2"]
        assert await phone.page.evaluate(script, paths) == ["Room 3", "A501/2"]
