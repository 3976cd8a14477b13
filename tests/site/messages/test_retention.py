import io
from datetime import timedelta

import polars as pl

from chirpfix.site import schema
from chirpfix.site.labels.sources import set_sensor
from chirpfix.site.labels.visits import Visit
from chirpfix.site.messages.export import export_csv
from chirpfix.site.messages.imports import import_messages
from chirpfix.site.messages.retention import prune
from chirpfix.site.micros import to_micros
from tests.service.conftest import model, new_site  # noqa: F401
from tests.service.rig import START, Beacon, asynchronous, install_model, running
from tests.site.messages.test_messages import NOON, heard

DAY = timedelta(days=1)
HERE, THERE = "A/A501/1", "B/B503/4"


def test_pruning_takes_only_old_messages_without_a_label(site, monkeypatch):
    monkeypatch.setattr("chirpfix.site.messages.retention.MESSAGES_PER_BATCH", 2)
    days = {"tag": range(8), "silent": range(3), "sensor": range(4), None: (0, 7)}
    rows = [{"device": name, "time": NOON + day * DAY, "f_cnt": day} for name in days for day in days[name]]
    rows[1]["place"] = "hall"
    import_messages(site, heard(*rows, {"device": "tag", "f_cnt": 99}))
    undone = Visit.new(site.devices.get("tag").number, 1, *[to_micros(NOON + 3 * DAY)] * 2)
    site.visits.put([undone._replace(undone=True)])
    set_sensor(site, "sensor", degrees=(51, 4), since=NOON + 2 * DAY)
    assert list(prune(site.database, to_micros(NOON + 6 * DAY))) == [2, 2, 2, 2, 1]
    kept = dict(site.messages().table.group_by("device").agg("f_cnt").rows())
    assert kept == {"tag": [1, 3, 6, 7, 99], "silent": [2], "sensor": [2, 3], None: [7]}


@asynchronous
async def test_the_service_prunes_by_the_setting_and_keeps_stays(new_site):  # noqa: F811
    site = new_site()
    install_model(site)
    parcel = Beacon(site, "parcel")
    async with running(site) as rig:
        for place in (HERE, THERE):
            await rig.rest(parcel, place)
        stays = await rig.get("devices/parcel/stays")
        rig.clock.advance(40 * 86400)
        await rig.service.maintenance.do_chores()
    assert (len(site.messages()), len(stays)) == (12, 2)

    site.configure(retention_days=30)
    async with running(site, START + 40 * 86400) as rig:
        await rig.service.maintenance.do_chores()  # so soon after the start, the date may be wrong
        assert len(site.messages()) == 12
        rig.clock.advance(3600)
        await rig.service.maintenance.do_chores()
        assert len(site.messages()) == 1
        kept = await rig.get("devices/parcel/stays")
    assert [(stay["place"], stay["start"]) for stay in kept] == [
        (stay["place"], stay["start"]) for stay in stays
    ]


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
