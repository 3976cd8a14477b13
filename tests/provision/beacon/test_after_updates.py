"""Flashing over USB, after updates over the air."""

import json

from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.flash import Request, flash
from chirpfix.provision.beacon.push import beacon_states, push
from chirpfix_core import updates


def test_flashing_discards_a_download_and_keeps_settings_that_came_by_downlink(site, plug_in, give_model):
    board = plug_in()
    request = Request(load_board("heltec-lora32-v2"), board.port)
    flash(site, request)
    model = give_model()
    assert push(site)[0].state == "waiting"
    for name in (*updates.FILES, "lookup.bin", "lookup.bin.new", "places.txt.new"):
        (board.folder / name).write_bytes(b"from an earlier transfer")
    settings = json.loads((board.folder / "settings.json").read_bytes())
    (board.folder / "settings.json").write_text(json.dumps(settings | {"interval_s": 600}))

    flash(site, request)
    assert not [*board.folder.glob("update.*"), *board.folder.glob("*.new")]
    assert (board.folder / "lookup.bin").read_bytes() == model.table
    (state,) = beacon_states(site)
    assert (state.state, state.settings["interval_s"]) == ("up to date", 600)
