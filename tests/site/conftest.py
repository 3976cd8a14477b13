import pytest

from chirpfix.site import Site
from tests.servers import database_url, postgres  # noqa: F401


@pytest.fixture
def site(tmp_path, database_url):  # noqa: F811
    """An empty site, on each kind of database."""
    with Site.create(tmp_path / "site", "EU868", database_url) as site:
        yield site
