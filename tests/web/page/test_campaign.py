"""From an empty site to a beacon that moves on the plan, with one person on a phone and one at a desk."""

import asyncio
import csv
import io
import re

import pytest
from playwright.async_api import expect

from chirpfix.model.model_file import model_id
from chirpfix.site import Site
from chirpfix.site.messages.export import export_csv
from chirpfix.survey.models import summary
from tests.service.rig import FLOOR, Beacon, asynchronous, running
from tests.web.page.browser import DESKTOP, MARGIN_M, PHONE, browsing, plan_png

HOSTILE = "<script>alert(1)<\\script><img src=x>"
POINTS = {"Küche": "A/A501/1", "=1+1": "A/A503/2", HOSTILE: "B/B502/3"}


async def set_up(phone, desk, site):
    await phone.picture("welcome")
    await phone.press("Add a floor plan")
    await phone.upload(plan_png())
    await phone.sees("Tap the first point")
    await phone.tap(0, 0)
    await phone.tap(24, 0)
    await phone.picture("scale")
    await phone.answer("Set scale", Distance="24")
    for tab, (name, point) in zip((phone, desk, phone), POINTS.items(), strict=True):
        await tab.sees("Tap where a place is")
        await tab.tap(*FLOOR.points[point])
        await tab.answer("Add", Name=name)
    await desk.press("Gateways")
    await desk.tap(0, 8.5)
    await desk.answer("Add", Name="west-stairs")
    for tab in (phone, desk):
        await tab.sees(HOSTILE, "#map")
        await tab.sees("west-stairs", "#map")
        await tab.picture("setup")
    for place in site.places.all():
        assert (place.x - MARGIN_M, place.y - MARGIN_M) == pytest.approx(
            FLOOR.points[POINTS[place.path]], abs=0.3
        )
    assert site.gateways.get("west-stairs").y == pytest.approx(8.5 + MARGIN_M, abs=0.3)


async def visit_at_once(rig, *visits):
    """Each is (tab, beacon, the place picked, the place where it stands). The bursts outlast the visits."""

    async def start(tab, beacon, picked, _):
        await tab.page.get_by_label("Beacon").select_option(beacon.name)
        await tab.page.get_by_label("Place").select_option(picked)
        await tab.press("Start visit")
        await tab.sees("Now start the beacon's burst")

    async def burst(count):
        for _ in range(count):
            for _, beacon, _, true in visits:
                await rig.send(beacon, POINTS[true], seconds=3)

    await asyncio.gather(*(start(*visit) for visit in visits))
    await visits[0][0].picture("survey-start")
    await burst(8)
    for tab, *_ in visits:
        await tab.sees(re.compile(r"8/20\s+messages\s+[56]\s+gateways\s+1:\d\d\s+left"))
        await tab.picture("survey")
    await burst(14)
    for tab, _, picked, _ in visits:
        await tab.sees(f"Done. {picked}: 20 messages")


async def edit_visit(phone, site):
    await phone.go("Visits")
    # The last visits' messages may not all be stored yet.
    await expect(phone.page.locator(".item").filter(has_text="20 messages")).to_have_count(6)
    await phone.page.locator(".item").filter(has_text="Küche").filter(has_text="bert").first.click()
    await phone.page.get_by_label("Place", exact=False).last.select_option("=1+1")
    await phone.page.get_by_label("Last message").fill("17")
    await phone.picture("trim")
    await phone.answer("Save")
    await phone.sees("18 messages")
    await phone.picture("visits")
    counts = dict(site.messages(labelled_only=True).table["place"].value_counts().rows())
    assert counts == {"Küche": 40, "=1+1": 38, HOSTILE: 40}


async def watch(tabs, rig, parcel):
    for name in ("Küche", "=1+1"):
        for _ in range(6):
            await rig.send(parcel, POINTS[name])
        for tab in tabs:
            await tab.sees(f"parcel · {name}", ".devices")
            x, _ = await tab.pixel_of(*FLOOR.points[POINTS[name]])
            label = tab.page.locator(".leaflet-tooltip.device", has_text="parcel")
            await expect(label).to_be_visible()
            (box,) = await label.evaluate_all("labels => labels.map(label => label.getBoundingClientRect())")
            # The label stands to the left or the right of its dot.
            nearest_edge = min(box["left"], box["right"], key=lambda edge: abs(edge - x))
            assert nearest_edge == pytest.approx(x, abs=tab.page.viewport_size["width"] / 10)


@pytest.mark.timeout(900)
@asynchronous
async def test_an_afternoon(tmp_path, model):
    with Site.create(tmp_path / "depot", "EU868") as site:
        for name in model.card.gateways:
            site.gateways.add(name)
        anna, bert, parcel = (Beacon(site, name) for name in ("anna", "bert", "parcel"))
        site.devices.flashed("anna", chip_id="1", board="t-beam", model=model_id(model.table))
        async with running(site) as rig, browsing(rig, PHONE, DESKTOP) as (phone, desk):
            await set_up(phone, desk, site)
            for tab in (phone, desk):
                await tab.go("Survey")
            await visit_at_once(rig, (phone, anna, "Küche", "Küche"), (desk, bert, HOSTILE, HOSTILE))
            await expect(phone.page.get_by_label("Place")).to_have_value("=1+1")
            await desk.sees("Only one visit")
            await visit_at_once(rig, (phone, anna, "=1+1", "=1+1"), (desk, bert, "Küche", "Küche"))
            await visit_at_once(rig, (phone, anna, HOSTILE, HOSTILE), (desk, bert, "Küche", "=1+1"))
            await edit_visit(phone, site)
            await desk.sees("3 OF 3 PLACES DONE")
            await desk.picture("surveyed")

            await phone.go("Train")
            await phone.press("Train")
            await phone.sees("Training…")
            await rig.send(parcel)  # the server goes on meanwhile
            assert (await rig.get("devices/parcel"))["source"] == "gateways"
            await expect(phone.page.get_by_text("Training…")).to_have_count(0, timeout=600_000)
            await phone.sees("Right place")
            await phone.sees(re.compile(r"anna\s.*needs flashing", re.DOTALL))
            await phone.picture("train")
            trained = summary(site, site.model_path)
            assert (trained.messages, trained.older_than_labels) == (118, False)
            assert trained.scores["levels"][-1]["accuracy"] > 0.9

            await rig.service.settle()
            for tab in (phone, desk):
                await tab.go("Live")
            await watch((phone, desk), rig, parcel)
            for tab in (phone, desk):
                await tab.picture("live")

            await desk.go("Visits")
            await desk.page.locator(".item").first.click()
            await desk.answer("Undo visit")
            await phone.sees("The model is older than its labels")
            assert not phone.outside + desk.outside

        export_csv(site, exported := io.BytesIO(), labelled_only=True)
        places = {
            row["place"] for row in csv.DictReader(io.StringIO(exported.getvalue().decode("utf-8-sig")))
        }
        assert places == {"Küche", "'=1+1", HOSTILE}
