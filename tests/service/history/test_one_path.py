"""Live, imported and relocated messages give the same positions and stays."""

import asyncio
import csv
import io
from dataclasses import replace
from datetime import UTC, datetime
from unittest.mock import patch

import polars as pl
import pytest

from chirpfix.core.errors import ChirpfixError, DatabaseUnavailable
from chirpfix.core.messages import Messages
from chirpfix.core.times import micros
from chirpfix.core.uplink import Reception, Uplink
from chirpfix.formats.csv_out import write_csv
from chirpfix.service.history import queries, relocation, replay
from chirpfix.service.history.evidence import EVIDENCE_NEEDED, Sighting
from chirpfix.service.history.offline import fixes_tables, locate_imported
from chirpfix.service.history.stay_finder import StayFinder
from chirpfix.service.watches.drift import DriftWatch
from chirpfix.site import schema
from chirpfix.site.history.events import Moved
from chirpfix.site.messages.imports import import_messages, undo_labels
from chirpfix.site.messages.live import StoredPosition
from chirpfix.site.messages.past import PastMessages
from chirpfix.survey.surveys import with_registered_gateways
from tests.service.rig import FLOOR, START, Beacon, asynchronous, install_model, room, running

HERE, THERE, HALL = "A/A501/1", "B/B503/4", "A/A503/2"
INTERVAL_S = 300
DAY_S = 86400
# None is an interval without an uplink. Twenty of them are a silence.
DAY = [HERE] * 12 + [THERE] * 12 + [None] * 20 + [THERE] * 8 + [HALL] * 10


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(replay, "MESSAGES_PER_BATCH", 7)


@pytest.fixture
def make_site(new_site):
    def make(name="site", database=None, model=True):
        site = new_site(database, name)
        site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
        site.zones.add_place("Sector B", "B")
        if model:
            install_model(site)
        return site

    return make


@pytest.fixture
def walk(new_site):
    """Makes the uplinks of a device that is at each of these places in turn."""
    beacon = Beacon(new_site(name="source"), "tag")

    def uplinks(places, start=START, interval_s=INTERVAL_S):
        made = []
        for count, place in enumerate(places, 1):
            if place:
                hz, heard = beacon.heard_at(place)
                beacon.f_cnt += 1
                receptions = [Reception(*reception) for reception in heard]
                made.append(Uplink("tag", start + count * interval_s, receptions, beacon.f_cnt, 7, hz))
        return made

    return uplinks


def as_log(uplinks, **labels):
    rows = [
        {
            "message": str(uplink.f_cnt),
            "time": datetime.fromtimestamp(uplink.time, UTC),
            "device": uplink.device,
            "f_cnt": uplink.f_cnt,
            "sf": uplink.sf,
            "frequency_mhz": uplink.frequency_hz / 1e6,
            "gateway": reception.gateway,
            "rssi": float(reception.rssi),
            "snr": float(reception.snr),
            **labels,
        }
        for uplink in uplinks
        for reception in uplink.receptions
    ]
    return Messages.from_receptions(pl.DataFrame(rows))


async def hear(rig, uplinks):
    for uplink in uplinks:
        gap_s = uplink.time - rig.clock.now()
        rig.clock.advance(gap_s)
        if gap_s > 3600:
            await rig.service.settle()  # which notices the silence
        rig.service.pipeline.handle(uplink)
    await rig.service.settle()


async def history_of(rig):
    return await rig.get("devices/tag/stays"), await rig.get("devices/tag/history")


async def relocate(rig):
    (await rig.http.post("/api/relocation")).raise_for_status()
    await rig.service.relocation.finish()
    assert rig.service.relocation.progress.error is None


@asynchronous
async def test_live_imported_and_relocated_messages_have_one_history(make_site, database_url, walk):
    uplinks = walk(DAY)
    async with running(make_site("live")) as rig:
        await hear(rig, uplinks)
        live, device = await history_of(rig), await rig.get("devices/tag")
        assert [stay["place"] for stay in live[0]] == [room(HERE), room(THERE), room(THERE), room(HALL)]
        await relocate(rig)
        assert await history_of(rig) == live

    site = make_site("imported", database_url)
    site.state.begin_forwarding()
    import_messages(site, as_log(uplinks[20:30]))
    async with running(site, uplinks[-1].time) as rig:
        for part, labels in [(uplinks[:13], {"place": HERE}), (uplinks[13:20], {}), (uplinks[30:], {})]:
            await rig.service.settle()
            await rig.service.relocation.finish()
            import_messages(site, as_log(part, **labels))
        await rig.service.settle()
        await rig.service.relocation.finish()
        assert (await history_of(rig))[0] == live[0]
        await relocate(rig)
        assert (await history_of(rig), await rig.get("devices/tag")) == (live, device)
        assert site.state.unforwarded(10) == []


