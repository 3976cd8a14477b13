import shutil

import pytest

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.site import Site
from chirpfix.site.messages.imports import import_messages
from tests.manual.samples import FLOOR, GATEWAY_EUIS, write_samples


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    write_samples(folder := tmp_path_factory.mktemp("samples"))
    return folder


@pytest.fixture(scope="session")
def surveyed_site(tmp_path_factory, samples):
    """The simulated floor's gateways, survey and model. Tests work on copies."""
    with Site.create(tmp_path_factory.mktemp("surveyed") / "site", "EU868") as site:
        for name in sorted(GATEWAY_EUIS):  # as the model numbers them
            site.gateways.add(name, GATEWAY_EUIS[name])
        for path in sorted(FLOOR.points):
            site.places.add(path)
        import_messages(site, chirpfix.read(samples / "survey.csv", samples / "walk.csv"))
        shutil.copy(MODELS / "demo.cfx", site.model_path)
    return site.folder


@pytest.fixture
def enter(tmp_path, samples, monkeypatch):
    """Change into a folder, and copy the samples there."""

    def go(folder):
        shutil.copytree(samples, folder, dirs_exist_ok=True)
        monkeypatch.chdir(folder)

    go(tmp_path)
    return go
