"""Scans in a site: stored, exported, backed up, and located live."""

import io
import json
import shutil
from dataclasses import replace

import polars as pl
import pytest

import chirpfix
from chirpfix.core.times import to_micros
from chirpfix.drift.findings import find_drift
from chirpfix.simulation.access_points import address_of
from chirpfix.simulation.floor import Floor
from chirpfix.site import Site
from chirpfix.site.backup import back_up, restore
from chirpfix.site.messages.export import export_csv
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey.surveys import site_survey
from chirpfix.training.pipeline import run_training
from chirpfix.training.recipe import load_recipe
from tests.service.rig import START, asynchronous, chirpstack_event, room, running, until

FLOOR = Floor(scanned=7)
FLOOR.gateways = dict([next(iter(FLOOR.gateways.items()))])
NOW = START + 8 * 86400
WEBHOOK = {"network": "chirpstack", "network_options": {"server": "127.0.0.1", "webhook_only": True}}


def receptions(messages):
    return messages.receptions().select("time", "device", "gateway", "rssi").sort(pl.all())


def events(messages, first_time, seconds_apart=60, **fields):
    """ChirpStack's, with the scans in the decoded payload."""
    for f_cnt, (_, rows) in enumerate(messages.receptions().group_by("message", maintain_order=True)):
        heard = rows.select("gateway", "rssi", "snr").rows()
        gateways = [each for each in heard if not each[0].startswith("wifi:")]
        scan = [{"mac": name[5:], "rssi": rssi} for name, rssi, _ in heard if name.startswith("wifi:")]
        hz = round(rows["frequency_mhz"][0] * 1e6)
        event = chirpstack_event(gateways, first_time + f_cnt * seconds_apart, f_cnt, hz=hz)
        yield event | {"fPort": 1, "object": {"wifi": scan, **fields}}


@pytest.fixture
def empty(create_site, tmp_path, database_url):
    with create_site(tmp_path / "empty", database=database_url) as site:
        site.configure(**WEBHOOK)
        yield site


def test_scans_take_no_numbers_and_survive_export_and_a_backup(empty, tmp_path):
    sent = FLOOR.walk(day=7)[:40]
    sent = sent.keeping(sent.access_points[sent.gateway] | (sent.owner > 2))  # three have only a scan
    assert import_messages(empty, sent[3:].without_scans()).added == 37
    assert import_messages(empty, sent).added == 3  # the others gain their scans
    assert import_messages(empty, sent).added == 0
    assert [gateway.name for gateway in empty.gateways.all()] == list(FLOOR.gateways)
    assert receptions(empty.messages()).equals(receptions(sent))

    export_csv(empty, exported := io.BytesIO())
    (tmp_path / "export.csv").write_bytes(exported.getvalue())
    assert receptions(chirpfix.read(tmp_path / "export.csv")).equals(receptions(sent))
    back_up(empty, tmp_path / "backup")
    with restore(tmp_path / "backup", tmp_path / "restored") as restored:
        assert receptions(restored.messages()).equals(receptions(sent))


def test_pruning_and_erasure_take_the_scans_too(empty):
    sent = FLOOR.walk(day=7)[:5].with_columns(place=None, x=None, y=None)
    import_messages(
        empty,
        sent.with_columns(
            latitude=pl.Series([51.0, 51.0, None, None, None]),
            longitude=pl.Series([4.0, 4.0, None, None, None]),
        ),
    )

    def have_scans():
        stored = empty.messages()
        return len(stored), len(set(stored.owner[stored.access_points[stored.gateway]]))

    assert have_scans() == (5, 5)
    list(empty.prune(to_micros(sent.table["time"].max())))
    assert have_scans() == (3, 1)  # the two fixes, and the newest message with its scan
    empty.erasures.erase(empty.devices.get(sent.table["device"][0]).number)
    assert have_scans() == (2, 0)


def test_files_without_times_are_told_apart_by_their_scans(empty):
    sent = FLOOR.walk(day=7)[:2].with_columns(time=None, f_cnt=None, place=None, x=None, y=None)
    sent = replace(sent, snr=sent.snr * 0, rssi=sent.rssi * sent.access_points[sent.gateway] - 20)
    assert [import_messages(empty, sent[[row]]).added for row in (0, 1, 0)] == [1, 1, 0]


@asynchronous
async def test_live_scans_are_stored_as_a_log_of_them_reads(empty, tmp_path):
    walk = FLOOR.walk(day=7)
    sent = [*events(walk[:2], START - 200), *events(walk[2:4], START - 60, age=900)]
    async with running(empty) as rig:
        for event in sent:
            await rig.post(event)
    (tmp_path / "log.json").write_text(json.dumps(sent))
    logged = chirpfix.read(tmp_path / "log.json")
    assert len(logged) == 6
    assert receptions(empty.messages()).drop("device").equals(receptions(logged).drop("device"))
    assert import_messages(empty, logged).added == 0


