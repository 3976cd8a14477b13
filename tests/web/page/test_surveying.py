"""Slips and races while setting up, surveying and editing visits, in a real browser."""

from dataclasses import replace

import pytest
from playwright.async_api import expect

from chirpfix.model.card import Card
from chirpfix.model.model_file import write_model
from chirpfix.survey.background_training import edit_counts
from chirpfix.survey.models import summary
from chirpfix.training.scoring.score_text import describe
from chirpfix_core import payloads
from tests.service.rig import FLOOR, Beacon, asynchronous, running, until
from tests.web.page.browser import DESKTOP, MARGIN_M, PHONE, WIDTH_M, browsing, plan_png

HERE, THERE = "A/A501/1", "B/B503/4"
LONG = "Main building, east wing/Second floor/Corridor by the lifts/2"


async def open_item(tab, text):
    await tab.page.locator(".item", has_text=text).first.click()
    await expect(tab.page.locator("dialog")).to_have_count(1)


@asynchronous
async def test_a_visit_that_fails_keeps_its_place(site):
    beacon = Beacon(site, "tag")
    site.places.add(LONG)
    async with running(site) as rig, browsing(rig, PHONE, fragment="#survey") as (phone,):
        place, target = phone.page.get_by_label("Place"), phone.page.get_by_label("Uplinks in a visit")
        await phone.page.get_by_text("Length, and").click()
        await target.fill("12")
        await place.select_option(LONG)
        await phone.sees(LONG, ".chosen-place")
        await phone.picture("long-place")
        await phone.press("Start visit")
        await phone.sees("0/12")
        rig.clock.advance(200)
        await phone.sees("No burst was heard")
        await expect(place).to_have_value(LONG)

        await phone.press("Start visit")
        await phone.sees("0/12")
        await rig.send(beacon)
        site.places.rename(site.place_numbers()[LONG], "Lifts")
        await phone.sees("tag at Lifts")
        await phone.press("Stop now")
        await phone.sees("Stopped. Lifts: 1 message")
        await expect(place).to_have_value("Lifts")

        await phone.press("Start visit")
        await phone.sees("0/12")
        await phone.page.reload()
        await expect(target).to_have_value("12")
    async with running(site) as rig, browsing(rig, PHONE, fragment="#survey") as (phone,):
        await phone.sees("The server was restarted during this visit")
        await expect(phone.page.get_by_label("Place")).to_have_value("Lifts")


@asynchronous
async def test_a_visits_dialog_overwrites_nothing_newer(site):
    beacon = Beacon(site, "tag")

    async def send(count):
        for _ in range(count):
            await rig.send(beacon, kind=payloads.SURVEY_PLACE, place=site.place_numbers()[HERE])
        await rig.service.settle()

    async with running(site) as rig, browsing(rig, PHONE, DESKTOP, fragment="#visits") as tabs:
        phone, desk = tabs
        await send(4)
        await phone.sees("4 messages")
        await phone.page.locator(".item").dblclick()
        await expect(phone.page.locator("dialog")).to_have_count(1)
        await send(3)
        await phone.page.locator("dialog").get_by_label("Place").select_option(THERE)
        await phone.answer("Save")
        await desk.sees(f"was {HERE}")
        assert site.messages().table["place"].to_list() == [THERE] * 7

        await open_item(phone, THERE)
        await open_item(desk, THERE)
        await desk.answer("Undo visit")
        await phone.press("Save")
        await phone.sees("has changed meanwhile", "dialog")
        assert not site.has_labels()


@asynchronous
async def test_plans_places_and_gateways_are_edited_by_number(site):
    corner = {"width_m": WIDTH_M, "x": -MARGIN_M, "y": -MARGIN_M}
    plan = site.plans.add("Upstairs", plan_png(10), **corner)
    office = site.places.add("Office", x=2, y=2, plan=plan.number)
    async with running(site) as rig, browsing(rig, DESKTOP, fragment="#setup") as (desk,):
        await open_item(desk, "Office")
        await desk.answer("Move")
        site.places.rename(office.number, "Lab")
        await desk.tap(12, 8)
        await desk.sees("Tap where a place is")
        await expect(desk.page.locator(".item", has_text="Lab")).not_to_contain_text("2.00, 2.00")
        assert site.places.get(office.number).x == pytest.approx(12, abs=0.3)
        assert "Office" not in site.place_numbers()

        await desk.press("Gateways")
        await desk.tap(0, 8.5)
        await desk.page.locator("dialog").get_by_label("Name").fill("towre")
        await desk.press("Add")
        await desk.sees("Is it tower?", "dialog")
        await desk.answer("Add", Name="tower", **{"x, y": "3,5; 4,25"})
        await desk.sees("3.50, 4.25")
        assert len(site.gateways.all()) == len(FLOOR.gateways)

        await desk.press("Rename plan")
        await desk.answer("Rename", Name="First floor")
        await desk.press("Replace picture")
        await desk.upload(plan_png(12))
        await expect(desk.page.locator(".leaflet-image-layer")).to_have_js_property(
            "naturalWidth", 12 * WIDTH_M
        )
        assert [(each.name, each.width_m) for each in site.plans.all()] == [("First floor", WIDTH_M)]

        await open_item(desk, "Lab")
        await desk.press("Remove")
        await desk.sees("Remove Lab?", "dialog")
        await desk.answer("Cancel")
        await desk.press("Remove this plan")
        await desk.answer("Remove")
        await expect(desk.page.get_by_label("Floor")).to_contain_text("First floor (no plan)")
        await desk.press("Places")
        await desk.page.locator("#map").click(position={"x": 60, "y": 200})
        await desk.page.locator("dialog").get_by_label("Name").fill("lab")
        await desk.press("Add")
        await desk.sees("There is a place Lab already", "dialog")
        await desk.answer("Cancel")

        await desk.press("Use a street map")
        await open_item(desk, "library")
        await desk.answer("Save", Latitude="33.8568° S, 151.2153° E")
        await desk.sees("-33.856800, 151.215300")
        assert site.gateways.get("library").latitude == -33.8568


