import pytest


@pytest.fixture
def site(create_site, tmp_path, database_url):
    """An empty site, on each kind of database."""
    with create_site(tmp_path / "site", database=database_url) as site:
        yield site
