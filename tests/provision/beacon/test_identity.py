import hashlib
import json
import uuid

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.identity import identify
from chirpfix.provision.beacon.transfer import HeldIdentity, Inventory


def board(chip, holding=None):
    digest = holding and hashlib.sha256(f"{holding.dev_eui}{holding.app_key}".encode()).hexdigest()
    identity = holding and HeldIdentity(name=holding.name, digest=digest)
    return Inventory(chip_id=chip, mpy=0, free_bytes=0, identity=identity)


def flashed(site, found, name=None, replace=False):
    device = identify(site, found, name, replace)
    return site.devices.flashed(device.name, chip_id=found.chip_id, board="t-beam", model=None)


def test_each_new_board_gets_its_own_keys(site):
    first, second = flashed(site, board("a")), flashed(site, board("b"))
    assert (first.name, second.name) == ("beacon-1", "beacon-2")
    assert first.dev_eui != second.dev_eui and first.app_key != second.app_key


def test_a_beacon_added_beforehand_keeps_its_keys(site):
    added = site.devices.add("parcel")
    assert flashed(site, board("a"), "parcel").app_key == added.app_key


def test_an_erased_board_never_restarts_its_nonces_under_the_old_key(site):
    old = flashed(site, board("a"))
    new = flashed(site, board("a"))
    assert (new.number, new.name, new.dev_eui) == (old.number, old.name, old.dev_eui)
    assert new.app_key != old.app_key


def test_a_name_moves_to_another_board_only_on_request(site):
    old = flashed(site, board("a"), "parcel")
    with pytest.raises(ChirpfixError, match="is another board"):
        flashed(site, board("b"), "parcel")
    assert site.devices.get("parcel") == old
    new = flashed(site, board("b"), "parcel", replace=True)
    assert new.number == old.number and new.app_key != old.app_key
    with pytest.raises(ChirpfixError, match="keys this site lacks"):
        flashed(site, board("a", old))


def test_a_board_loses_its_identity_only_on_request(site):
    old = flashed(site, board("a"), "parcel")
    with pytest.raises(ChirpfixError, match="is beacon parcel, not trolley"):
        flashed(site, board("a", old), "trolley")
    trolley = flashed(site, board("a", old), "trolley", replace=True)
    assert trolley.dev_eui != old.dev_eui
    site.devices.remove("trolley")
    with pytest.raises(ChirpfixError, match="was removed"):
        flashed(site, board("a", trolley))
    assert flashed(site, board("a", trolley), replace=True).name == "beacon-1"


def test_beacon_commands(site, run, tmp_path):
    def beacon(*arguments):
        return run("beacon", *arguments, "--site", site.folder)

    keys = json.loads(beacon("add", "Paket Süd", "--json"))
    short = site.devices.add("B2")
    site.devices.add("lost")
    beacon("remove", "lost")
    listing = beacon("list")
    assert "removed" in listing and keys["dev_eui"] in listing and keys["app_key"] not in listing

    first, second = map(json.loads, beacon("export").splitlines())
    assert first["ids"] == {
        "device_id": "paket-sud",
        "dev_eui": keys["dev_eui"].upper(),
        "join_eui": "0" * 16,
    }
    assert first["root_keys"]["app_key"]["key"] == keys["app_key"].upper()
    assert (first["lorawan_version"], first["frequency_plan_id"]) == ("MAC_V1_0_4", "EU_863_870_TTN")
    assert second["ids"]["device_id"] == f"eui-{short.dev_eui}"  # ids need three characters

    ids = ["--application", str(uuid.UUID(int=1)), "--device-profile", str(uuid.UUID(int=2))]
    beacon("export", "B2", "--for", "chirpstack", *ids, "-o", tmp_path / "keys.json")
    (record,) = json.loads((tmp_path / "keys.json").read_text())
    assert record["deviceKeys"] == {"devEui": short.dev_eui, "nwkKey": short.app_key}
    assert (tmp_path / "keys.json").stat().st_mode & 0o077 == 0
