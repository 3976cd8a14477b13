"""A classic ESP32 that scans gets a model that fits beside Wi-Fi, or a refusal."""

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.updates import Status
from chirpfix.evaluation import holdout
from chirpfix.model.model_file import write_model
from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.flash import Request, flash
from chirpfix.provision.beacon.push import push
from chirpfix.simulation.flashing import flash_folder
from chirpfix.simulation.floor import Floor
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey.models import options_in_use
from chirpfix.training import pipeline
from tests.firmware.beacon.tables import with_cells


def test_flashing_tests_the_scan_and_training_then_leaves_room_for_it(site, plug_in, capsys):
    request = Request(load_board("heltec-lora32-v2"), plug_in().port, choices={"scan": "wifi"})
    assert options_in_use(site) == {}
    device = flash(site, request)
    assert "a scan keeps 0 access points" in capsys.readouterr().out
    site.updates.record_statuses({device.number: Status(0, 0, 0, None, {"interval_s": 600})})
    assert options_in_use(site) == {"max_kb": 7}


@pytest.mark.parametrize(("cells", "kb"), [(48, 12), (320, 8)])
def test_a_model_that_does_not_fit_is_refused_over_usb_and_the_air(site, give_model, tmp_path, cells, kb):
    flash_folder(site, tmp_path / "classic", "classic", scan="wifi")
    flash_folder(site, tmp_path / "s3", "s3", "heltec-lora32-v3", scan="wifi")
    model = give_model()
    write_model(site.model_path, with_cells(model.table, cells, kb * 1024), model.card)
    with pytest.raises(ChirpfixError, match=r"Wi-Fi takes 42 kB.*train --max-kb 7"):
        flash(site, Request(load_board("heltec-lora32-v2"), "no port", choices={"scan": "wifi"}))
    with pytest.raises(ChirpfixError, match="too large for classic"):
        push(site)
    assert [beacon.state for beacon in push(site, ["s3"])] == ["waiting"]


def test_only_an_echo_beacon_scans(site):
    choices = {"scan": "wifi", "role": "listen"}
    with pytest.raises(ChirpfixError, match="role listen cannot scan"):
        flash(site, Request(load_board("heltec-lora32-v3"), "no port", choices=choices))


@pytest.mark.parametrize(
    ("words", "kb"),
    [("evaluate", 7), ("train", 7), ("train -o other.cfx", 7), ("evaluate --max-kb 20", 20)],
)
def test_every_training_on_the_site_keeps_to_the_same_budget(site, run, tmp_path, monkeypatch, words, kb):
    def stop(_, max_kb, **options):
        raise ChirpfixError(f"asked for {max_kb:g} kB")

    for module in (pipeline, holdout):
        monkeypatch.setattr(module, "run_training", stop)
    monkeypatch.chdir(site.folder)
    flash_folder(site, tmp_path / "classic", "classic", scan="wifi")
    import_messages(site, Floor().survey(2))
    with pytest.raises(ChirpfixError, match=f"asked for {kb} kB"):
        run(*words.split())
