import pytest

from chirpfix.site import Site


@pytest.fixture
def site(tmp_path):
    with Site.create(tmp_path / "site", "EU868") as made:
        yield made
