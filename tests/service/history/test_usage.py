import csv
import io
import json
from datetime import UTC, datetime

import pytest

from chirpfix.core.times import micros
from chirpfix.site.history.stays import Arrival, Departure
from tests.service.rig import START, Beacon, asynchronous, install_model, running

HERE, THERE = "A/A501/1", "B/B503/4"
LONG_AGO = START - 400 * 86400  # the command goes by the real clock


def at(hours):
    return datetime.fromtimestamp(LONG_AGO + 3600 * hours, UTC).isoformat()


async def hours(rig, **query):
    rows = await rig.get("usage", **query)
    return {
        (row.get("device") or row["type"], row["name"] or row["kind"]): round(row["hours"], 1) for row in rows
    }


async def a_day(rig, pump, bed):
    """The pump is 2 h here, 1 h there, silent for 3 h and there for 1 h. The bed is here until 3 h."""
    for place, count in (HERE, 12), (THERE, 7):
        for _ in range(count):
            await rig.send(pump, place, seconds=0)
            await rig.send(bed, HERE, seconds=0)
            rig.clock.advance(600)
            await rig.service.settle()
    await rig.send(pump, THERE, seconds=17 * 600)  # the whole site was silent, so no stay has ended
    await rig.rest(pump, THERE, seconds=600)


@asynchronous
async def test_hours_idle_things_and_counts_by_route_and_command(new_site, database_url, cli):
    site = new_site(database_url)
    install_model(site)
    pump, bed, _never_heard = (Beacon(site, name) for name in ("pump", "=bed", "spare"))
    site.devices.set_types({site.devices.get(name).number: "Kit" for name in ("pump", "=bed")})
    site.zones.add_place("Ward", "B")
    async with running(site, LONG_AGO) as rig:
        await a_day(rig, pump, bed)
        # The places have no coordinates of their own, as after an import.
        west = {"type": "Polygon", "coordinates": [[[-9, -9], [8, -9], [8, 30], [-9, 30], [-9, -9]]]}
        site.zones.add_polygon("Added later", json.dumps(west), geographic=False)
        assert await hours(rig) == {
            ("=bed", "Added later"): 3,
            ("=bed", "A/A501"): 3,
            ("=bed", "unheard"): 4,
            ("pump", "Added later"): 2,
            ("pump", "Ward"): 2,
            ("pump", "A/A501"): 2,
            ("pump", "B/B503"): 2,
            ("pump", "unheard"): 3,
        }
        # The period holds less of the silence than makes a device away.
        assert await hours(rig, after=at(2.5), before=at(3.3), by="type", type="kit") == {
            ("Kit", "Added later"): 0.5,
            ("Kit", "Ward"): 0.5,
            ("Kit", "A/A501"): 0.5,
            ("Kit", "B/B503"): 0.5,
            ("Kit", "unheard"): 0.6,
        }
        assert await hours(rig, after=at(4), before=at(5)) == {("=bed", "unheard"): 1, ("pump", "unheard"): 1}
        assert await hours(rig, before=at(-1)) == await hours(rig, after=at(8)) == {}
        assert (
            "before it begins" in (await rig.http.get("/api/usage?after=2027-01-02&before=2027-01-01")).text
        )
        idle = await rig.get("usage/idle")
        assert [(row["device"], row["room"], round(row["hours"], 1)) for row in idle] == [
            ("pump", "B/B503", 5)
        ]
        counts = [tuple(row.values()) for row in await rig.get("usage/now")]
        assert counts == [("Kit", "zone", "Ward", 1), ("Kit", "unheard", None, 1)]
        downloaded = (await rig.http.get("/api/usage", params={"before": at(7), "format": "csv"})).text
    if not site.database.is_sqlite:
        return  # the command makes the same queries

    # Nothing has ended the pump's stay, but it is not counted beyond its last message.
    printed = cli("usage", "--before", at(9), "--site", site.folder).stdout
    rows = {
        (row["device"], row["name"] or row["kind"]): row["hours"]
        for row in csv.DictReader(io.StringIO(printed))
    }
    assert (float(rows["pump", "B/B503"]), float(rows["pump", "unheard"])) == pytest.approx((2, 5), abs=0.02)
    assert printed.splitlines()[:3] == downloaded.splitlines()[:3]
    assert printed.startswith("device,type,kind,name,hours\n'=bed,Kit,zone,Added later,3.0")


@asynchronous
async def test_a_device_that_is_heard_but_in_no_room_is_not_unheard(site):
    van = Beacon(site, "van")
    async with running(site, LONG_AGO) as rig:  # without a model, nothing is located
        await rig.send(van, seconds=0)
        await rig.rest(van, HERE, seconds=600)
        await rig.send(van, seconds=5 * 3600)
        assert await hours(rig) == {("van", "elsewhere"): 1, ("van", "unheard"): 5}


@asynchronous
async def test_stays_without_a_room_count_for_polygons_and_a_removed_device_keeps_its_hours(site):
    van = site.devices.add("van")
    site.zones.add_polygon(
        "Yard", '{"type": "Polygon", "coordinates": [[[4, 50], [5, 50], [5, 51], [4, 50]]]}'
    )
    first, second, third, last = (micros(LONG_AGO + 3600 * hour) for hour in (0, 2, 6, 7))
    inside, outside = Arrival(first, None, 50.1, 4.9), Arrival(third, None, 52, 4.9)
    changes = [inside, Departure(second), outside, Departure(last)]
    site.device_states.save([], [(van.number, change) for change in changes], site.edits("registry"))
    site.devices.remove("van")  # it has no messages, as if they had been pruned
    async with running(site) as rig:
        assert await hours(rig) == {("van", "Yard"): 2, ("van", "elsewhere"): 3, ("van", "unheard"): 4}