@asynchronous
async def test_an_import_raises_no_alert_even_when_its_device_falls_silent_or_is_heard(make_site, walk):
    site, uplinks = make_site(model=False), walk([HERE] * 6 + [THERE] * 6)
    async with running(site, uplinks[-1].time) as rig:
        import_messages(site, as_log(uplinks))
        assert [device["status"] for device in await rig.get("devices")] == ["no_model"]
        assert len(await rig.get("devices/tag/history")) == 12
        install_model(site)
        await rig.service.settle()
        await rig.service.relocation.finish()
        assert (await rig.get("devices/tag"))["zones"] == ["Sector B"]
        rig.clock.advance(DAY_S)
        assert (await rig.get("devices/tag/stays"))[-1]["end"] == (await rig.get("devices/tag"))["time"]
        await hear(rig, walk([THERE] * 4, rig.clock.now()))
        assert await rig.events("kind") == []
        await hear(rig, walk([HERE] * 5, rig.clock.now()))
        assert await rig.events("kind") == [("moved",), ("zone_left",)]


def test_the_commands_locate_what_was_imported(make_site, walk, cli, tmp_path):
    site = make_site(model=False)
    with (tmp_path / "log.csv").open("wb") as file:
        write_csv(as_log(walk(DAY, START - 30 * DAY_S)).receptions(), file)
    cli("import", tmp_path / "log.csv", "--site", site.folder)
    for name, (x, y) in FLOOR.gateways.items():
        site.gateways.place(name, x=x, y=y)
    stays = list(csv.DictReader(io.StringIO(cli("history", "tag", "--site", site.folder).stdout)))
    assert len(stays) >= 2 and all(stay["x"] and stay["end"] for stay in stays)
    assert site.past.unlocated() == {}


def test_an_open_stay_does_not_reach_across_the_silence_before_the_next_import(make_site, walk):
    site, now = make_site(), datetime.now(UTC).timestamp()
    for start in (now - 7 * INTERVAL_S, now + DAY_S):
        import_messages(site, as_log(walk([HERE] * 6, start)))
        locate_imported(site)
    stays = queries.device_stays(site, site.place_index(), site.devices.get("tag"), None, None, now)
    assert [stay["end"] is None for stay in stays] == [False, True]


@pytest.mark.parametrize("survivors", [(), (1,), (2, 3, 4, 5, 6), (20,), (25, 26)], ids=str)
@asynchronous
async def test_locating_again_keeps_a_stay_whose_messages_were_mostly_pruned(make_site, walk, survivors):
    site = make_site()
    async with running(site) as rig:
        await hear(rig, walk([HERE] * 24 + [THERE] * 60 + [HALL] * 6))
        before = await rig.get("devices/tag/stays")
        with site.database.writing() as connection:
            kept = ", ".join(map(str, (0, *survivors)))
            connection.exec_driver_sql(f"DELETE FROM messages WHERE f_cnt < 78 AND f_cnt NOT IN ({kept})")
        await relocate(rig)
        assert await rig.get("devices/tag/stays") == before


@asynchronous
async def test_locating_again_does_not_end_a_stay_for_the_services_own_downtime(make_site, walk):
    site = make_site()
    for start in (START, START + DAY_S):
        async with running(site, start) as rig:
            await hear(rig, walk([HERE] * 6, start))
            await relocate(rig)
            assert [stay["end"] for stay in await rig.get("devices/tag/stays")] == [None]


@asynchronous
async def test_a_move_made_while_the_past_is_located_stays_and_is_raised_once(make_site, walk, monkeypatch):
    uplinks, advance, loop = (
        walk([HERE] * 6 + [THERE] * 10),
        replay.Replay.advance,
        asyncio.get_running_loop(),
    )
    meanwhile = uplinks[6:11]

    def advance_while_it_moves(self, until):
        has_more = advance(self, until)
        asyncio.run_coroutine_threadsafe(hear(rig, meanwhile), loop).result()
        meanwhile.clear()
        return has_more

    monkeypatch.setattr(replay.Replay, "advance", advance_while_it_moves)
    async with running(make_site()) as rig:
        await hear(rig, uplinks[:6])
        await relocate(rig)
        assert [stay["place"] for stay in await rig.get("devices/tag/stays")] == [room(HERE), room(THERE)]
        await hear(rig, uplinks[11:])
        assert await rig.events("kind") == [("moved",), ("zone_entered",)]


