import json
import shutil
import struct
import zlib

import pytest

import chirpfix
from chirpfix.cli.survey import read_survey
from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.contents import site_lookup
from chirpfix.site import Site
from chirpfix.site.backup import back_up, restore
from chirpfix.site.messages.fingerprints import read_fingerprints, store_log
from chirpfix.site.messages.imports import import_messages
from chirpfix.site.registers.roles import anchor_numbers, ping_key
from chirpfix.survey.surveys import means_listen, site_survey
from chirpfix_core import payloads, reports
from chirpfix_core.lorawan import frames
from tests.firmware.listen.rig import FLOOR, log_of
from tests.service.rig import DEMO_MODEL, Beacon, asynchronous, running


def test_fingerprints_stay_apart_from_uplinks_and_are_stored_once(site):
    device = site.devices.add("badge")
    assert store_log(site, device, log_of(1, 2)) == (6, 0, 0)
    assert store_log(site, device, log_of(1, 2, 2)) == (3, 6, 0)
    survey = read_fingerprints(site)
    assert survey.table["place"].to_list() == ["A/A501/1"] * 3 + ["A/A501/2"] * 6
    assert sorted(survey[:1].receptions().select("rssi", "snr", "frequency_mhz").rows()) == [
        (-100, -3, 866.6),
        (-90, 5, 866.6),
        (-71, 9, 866.6),
    ]
    assert not len(site.messages()) and not site.gateways.all()


def test_damage_costs_one_record_and_what_is_not_understood_costs_none(site):
    device, log = site.devices.add("badge"), log_of(1)
    newer = b"\x02" + log[1:60]
    with pytest.raises(ChirpfixError, match="newer chirpfix"):
        store_log(site, device, log + newer + struct.pack("<I", zlib.crc32(newer)))
    with pytest.raises(ChirpfixError, match="place 99"):
        store_log(site, device, log_of(1, 99))
    assert store_log(site, device, log[:70] + b"?" + log[71:] + b"torn") == (2, 0, 2)


def test_a_removed_anchor_leaves_the_survey(site):
    store_log(site, site.devices.add("badge"), log_of(1))
    gone = next(iter(anchor_numbers(site)))
    site.devices.remove(gone.removeprefix("anchor:"))
    survey = read_fingerprints(site)
    assert len(survey.gateways) == 2 and gone not in survey.gateways


def test_a_visit_can_be_relabelled_or_left_out(site, run):
    store_log(site, site.devices.add("badge"), log_of(1, 2))
    run("beacon", "relabel", 1, "b/b503/4", "--site", site.folder)
    run("beacon", "relabel", 2, "--site", site.folder)
    visits = json.loads(run("beacon", "visits", "--json", "--site", site.folder))
    assert [(visit["place"], visit["fingerprints"]) for visit in visits] == [("B/B503/4", 3), (None, 3)]
    assert read_fingerprints(site).table["place"].to_list() == ["B/B503/4"] * 3


def test_training_takes_one_kind(site, tmp_path, run):
    with pytest.raises(ChirpfixError, match="beacon pull"):
        site_survey(site, True)
    store_log(site, site.devices.add("badge"), log_of(1, 2))
    survey, _, path = read_survey(None, site.folder)
    assert (len(survey), path.name) == (6, "listen.cfx")
    import_messages(site, uplinks := FLOOR.walk(2, 2))
    assert not means_listen(site, None) and means_listen(site, "listen")
    assert len(read_survey(None, site.folder)[0]) == len(uplinks)

    pings, others = tmp_path / "pings.csv", tmp_path / "uplinks.csv"
    pings.write_text(run("export", "--mode", "listen", "--site", site.folder))
    uplinks.receptions().write_csv(others)
    assert len(read_survey([pings], tmp_path, "listen")[0]) == 6
    with pytest.raises(ChirpfixError, match="mix gateways and anchors"):
        read_survey([pings, others], tmp_path)
    with pytest.raises(ChirpfixError, match="must not mix"):
        import_messages(site, chirpfix.read(pings))


def test_flashing_gives_each_role_only_its_own_kind_of_model(site, model):
    model.save(site.model_path_for(True))
    assert [site_lookup(site, role) for role in ("listen", "echo", "anchor")] == [model.table, None, None]
    model.save(site.model_path)
    shutil.copy(DEMO_MODEL, site.model_path_for(True))
    for role in ("echo", "listen"):
        with pytest.raises(ChirpfixError, match=f"no model for {role} mode"):
            site_lookup(site, role)


def test_a_backup_carries_all_of_it(site, model, tmp_path, database_url):
    store_log(site, site.devices.add("badge"), log_of(1, 2))
    model.save(site.model_path_for(True))
    key = ping_key(site)
    back_up(site, tmp_path / "site.backup")
    restore(tmp_path / "site.backup", tmp_path / "restored", database_url).close()
    with Site.open(tmp_path / "restored") as restored:
        assert (ping_key(restored), site_lookup(restored, "listen")) == (key, model.table)
        assert store_log(restored, restored.devices.get("badge"), log_of(1, 2, 3)) == (3, 6, 0)
        assert len(read_fingerprints(restored)) == 9


class Reporter(Beacon):
    def frame(self, kind, payload):
        self.f_cnt += 1
        return frames.build_data(self.keys, frames.UP, frames.Data(self.f_cnt - 1, payloads.PORT, payload))


@asynchronous
async def test_the_service_shows_what_is_reported_and_never_runs_a_listen_model(site, model):
    for name in FLOOR.gateways:
        site.gateways.add(name)
    model.save(site.model_path)
    badge, place = Reporter(site, "badge"), model.card.places["B/B503/4"]
    async with running(site) as rig:
        assert "listen mode" in (await rig.get("health"))["faults"]["model"]

        async def shown_after(*report):
            await rig.send(badge, payload=reports.encode_report(80, *report))
            found = await rig.get("devices/badge")
            return [found[key] for key in ("status", "place", "confidence", "x", "latitude", "radius_m")]

        indoors = [0, place, 93, (reports.CENTIMETRES, 2200, 1525, 12)]
        assert await shown_after(*indoors) == ["located", "B/B503/4", 0.93, 22, None, 1.2]
        shutil.copy(DEMO_MODEL, site.model_path)  # the gateways' opinion does not overrule the beacon's
        outdoors = [1, 0, 0, (reports.MICRODEGREES, 51_219_400, 4_402_500, 300)]
        await rig.service.settle()
        assert await shown_after(*outdoors) == ["unknown", None, None, None, 51.2194, 30]
        assert (await shown_after(2, 0, 0, (reports.NO_POINT, 0, 0, 0)))[:2] == ["unheard", None]
        assert (await shown_after(0, 0, 0, (reports.MICRODEGREES, 2**30, 0, 0)))[4] is None
        assert len(await rig.get("devices/badge/history")) == 4
