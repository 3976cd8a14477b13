import pytest

import chirpfix
from tests.service.rig import DEMO_MODEL


@pytest.fixture(scope="session")
def model():
    return chirpfix.load(DEMO_MODEL)


@pytest.fixture
def new_site(create_site, tmp_path, model):
    """Makes a site with the demo model's gateways and places, but without the model."""
    sites = []

    def make(database=None, name="site"):
        sites.append(site := create_site(tmp_path / name, database=database))
        for name in sorted(model.card.gateways, key=model.card.gateways.get):
            site.gateways.add(name)
        for path in sorted(model.card.places, key=model.card.places.get):
            site.places.add(path)
        return site

    yield make
    for site in sites:
        site.close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def hooked(site):
    """A site that takes ChirpStack's webhooks."""
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    return site
