import io
import subprocess

import polars as pl

from chirpfix.core.uplink import Uplink
from chirpfix.site import schema
from chirpfix.site.messages.export import export_csv
from tests.service.conftest import model, new_site  # noqa: F401
from tests.service.rig import START, Beacon, asynchronous, install_model, running

HERE, THERE = "A/A501/1", "B/B503/4"


@asynchronous
async def test_erasing_leaves_nothing_of_one_device(new_site, database_url, cli):  # noqa: F811
    site = new_site(database_url)
    install_model(site)
    other, parcel = Beacon(site, "other"), Beacon(site, "parcel")
    number = site.devices.get("parcel").number
    async with running(site) as rig:
        await rig.http.post("/api/survey/start", json={"device": "parcel", "place": HERE})
        for beacon, place in [(parcel, HERE), (other, HERE), (parcel, THERE)]:
            await rig.rest(beacon, place, seconds=30)
        await rig.service.settle()
        secret = site.database.rows(schema.messages.select().filter_by(device=number))[0].receptions
        export_csv(site, exported := io.BytesIO(), positions=True)
        table = pl.read_csv(exported.getvalue())
        assert table["located_place"][-1].startswith("B/B503") and table["place"][-1] is None

        if not database_url:
            assert cli("erase", "parcel", "--site", site.folder, input="n\n", check=False).returncode
        assert "Erased 12 messages" in cli("erase", "parcel", "--yes", "--site", site.folder).stderr
        assert [device["device"] for device in await rig.get("devices")] == ["other"]
        assert not any(secret in file.read_bytes() for file in site.folder.glob("site.db*"))
    for table in schema.metadata.sorted_tables:
        if "device" in table.c:
            assert not site.database.rows(table.select().filter_by(device=number)), table.name
    assert site.messages().table["device"].to_list() == ["other"] * 6


@asynchronous
async def test_a_device_that_sends_again_at_once_brings_nothing_back(new_site, database_url):  # noqa: F811
    site = new_site(database_url)
    install_model(site)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.http.post("/api/survey/start", json={"device": "parcel", "place": HERE})
        await rig.rest(parcel, HERE, seconds=10)
        await rig.service.settle()
        site.erasures.erase(site.devices.get("parcel").number)
        rig.service.pipeline.handle(Uplink(parcel.eui, rig.clock.now() + 1, [], 99))  # nowhere to be found
        await rig.service.events.flush()
        assert not site.database.rows(schema.device_states.select())
        found = await rig.get("devices/parcel")
        assert (found["f_cnt"], found["place"], found["last_known"]) == (99, None, None)
    async with running(site, START + 100) as rig:
        assert (await rig.get("devices/parcel"))["last_known"] is None
        assert await rig.get("devices/parcel/stays") == site.visits.all() == []


@asynchronous
async def test_rows_that_an_export_still_reads_leave_the_disk_after_it(new_site):  # noqa: F811
    site = new_site()
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        await rig.send(parcel)
        await rig.service.settle()
        with site.database.reading() as export:
            secret = export.execute(schema.messages.select()).one().receptions
            site.erasures.erase(site.devices.get("parcel").number)
            await rig.service.settle()
            assert any(secret in content for content in contents_of_database(site))
        await rig.service.settle()
        assert not any(secret in content for content in contents_of_database(site))


def contents_of_database(site):
    """Another process reads them, since closing a file here would drop SQLite's locks on it."""
    return [subprocess.check_output(["cat", file]) for file in site.folder.glob("site.db*")]
