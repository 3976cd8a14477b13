import pytest


@pytest.fixture
def site(create_site, tmp_path):
    with create_site(tmp_path / "site") as made:
        yield made
