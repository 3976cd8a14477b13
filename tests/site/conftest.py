import pytest

from chirpfix.site import Site


@pytest.fixture
def site(tmp_path, database_url):
    """An empty site, on each kind of database."""
    with Site.create(tmp_path / "site", "EU868", database_url) as site:
        yield site
