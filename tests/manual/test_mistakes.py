"""What a newcomer is likely to try works, or says what to do."""

import io
import shutil

import httpx
import numpy as np
import polars as pl
import pytest

import chirpfix
from chirpfix import ChirpfixError
from chirpfix.core.geometry import distance_m
from chirpfix.core.paths import MODELS
from chirpfix.provision.beacon import image as images
from chirpfix.provision.beacon.chips import ESP32
from tests.manual.samples import ASSETS
from tests.provision.beacon.conftest import image  # noqa: F401


@pytest.fixture
def site(enter, surveyed_site, tmp_path):
    enter(shutil.copytree(surveyed_site, tmp_path / "site"))
    return tmp_path / "site"


def test_a_sites_model_locates_a_log_that_names_gateways_by_eui(run, site, caplog):
    run("import", "uplinks.json")
    found = pl.read_csv(io.StringIO(run("locate", "model.cfx", "uplinks.json", "--track", "--latest")))
    assert [place[:6] for place in found["place"][:2]] == [place[:6] for place in ASSETS.values()]
    assert found["time"][0].endswith("08:01:10Z")
    assert "heard" not in caplog.text

    run("locate", MODELS / "demo.cfx", "uplinks.json")
    assert "No gateway of the model heard 256 of 256 messages" in caplog.text


@pytest.mark.parametrize("more", [[], ["-o", "model.cfx"], ["-o", "../other.cfx", "--site", "../site"]])
def test_a_model_of_files_does_not_replace_the_sites(run, site, more):
    with pytest.raises(ChirpfixError, match="`chirpfix import` the files"):
        run("train", "survey.csv", *more)
    assert (site / "model.cfx").read_bytes() == (MODELS / "demo.cfx").read_bytes()


def test_a_log_and_a_track_lead_on_to_the_next_step(run, site):
    (site / "unlabelled.csv").write_text(run("convert", "uplinks.json"))  # without the gateways' coordinates
    with pytest.raises(ChirpfixError, match="`import` and `label`"):
        run("train", "unlabelled.csv", "-o", "log.cfx")
    with pytest.raises(ChirpfixError, match="`chirpfix import` the log first"):
        run("label", "drive.gpx")
    run("import", "uplinks.json")
    with pytest.raises(ChirpfixError, match=r"no device 'van'.* came from: van-tracker \(240\), bin"):
        run("label", "drive.gpx", "--device", "van")


def test_prepare_keeps_an_image_and_says_what_is_missing(run, image, tmp_path, monkeypatch):  # noqa: F811
    def offline(*_, **__):
        raise httpx.ConnectError("no route")

    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(images, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(httpx, "stream", offline)
    with pytest.raises(ChirpfixError, match=r"Not ready for flash.*--image"):
        run("prepare")
    official, other = tmp_path / images.official_url(ESP32).rpartition("/")[2], tmp_path / "v1.22.bin"
    for file in (official, other):
        file.write_bytes(image)
    with pytest.raises(ChirpfixError, match="Another version"):
        run("prepare", "--image", other)
    run("prepare", "--image", official)
    official.unlink()
    assert run("prepare").count("Ready for") == 2
    assert images.official_image(ESP32).read_bytes() == image


def test_estimators_take_metres_and_any_marker_for_not_heard(samples):
    town = chirpfix.read(samples / "antwerp.csv")
    X, y, degrees = town.rssi_matrix(), chirpfix.metres(town), town.table["longitude", "latitude"].to_numpy()
    assert distance_m(y[1:], y[:-1], False) == pytest.approx(
        distance_m(degrees[1:], degrees[:-1], True), 0.01
    )
    assert (chirpfix.metres(town[:5], town) == y[:5]).all()
    with pytest.raises(ChirpfixError, match="looks like degrees"):
        chirpfix.peers.BrayCurtis().fit(X, degrees)
    expected = chirpfix.peers.BrayCurtis().fit(X[::2], y[::2]).predict(X[1::2])
    for marked in (np.nan_to_num(X, nan=marker) for marker in (-200, 0, 100)):
        assert (chirpfix.peers.BrayCurtis().fit(marked[::2], y[::2]).predict(marked[1::2]) == expected).all()


def test_compare_refuses_what_would_give_meaningless_scores(samples):
    floor, town = (chirpfix.read(samples / name) for name in ("survey.csv", "antwerp.csv"))
    with pytest.raises(ChirpfixError, match="another kind of label"):
        chirpfix.compare(floor, town)
    with pytest.raises(ChirpfixError, match="has not seen"):
        chirpfix.compare(floor, model=chirpfix.load(MODELS / "demo.cfx"))
    with pytest.raises(ChirpfixError, match=r"chirpfix\.read"):
        chirpfix.compare("survey.csv")
