import json
import shlex

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.micropython.compiler import ESP32
from chirpfix.model.model_file import write_model
from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.contents import build_beacon_folder, drawable, site_lookup
from chirpfix.provision.beacon.flash import Request, flash
from chirpfix.provision.beacon.image import official_url
from chirpfix.site import Site
from tests.firmware.beacon.tables import with_cells

T_BEAM = load_board("t-beam")


def test_the_folder_follows_the_site(site, give_model, tmp_path):
    model, device = give_model(), site.devices.add("parcel")
    site.configure(network="ttn")
    build_beacon_folder(tmp_path / "out", site, device, T_BEAM, ESP32, {"interval_s": 60})
    settings = json.loads((tmp_path / "out/settings.json").read_bytes())
    assert settings == {"format": 1, "region": "EU868", "network": "ttn", "interval_s": 60}
    lines = (line.split("\t") for line in (tmp_path / "out/places.txt").read_text().splitlines())
    assert {path: int(number) for number, path in lines} == model.card.places
    assert (tmp_path / "out/identity.json").stat().st_mode & 0o077 == 0


def test_names_are_spelt_in_the_screens_letters():
    assert drawable("Ku\u0308che/Склад/1\u20442") == "Küche/Sklad/1-2"


@pytest.mark.parametrize(("kb", "cells"), [(42, 100), (32, 800)], ids=["bytes", "cells"])
def test_an_oversized_model_is_refused_before_the_board_is_touched(site, give_model, tmp_path, kb, cells):
    model = give_model()
    write_model(site.model_path, table := with_cells(model.table, cells, kb * 1024), model.card)
    with pytest.raises(ChirpfixError, match=rf"too large for a beacon.*{len(table):,}.*--max-kb"):
        flash(site, Request(T_BEAM, str(tmp_path / "no-port")))


def test_a_model_with_another_sites_numbers_is_refused(site, give_model):
    site.places.add("Basement")
    give_model()
    with pytest.raises(ChirpfixError, match="not trained on this site"):
        site_lookup(site)


@pytest.mark.parametrize("choices", [{"interval_s": 1}, {"mode": "fast"}, {"antenna_gain_db": float("nan")}])
def test_a_setting_that_the_firmware_would_refuse(site, choices, tmp_path):
    with pytest.raises(ChirpfixError, match="must be"):
        flash(site, Request(T_BEAM, str(tmp_path / "no-port"), choices=choices))


@pytest.mark.parametrize("role", ["anchor", "listen"])
def test_pings_are_refused_by_name_where_their_rules_are_unchecked(tmp_path, role):
    with (
        Site.create(tmp_path / "india", "IN865") as site,
        pytest.raises(ChirpfixError, match=r"in IN865.*checked"),
    ):
        flash(site, Request(T_BEAM, str(tmp_path / "no-port"), choices={"role": role}))


@pytest.mark.parametrize(("kind", "address"), [("t-beam", "0x1000"), ("lilygo-t3-s3", "0x0")])
def test_dry_run_prints_commands_and_changes_nothing(site, run, kind, address):
    printed = run("flash", "--board", kind, "--dry-run", "--site", site.folder)
    lines = printed.replace("\\\n", "").splitlines()
    commands = [shlex.split(line) for line in lines if not line.startswith("#")]
    assert [command[0] for command in commands] == ["esptool"] * 2 + ["mpremote"] * 4
    assert commands[1][-2] == address and official_url(load_board(kind).processor) in printed
    assert ":main.py.new" in commands[3] and site.devices.all() == []