@asynchronous
async def test_a_visit_suits_the_pace_of_a_tracker(hooked):
    hooked.places.add("Store")
    sent = list(events(FLOOR.walk(day=7)[:6], START - 1200, seconds_apart=600))
    async with running(hooked) as rig:
        for event in sent[:3]:
            await rig.post(event)
        await rig.service.settle()
        started = await rig.http.post("/api/survey/start", json={"device": "tracker", "place": "Store"})
        started.raise_for_status()
        (visit,) = rig.service.visits.running()
        assert (visit.target, visit.seconds_left(0)) == (3, 1800)
        for event in sent[3:]:
            rig.clock.advance(600)
            await rig.service.settle()
            await rig.post(event)
        assert visit.outcome == "complete"
    assert hooked.messages().table["place"].to_list() == [None] * 3 + ["Store"] * 3


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a site with one gateway, trained on scans."""
    folder = tmp_path_factory.mktemp("scans") / "site"
    with Site.create(folder, "EU868") as site:
        site.configure(**WEBHOOK)
        import_messages(site, FLOOR.survey(8))
        recipe = load_recipe("default").model_copy(update={"steps": (400, 400)})
        survey, options = site_survey(site, listen=False)
        run_training(survey, scored=False, recipe=recipe, max_kb=8, **options).model.save(site.model_path)
    return folder


@pytest.fixture
def ward(trained, tmp_path):
    with Site.open(shutil.copytree(trained, tmp_path / "ward")) as site:
        yield site


def at(place, count):
    return FLOOR.record([(place, *FLOOR.points[place])], count, 7, "parcel")


@asynchronous
async def test_one_gateway_finds_rooms_live_as_in_a_batch_and_a_failed_scan_is_only_unsure(ward):
    walk, model = FLOOR.walk(8, 3), chirpfix.load(ward.model_path)
    walk = walk.keeping(~walk.access_points[walk.gateway] | (walk.owner != 10))
    async with running(ward, NOW) as rig:
        for event in events(walk, NOW - 1500):
            await rig.post(event)
    stored = ward.latest_messages(len(walk))
    live = [
        each.position for each in ward.located.history(ward.devices.get("tracker").number, None, None, None)
    ]
    batch = model.locate(stored, track=True)
    assert [(each.confidence, each.x) for each in live] == batch.select("confidence", "x").rows()

    for sent in (stored, stored.of_gateways(stored.access_points)):
        found = model.locate(sent)["place"].fill_null("")
        assert sum(room(a) == room(b) for a, b in zip(found, walk.table["place"], strict=True)) >= 22
    failed = model.locate(stored).row(10, named=True)
    assert failed["status"] == "located" and failed["confidence"] < 0.5


@asynchronous
async def test_stored_scans_fill_in_the_history_at_their_own_times(ward):
    now, earlier = at("A/A501/1", 10), at("B/B502/3", 5)
    async with running(ward, NOW) as rig:
        for event in events(now[:5], NOW - 300):
            await rig.post(event)
        for event in events(earlier, NOW + 1, age=1500):
            rig.clock.advance(60)
            await rig.post(event | {"fCnt": event["fCnt"] + 5})
        await rig.service.settle()
        await rig.service.settle()
        await rig.service.relocation.finish()
    first = ward.stays.of_device(ward.devices.get("tracker").number, 0, None, None)[0]
    assert first.start == (NOW + 1 - 1500) * 1e6
    assert room(next(each.path for each in ward.places.all() if each.number == first.place)) == "B/B502"


@asynchronous
async def test_a_replaced_access_point_is_reported_and_lowers_the_confidence(ward):
    model, changed = chirpfix.load(ward.model_path), Floor(scanned=7)
    changed.gateways, changed.access_points = FLOOR.gateways, dict(FLOOR.access_points)
    changed.access_points["new"] = changed.access_points.pop("west")
    before, after = FLOOR.walk(24, 10), changed.walk(24, 10)
    assert not find_drift(model, before).findings
    assert not find_drift(model, before.without_scans()).findings
    assert model.locate(after)["confidence"].mean() < model.locate(before)["confidence"].mean() - 0.03

    import_messages(ward, after.with_columns(place=None, x=None, y=None))
    async with running(ward, NOW) as rig:
        await rig.service.drift.check(rig.service.model)
        await until(lambda: rig.service.warnings())
        warning = (await rig.get("health"))["warnings"]["access_points"]
    assert f"wifi:{address_of('west').hex(':')} is no longer heard" in warning


@pytest.mark.parametrize(("radio", "x", "y"), [("west", 3, 14), ("below-south", 2, 15)])
def test_a_moved_access_point_is_named_and_no_other_is_blamed(trained, radio, x, y):
    changed = Floor(scanned=7)
    changed.gateways = FLOOR.gateways
    changed.access_points[radio] = changed.access_points[radio]._replace(x=x, y=y)
    (finding,) = find_drift(chirpfix.load(trained / "model.cfx"), changed.walk(24, 10)).findings
    assert finding.advice.startswith(f"Access point wifi:{address_of(radio).hex(':')} no longer fits")
    assert finding.change == "moved"


@asynchronous
async def test_a_split_scan_is_joined_live_as_in_a_log(empty, tmp_path):
    parts = [[{"group": 3, "mac": f"3c:9a:07:51:0e:{part}0", "rssi": -60}] for part in range(3)]
    sent = [
        chirpstack_event([("roof", -90, 5)], NOW + 10 * i, i) | {"fPort": 1, "object": {"wifi": part}}
        for i, part in enumerate(parts)
    ]
    sent.insert(2, sent[1])  # a repeat must not end the scan
    async with running(empty, NOW + 60) as rig:
        for event in sent:
            await rig.post(event)
    (tmp_path / "log.json").write_text(json.dumps(sent))
    for messages in empty.messages(), chirpfix.read(tmp_path / "log.json"):
        assert messages.starts.tolist() == [0, 2, 5, 9]  # each has the gateway too
