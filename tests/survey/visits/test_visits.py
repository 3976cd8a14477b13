"""Visits made and edited through the page's routes."""

import polars as pl
import pytest

from chirpfix.core.times import from_micros
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey.visits.from_file import label_visits
from chirpfix_core import payloads
from tests.service.rig import FLOOR, START, Beacon, asynchronous, chirpstack_event, install_model, running

HERE, THERE = "A/A501/1", "B/B503/4"


async def start(rig, device, place=HERE, **more):
    return await rig.http.post("/api/survey/start", json={"device": device, "place": place, **more})


async def burst(rig, beacon, count, at=HERE, **fields):
    for _ in range(count):
        await rig.send(beacon, at, seconds=6, **fields)


async def own_burst(rig, beacon, count, place=HERE):
    number = rig.service.site.place_numbers()[place]
    await burst(rig, beacon, count, place, kind=payloads.SURVEY_PLACE, place=number)


async def edit(rig, visit, **changes):
    kept = {name: value for name, value in visit.items() if name not in ("messages", "last", "version")}
    return await rig.http.put("/api/visits", json=kept | changes)


def labelled(site, device=None):
    table = site.messages(labelled_only=True).table
    assert table.equals(site.messages().table.drop_nulls("place"))
    return (table.filter(device=device) if device else table).select("f_cnt", "place").rows()


@asynchronous
async def test_the_page_the_beacon_and_a_file_give_the_same_labels(site, tmp_path):
    site.places.add(HERE, x=2, y=3)
    paged, own, filed = (Beacon(site, name) for name in ("paged", "own", "filed"))
    async with running(site) as rig:
        for beacon in (paged, own, filed):
            await rig.send(beacon)
        await start(rig, "paged", target=5)
        await burst(rig, paged, 5)
        await own_burst(rig, own, 5)
        began = rig.clock.now() + 6
        await burst(rig, filed, 5)
        ends = (from_micros(round(time * 1e6)).isoformat() for time in (began - 1, rig.clock.now()))
        for beacon in (paged, own, filed):
            await rig.send(beacon)
        await rig.service.settle()
        (tmp_path / "v.csv").write_text(f"device,place,start,end\nfiled,{HERE},{','.join(ends)}\n")
        label_visits(site, tmp_path / "v.csv")
        assert [visit["messages"] for visit in (await rig.get("visits"))["visits"]] == [5, 5, 5]
    for device in ("paged", "own", "filed"):
        assert labelled(site, device) == [(f_cnt, HERE) for f_cnt in range(1, 6)]
    assert site.messages(labelled_only=True).table["x"].to_list() == [2] * 15


@pytest.mark.parametrize(
    ("heard", "lost", "outcome", "kept"),
    [(20, 0, "complete", 20), (9, 0, "silent", 9), (1, 0, "no_burst", 0), (17, 3, "complete", 17)],
)
@asynchronous
async def test_a_forgotten_visit_labels_nothing_after_its_burst(site, heard, lost, outcome, kept):
    beacon = Beacon(site, "tag")
    async with running(site) as rig:
        await start(rig, "tag")
        assert "still visiting" in (await start(rig, "tag", THERE)).text
        await burst(rig, beacon, 1)
        beacon.f_cnt += lost
        await burst(rig, beacon, heard - 1)
        await rig.send(beacon, THERE, seconds=6 if outcome == "complete" else 216)
        await burst(rig, beacon, 3, THERE)
        assert [visit["outcome"] for visit in (await rig.get("pulse"))["visits"]] == [outcome]
    assert len(labelled(site)) == kept


@asynchronous
async def test_a_network_servers_clock_does_not_shift_a_visit_and_replays_are_left_out(hooked):
    for name, eui in (("tag", "00000000000000aa"), ("other", "00000000000000bb")):
        hooked.devices.add(name, dev_eui=eui)
    heard = [("tower", -90, 5)]
    async with running(hooked) as rig:
        await rig.post(chirpstack_event(heard, START - 600, 1, "other", "00000000000000bb"))
        await start(rig, "tag", target=3)
        await rig.post(chirpstack_event(heard, START - 4000, 1))
        for f_cnt in range(2, 7):
            rig.clock.advance(6)
            await rig.post(chirpstack_event(heard, rig.clock.now() - 600, f_cnt))
    assert labelled(hooked) == [(2, HERE), (3, HERE), (4, HERE)]