@asynchronous
async def test_the_train_view_reports_a_restart_and_goes_back_once(site, model):
    write_model(site.model_path, model.table, replace(model.card, messages=77))
    model.save(site.previous_model_path)
    site.state.save("training", {"running": True})
    async with running(site) as rig, browsing(rig, PHONE, fragment="#train") as (phone,):
        await phone.sees("The server was restarted during the last training")
        await phone.page.get_by_role("button", name="Go back to the previous model").dblclick(delay=80)
        await phone.sees(f"Messages\t{model.card.messages:,}\t77")
        await phone.page.get_by_text("All scores").click()
        await expect(phone.page.locator(".score-lines")).to_have_text(
            describe(model.card.held_out, model.card.scores)
        )
        await phone.picture("train-scores")
        assert summary(site, site.previous_model_path).messages == 77

        def with_error(metres, **changes):
            scores = model.card.scores | {
                "mean_m": metres,
                "levels": [],
                "baselines": {"constant": {"mean_m": 5, "median_m": 5}},
            }
            return replace(model.card, scores=scores, **changes)

        write_model(site.previous_model_path, model.table, with_error(9))
        write_model(site.model_path, model.table, with_error(6))
        await phone.sees("no better than always giving the same answer")
        await expect(phone.page.locator("td.better")).to_have_text(["6.0 m"])
        await phone.picture("train-compared")
        write_model(site.model_path, b"", Card({"tower": 1}, {}))
        await phone.sees("only the coordinates of the gateways")
        write_model(site.model_path, model.table, with_error(1, places={HERE: 1}))
        await phone.sees("Mean error\t1.0 m")
        await expect(phone.page.locator("td.better")).to_have_count(0)


@asynchronous
async def test_the_picked_place_stays_and_slips_in_set_up_change_nothing(site):
    corner = {"width_m": WIDTH_M, "x": -MARGIN_M, "y": -MARGIN_M}
    plan, _ = (site.plans.add(name, plan_png(10), **corner) for name in ("Upstairs", "Cellar"))
    office = site.places.add("Office", x=12, y=8, plan=plan.number)
    good, _ = Beacon(site, "good"), Beacon(site, "failed")
    site.state.save("training", {"error": "No message has a label yet.", "edits": edit_counts(site)})
    async with running(site) as rig, browsing(rig, PHONE, fragment="#train") as (phone,):
        page, place = phone.page, phone.page.get_by_label("Place")
        await phone.sees("No message has a label yet.", ".card .error")
        await rig.http.post("/api/survey/start", json={"device": "failed", "place": HERE})
        rig.clock.advance(200)
        await phone.go("Survey")
        await place.select_option(THERE)
        await page.get_by_label("Beacon").select_option("failed")
        await phone.sees("No burst was heard")
        await expect(place).to_have_value(THERE)
        await phone.go("Visits")
        await phone.go("Survey")
        await expect(place).to_have_value(THERE)
        await page.reload()
        await expect(place).to_have_value(THERE)

        await page.get_by_label("Beacon").select_option("good")
        starts = []
        page.on("request", lambda request: "/survey/st" in request.url and starts.append(request.url))
        await page.get_by_role("button", name="Start visit").dblclick()
        await phone.sees(f"good at {THERE}")
        await page.get_by_role("button", name="Stop now").dispatch_event("click", {"detail": 2})
        await phone.go("Train")
        for _ in range(20):
            await rig.send(good, THERE, seconds=6)
        await phone.sees("A training failed before the site's last change")
        await expect(page.locator(".card .error")).to_have_count(0)
        await phone.go("Survey")
        await phone.sees(f"Done. {THERE}: 20 messages")
        await expect(place).to_have_value(HERE)
        assert len(starts) == 1

        await phone.go("Set up")
        await open_item(phone, "Office")
        await phone.answer("Move", Name="Lab")
        await phone.sees("Tap where Lab is")
        await phone.picture("moving")
        await phone.tap(12.4, 8)
        await until(lambda: site.places.get(office.number).x != 12)
        await phone.sees("Tap where a place is")
        await expect(page.locator("dialog")).to_have_count(0)
        assert site.places.find("Lab").x == pytest.approx(12.4, abs=0.15)
        await open_item(phone, "Lab")
        await phone.answer("Move")
        await open_item(phone, THERE)
        await phone.picture("place-dialog")
        await phone.press("Join…")
        await page.get_by_label("Make it a part of").select_option("Lab")
        await phone.picture("join")
        await phone.answer("Join the places")
        await phone.sees("Tap where a place is")
        assert site.messages().table["place"].to_list() == ["Lab"] * 20

        await phone.press("Scale")
        await phone.tap(1, 1)
        await phone.sees("Tap the second point")
        await page.get_by_label("Floor").select_option("Cellar")
        await phone.sees("Tap where a place is")
        await phone.press("Scale")
        await phone.sees("Tap the first point")
