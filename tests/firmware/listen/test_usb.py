"""Flashing the roles and pulling a log, through the real mpremote."""

import json

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon import pull as pulling
from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.flash import Request, flash
from chirpfix.provision.beacon.programs import Programs
from chirpfix.site import Site
from chirpfix.site.messages.fingerprints import read_fingerprints
from chirpfix.site.registers.roles import anchor_numbers, ping_key
from tests.firmware.listen.rig import log_of

HELTEC = load_board("heltec-lora32-v2")


def test_an_anchor_keeps_its_number_through_a_new_key(site, plug_in, cli, run):
    def flashed(*options):
        done = cli("flash", "--board", HELTEC.name, "--port", board.port, "--site", site.folder, *options)
        assert "self-test passed" in done.stdout and ping_key(site) not in done.stdout + done.stderr
        return json.loads((board.folder / "identity.json").read_bytes())

    def listed():
        row = json.loads(run("beacon", "list", "--json", "--site", site.folder))[-1]
        return row["name"], row["role"], row["state"]

    board = plug_in()
    first = flashed("--role", "anchor")
    assert listed() == ("anchor-1", "anchor 7", "up to date")
    run("beacon", "new-key", "--site", site.folder)
    assert listed()[2] == "needs flashing"
    second = flashed()
    assert second["anchor"] == first["anchor"] == 7
    assert second["ping_key"] == ping_key(site) != first["ping_key"]


def test_a_log_is_deleted_only_once_it_is_stored(site, model, plug_in, monkeypatch, tmp_path, run):
    board = plug_in()
    model.save(site.model_path_for(True))
    flash(site, Request(HELTEC, board.port, "badge", {"role": "listen"}))
    assert (board.folder / "lookup.bin").read_bytes() == model.table
    write = (
        f"with open('state/survey.log', 'wb') as f: f.write(bytes.fromhex('{log_of(1, 2, count=8).hex()}'))"
    )
    Programs(board.port).mpremote("exec", write)

    with Site.create(tmp_path / "other", "EU868") as other:
        with pytest.raises(ChirpfixError, match="badge, of another site"):
            pulling.pull(other, board.port)
        with pytest.raises(ChirpfixError, match="holds a survey log"):
            flash(other, Request(HELTEC, board.port, replace=True))

    def store_and_fail(*arguments, store=pulling.store_log):
        store(*arguments)
        raise ChirpfixError("the database went away")

    with monkeypatch.context() as patched, pytest.raises(ChirpfixError, match="went away"):
        patched.setattr(pulling, "store_log", store_and_fail)
        pulling.pull(site, board.port)
    printed = run("beacon", "pull", "--port", board.port, "--json", "--site", site.folder)
    assert json.loads(printed) == {"added": 0, "repeated": 16, "damaged": 0}
    assert pulling.pull(site, board.port) == (0, 0, 0)
    assert len(read_fingerprints(site)) == 16


def test_a_dry_run_numbers_no_anchor(site, run):
    run("flash", "--board", "t-beam", "--role", "anchor", "--dry-run", "--site", site.folder)
    assert len(site.devices.all()) == 6 and not site.secret("ping_key")


def test_a_replaced_anchor_keeps_its_number(site, plug_in):
    site.devices.flashed("tower", chip_id="the old board", board=HELTEC.name, model=None)
    before, board = anchor_numbers(site), plug_in()
    flash(site, Request(HELTEC, board.port, "tower", {"role": "anchor"}, replace=True))
    assert json.loads((board.folder / "identity.json").read_bytes())["anchor"] == before["anchor:tower"]
    assert anchor_numbers(site) == before