def test_no_more_than_a_batch_of_messages_is_held_and_an_import_cut_short_is_taken_up(
    make_site, walk, monkeypatch
):
    site, sizes = make_site(), []
    import_messages(site, as_log(walk(DAY, START - 30 * DAY_S)))
    set_positions = site.past.set_positions

    def fail_halfway(positions):
        sizes.append(len(positions))
        if len(sizes) == 2:
            raise ChirpfixError("the disk is full")
        set_positions(positions)

    monkeypatch.setattr(site.past, "set_positions", fail_halfway)
    with pytest.raises(ChirpfixError, match="disk is full"):
        locate_imported(site)
    locate_imported(site)
    assert max(sizes) <= 2 * replay.MESSAGES_PER_BATCH + 1
    stays = queries.device_stays(site, site.place_index(), site.devices.get("tag"), None, None, START)
    assert [stay["place"] for stay in stays] == [room(HERE), room(THERE), room(THERE), room(HALL)]

    (whole,) = fixes_tables(site, "tag", None, None)
    monkeypatch.setattr(queries, "_POSITIONS_PER_BATCH", 20)
    monkeypatch.setattr(queries, "_SMOOTHING_CONTEXT", 8)
    parts = list(fixes_tables(site, "tag", None, None))
    assert len(parts) == 3
    assert pl.concat(parts)["time", "place"].equals(whole["time", "place"])


@asynchronous
async def test_an_open_stay_does_not_reach_into_tomorrow(make_site, walk):
    async with running(make_site()) as rig:
        await hear(rig, walk([HERE] * 6))
        for time, count in [(rig.clock.now(), 1), (rig.clock.now() + DAY_S, 0)]:
            moment = datetime.fromtimestamp(time, UTC).isoformat()
            assert len(await rig.get("devices/tag/stays", after=moment)) == count
            assert len(await rig.get("stays", place="A", at=moment)) == count


@asynchronous
async def test_past_events_and_stays_keep_the_name_of_their_time(make_site, walk):
    site = make_site()
    async with running(site) as rig:
        await hear(rig, walk([HERE] * 6 + [HALL] * 6))
        await rig.http.patch("/api/devices/tag", json={"name": "Ladder"})
        await hear(rig, walk([HERE] * 6, rig.clock.now()))
        expected = [
            ("Ladder", "tag", "tag moved from A/A501 to A/A503."),
            ("Ladder", None, "Ladder moved from A/A503 to A/A501."),
        ]
        assert await rig.events("device", "former_name", "text") == expected
    async with running(site, START + DAY_S) as rig:
        assert await rig.events("device", "former_name", "text") == expected


@pytest.mark.parametrize(("live_weight", "replayed_weight"), [(1.5, 1), (1, 1.5), (1, 1), (1.5, 1.5)])
def test_a_move_that_only_one_of_two_finders_believes_yet_is_raised_once(live_weight, replayed_weight):
    rooms = {1: 1, 2: 2}

    def follow(finder, places, weight, first=0):
        sightings = [
            Sighting(
                START + INTERVAL_S * count, StoredPosition("located", place), weight * EVIDENCE_NEEDED / 3
            )
            for count, place in enumerate(places, first)
        ]
        return [change for sighting in sightings for change in finder.update(sighting, rooms)]

    live, replayed, places = StayFinder(), StayFinder(), [1, 1, 1, 2, 2]
    changes = follow(live, places, live_weight)
    follow(replayed, places, replayed_weight)
    changes += replayed.agree_with(live, rooms) + follow(replayed, [2, 2, 2], 1, len(places))
    moves = [change for change in changes if isinstance(change, Moved)]
    assert moves == [Moved(micros(START + 3 * INTERVAL_S), 2, None, None, 1)]


def drive(walk):
    """A tracker's uplinks from two yards, and the log of them. One fix is false, and one uplink has none."""
    latitudes = [51.2, 51.2, 48.85, 51.2, None, 51.21, 51.21, 51.21]
    fixes = [{"latitude": north, "longitude": 4.4} if north else {} for north in latitudes]
    sent = list(zip(walk([HERE] * len(fixes)), fixes, strict=True))
    log = Messages.concat([as_log([uplink], **fix) for uplink, fix in sent])
    return [replace(uplink, decoded=fix) for uplink, fix in sent], log


