"""Training the site's model, and keeping the last one."""

import asyncio
import subprocess
import sys
from dataclasses import replace

import filelock
import polars as pl
import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.model.model_file import write_model
from chirpfix.site.backup import back_up, restore
from chirpfix.site.messages.imports import import_messages
from chirpfix.survey import training_process
from chirpfix.survey.models import go_back, options_in_use, summary, train_site
from chirpfix.survey.progress import survey_progress
from chirpfix.training.recipe import load_recipe
from tests.service.rig import FLOOR, asynchronous, running, until


def test_the_last_model_is_kept_and_confused_places_are_noted(site, model, tmp_path):
    quick = load_recipe("default").model_copy(update={"steps": (300, 300)})
    swapped = pl.col("place").replace({"A/A501/1": "B/B503/4", "B/B503/4": "A/A501/1"})
    import_messages(site, FLOOR.survey(20, days=[0]))
    import_messages(site, FLOOR.survey(20, days=[1]).with_columns(place=swapped))
    with pytest.raises(ChirpfixError, match="no earlier model"):
        go_back(site)
    write_model(site.model_path, b"another lookup", model.card)
    earlier = site.model_path.read_bytes()
    train_site(site, recipe=quick, max_kb=30)
    assert options_in_use(site) == {"recipe": quick, "max_kb": 30}
    train_site(site, **options_in_use(site))  # the same model again must not push the earlier one out
    assert site.previous_model_path.read_bytes() == earlier
    confused = {place.place: place.confused_with for place in survey_progress(site).places if place.needs}
    assert confused["A/A501/1"][0].startswith("B/B503") and confused["B/B503/4"][0].startswith("A/A501")
    assert len(confused) < 12

    assert summary(site, site.model_path).older_than_labels is False
    site.places.add("Unvisited", x=1, y=1)
    assert summary(site, site.model_path).older_than_labels is False
    site.places.add("A/A501/1", x=1, y=1)
    assert summary(site, site.model_path).older_than_labels is True

    back_up(site, tmp_path / "backup")
    with restore(tmp_path / "backup", tmp_path / "restored") as restored:
        go_back(restored)
        assert restored.model_path.read_bytes() == earlier
        go_back(restored, to=summary(restored, restored.model_path).id)  # a second tap
        assert restored.model_path.read_bytes() == earlier
        assert summary(restored, restored.previous_model_path) == summary(site, site.model_path)
    with filelock.FileLock(site.folder / "train.lock"), pytest.raises(ChirpfixError, match="already"):
        train_site(site)


def test_the_button_trains_with_the_recipe_and_budget_of_the_model_in_use(site, model, monkeypatch):
    given = []
    monkeypatch.setattr("chirpfix.survey.models.train_site", lambda _, progress, **rest: given.append(rest))
    monkeypatch.setattr("os.nice", lambda _: None)
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)
    training_process.main(str(site.folder))
    write_model(site.model_path, bytes(100_000), replace(model.card, recipe="indoor-paper", max_kb=0))
    training_process.main(str(site.folder))
    assert given == [{}, {"recipe": "indoor-paper", "max_kb": 98}]


@asynchronous
async def test_the_button_says_why_it_cannot_train(site):
    async with running(site) as rig:
        await rig.http.post("/api/model/train")
        while (training := (await rig.get("pulse"))["training"])["running"]:
            await asyncio.sleep(0.1)
    assert "No message has a label" in training["error"]


@asynchronous
async def test_a_restart_during_training_is_reported(site):
    async with running(site) as rig:
        await rig.http.post("/api/model/train")
        await until(lambda: site.state.load("training"))
    async with running(site) as rig:
        assert "restarted during the last training" in (await rig.get("pulse"))["training"]["error"]


def test_the_server_does_not_import_tensorflow():
    code = "import sys, chirpfix.web.server; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