@asynchronous
async def test_a_beacons_own_visit_is_edited_like_any_other(new_site, database_url):
    site = new_site(database_url)
    beacon = Beacon(site, "tag")
    async with running(site) as rig:
        await own_burst(rig, beacon, 4)
        (visit,) = (await rig.get("visits"))["visits"]
        signals = await rig.get("visits/signals", device="tag", first=visit["first"], last=visit["last"])
        await edit(rig, visit, place=THERE, start=signals[1][0], end=signals[2][0])
        assert labelled(site) == [(1, THERE), (2, THERE)]
        assert (await edit(rig, visit)).status_code == 404  # as another phone last saw it

        (visit,) = (await rig.get("visits"))["visits"]
        refused = await rig.http.delete(f"/api/places/{site.place_numbers()[THERE]}")
        assert "has messages" in refused.text
        await edit(rig, visit, undone=True)
        assert labelled(site) == []
        assert (await edit(rig, visit, end=visit["last"] + 1)).status_code == 400
        await edit(rig, visit, place=HERE, start=visit["first"], end=visit["last"])
        assert labelled(site) == [(f_cnt, HERE) for f_cnt in range(4)]


@asynchronous
async def test_progress_says_where_to_go_next(site):
    first, second = Beacon(site, "first"), Beacon(site, "second")
    far = ["west-stairs", "east-stairs", "library", "workshop"]
    plan = {"A/A501/1": (15, 15), "A/A501/2": (15,), "A/A501/3": (3, 3)}
    async with running(site) as rig:
        for place, counts in plan.items():
            for beacon, count in zip((first, second), counts, strict=False):
                await own_burst(rig, beacon, count, place)
        for beacon in (first, second):
            await start(rig, beacon.name, THERE)
            await burst(rig, beacon, 20, THERE, without=far)
        needs = [(place["place"], place["needs"]) for place in await rig.get("survey/progress")]
    assert [need for _, need in needs[:20]] == [["unvisited"]] * 20
    assert needs[20:] == [
        ("A/A501/2", ["one_visit"]),
        ("A/A501/3", ["few_messages"]),
        (THERE, ["few_gateways"]),
        ("A/A501/1", []),
    ]


@asynchronous
async def test_a_visit_follows_its_place_through_a_rename(site):
    beacon, number = Beacon(site, "tag"), site.place_numbers()[HERE]
    async with running(site) as rig:
        await start(rig, "tag", target=6)
        await burst(rig, beacon, 3)
        await rig.service.settle()
        await rig.http.put(f"/api/places/{number}", json={"path": "Lab"})
        assert "being surveyed" in (await rig.http.delete(f"/api/places/{number}")).text
        await burst(rig, beacon, 3)
    assert labelled(site) == [(f_cnt, "Lab") for f_cnt in range(6)]
    assert HERE not in site.place_numbers()


@asynchronous
async def test_a_clock_that_is_set_back_does_not_mix_two_visits(new_site, database_url):
    site = new_site(database_url)
    beacon = Beacon(site, "tag")
    async with running(site) as rig:
        await start(rig, "tag")
        await burst(rig, beacon, 10)
    async with running(site, now=START - 9) as rig:
        (interrupted,) = (await rig.get("pulse"))["visits"]
        assert (interrupted["outcome"], interrupted["messages"]) == ("interrupted", 10)
        await start(rig, "tag", THERE, target=5)
        await burst(rig, beacon, 10, THERE)
        newer, older = (await rig.get("visits"))["visits"]
        assert [(visit["place"], visit["messages"]) for visit in (newer, older)] == [(THERE, 5), (HERE, 10)]
        signals = await rig.get(
            "visits/signals", **{key: older[key] for key in ("id", "device", "first", "last")}
        )
        assert len(signals) == 10
        assert {place["visits"] for place in await rig.get("survey/progress")} == {0, 1}
    assert [place for _, place in labelled(site)] == [HERE] * 10 + [THERE] * 5