@pytest.mark.parametrize("has_model", [False, True])
@asynchronous
async def test_imported_gps_fixes_are_positions_as_live_ones_are(make_site, database_url, walk, has_model):
    uplinks, log = drive(walk)
    async with running(make_site("live", model=has_model)) as rig:
        await hear(rig, uplinks)
        live = await history_of(rig)
    assert [row["source"] == "gps" for row in live[1]] == [True, True, False, True, False, True, True, True]

    site = make_site("imported", database_url, has_model)
    assert import_messages(site, log) == (8, 7)
    async with running(site, uplinks[-1].time) as rig:
        await rig.service.settle()
        await rig.service.relocation.finish()
        assert await history_of(rig) == live
        await relocate(rig)
        assert await history_of(rig) == live
    assert bool(site.past.unlocated()) != has_model  # those without a fix still wait for a model
    assert site.past.unlocated(only_fixes=True) == {}


def test_positions_follow_a_corrected_file_of_fixes_and_its_undoing(make_site, walk):
    site, uplinks = make_site(), walk([HERE] * 3, START - 30 * DAY_S)

    def found_after(change, **fix):
        change(site, as_log(uplinks, **fix))
        locate_imported(site)
        return set(next(fixes_tables(site, "tag", None, None))["source", "latitude"].rows())

    assert found_after(import_messages) == {("survey", None)}
    for north in (51.2, 51.3):
        assert found_after(import_messages, latitude=north, longitude=4.4) == {("gps", north)}
    assert found_after(undo_labels, latitude=51.3, longitude=4.4) == {("survey", None)}


@asynchronous
async def test_a_run_that_the_database_cut_short_is_finished_and_its_error_goes(make_site, walk):
    site = make_site(model=False)
    async with running(site) as rig:
        await hear(rig, walk([HERE] * 12))
        install_model(site)
        await rig.service.settle()
        with patch.object(site.past, "set_positions", side_effect=DatabaseUnavailable("the disk is full")):
            await rig.http.post("/api/relocation")
            await rig.service.relocation.finish()
        assert (await rig.get("relocation"))["error"] == "the disk is full"
        rig.clock.advance(relocation.RETRY_S)
        await rig.service.settle()
        await rig.service.relocation.finish()
        assert await rig.get("relocation") == {"running": False, "done": 1, "total": 1, "error": None}
        assert {row["status"] for row in await rig.get("devices/tag/history")} == {"located"}


@asynchronous
async def test_naming_gateways_after_the_training_changes_no_path_and_shows_no_drift(make_site, caplog):
    site = make_site()
    import_messages(site, FLOOR.walk(day=7).with_columns(device=pl.lit("tag")))
    async with running(site, START + 9 * DAY_S) as rig:
        await rig.service.settle()
        await rig.service.relocation.finish()
        before = await rig.get("devices/tag/history", smooth=True)
        for gateway in site.gateways.all()[:2]:
            with site.database.writing("registry") as connection:  # as if only a log had named it
                connection.execute(schema.gateways.update().filter_by(number=gateway.number).values(eui=None))
            site.gateways.add(f"mast {gateway.number}", gateway.eui)
        assert await rig.get("devices/tag/history", smooth=True) == before
        caplog.clear()
        await DriftWatch(site).check(rig.service.model)
        assert "mast" not in caplog.text
        assert "mast 1" in with_registered_gateways(site, rig.service.model).card.gateways


def test_no_position_of_an_erased_device_lands_on_the_messages_that_take_its_ids(
    make_site, walk, monkeypatch
):
    site, set_positions = make_site(), PastMessages.set_positions
    import_messages(site, as_log(walk([HERE] * 3, START - 30 * DAY_S)))

    def erase_first(past, positions):
        site.erasures.erase(site.devices.get("tag").number)
        import_messages(site, as_log(walk([THERE] * 3, START - 20 * DAY_S), device="other"))
        set_positions(past, positions)

    monkeypatch.setattr(PastMessages, "set_positions", erase_first)
    locate_imported(site)
    assert [(message.id, message.position) for message in site.past.recent(9)] == [
        (1, None),
        (2, None),
        (3, None),
    ]