@pytest.mark.parametrize("uplinks_jump_too", [False, True])
@asynchronous
async def test_setting_the_date_does_not_end_a_visit(hooked, monkeypatch, uplinks_jump_too):
    hooked.devices.add("tag", dev_eui="00000000000000aa")
    async with running(hooked) as rig:
        await start(rig, "tag", target=8)
        for f_cnt in range(9):
            if f_cnt == 4:
                monkeypatch.setattr(rig.clock, "now", lambda: rig.clock.monotonic() + 30 * 86400)
            rig.clock.advance(6)
            time = rig.clock.now() if uplinks_jump_too else rig.clock.monotonic()
            await rig.post(chirpstack_event([("tower", -90, 5)], time, f_cnt))
    assert labelled(hooked) == [(f_cnt, HERE) for f_cnt in range(8)]


@asynchronous
async def test_labels_without_a_device_or_time_can_be_edited(new_site, database_url):
    site = new_site(database_url)
    survey = FLOOR.survey(3, days=[0])[:6].with_columns(
        device=pl.lit(None, pl.String), time=pl.lit(None, pl.Datetime("us", "UTC"))
    )
    import_messages(site, survey)

    def places():
        return [place for _, place in labelled(site)]

    original = places()
    async with running(site) as rig:
        group, _ = (await rig.get("visits"))["visits"]
        assert (group["place"], group["first"], group["messages"]) == (original[0], None, 3)
        await edit(rig, group, place=THERE)
        import_messages(site, survey)
        assert places() == [THERE] * 3 + original[3:]
        group, _ = (await rig.get("visits"))["visits"]
        await edit(rig, group, undone=True)
        assert places() == original[3:]
        await edit(rig, group, place=original[0], undone=False)
        assert places() == original


@asynchronous
async def test_two_visits_in_a_row_count_as_two(site):
    beacon = Beacon(site, "tag")
    async with running(site) as rig:
        for _ in range(2):
            await start(rig, "tag", target=3)
            await burst(rig, beacon, 3)
        (here,) = [place for place in await rig.get("survey/progress") if place["messages"]]
        assert (here["visits"], here["needs"]) == (2, ["few_messages"])


@asynchronous
async def test_a_joined_place_counts_as_the_other_until_it_is_added_again(new_site, database_url):
    site = new_site(database_url)
    install_model(site)
    beacon, hall = Beacon(site, "tag"), site.places.add("Küche", x=1, y=2)
    there = site.places.add(THERE, x=20, y=14)

    async def join(place, to):
        return await rig.http.post(f"/api/places/{place.number}/join", json={"to": to.number})

    def spots():
        return site.messages(labelled_only=True).table.select("place", "x").rows()

    async with running(site) as rig:
        await start(rig, "tag", THERE, target=4)
        assert "being surveyed" in (await join(there, hall)).text
        await burst(rig, beacon, 4, THERE)
        rig.clock.advance(3600)
        await own_burst(rig, beacon, 3, THERE)
        assert "itself" in (await join(there, there)).text
        assert (await join(there, hall)).is_success
        await own_burst(rig, beacon, 1, THERE)  # its list of places is older

        assert (await rig.get("devices", search="kuche"))[0]["place"] == "Küche"
        assert {stay["place"] for stay in await rig.get("devices/tag/stays")} == {"Küche"}
        assert spots() == [("Küche", 20)] * 8
        assert THERE not in [place["place"] for place in await rig.get("survey/progress")]
        assert "has messages" in (await rig.http.delete(f"/api/places/{hall.number}")).text
        own, from_page = (await rig.get("visits", search="KUCHE"))["visits"]
        assert (from_page["place"], from_page["first_place"]) == ("Küche", THERE)
        assert (await edit(rig, own, undone=True)).is_success
        assert spots() == [("Küche", 20)] * 4
        import_messages(site, FLOOR.record([(THERE, 21, 14)], 2, 1, "other"))
        assert spots()[4:] == [("Küche", 21)] * 2 and not site.places.find(THERE)

        site.places.add(THERE)
        assert {place for place, _ in spots()} == {THERE}
