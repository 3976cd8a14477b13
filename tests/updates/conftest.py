import pytest

from benchmarks.fleet_update import DEMO_CARD, DEMO_TABLE, make_site
from chirpfix.model.model_file import write_model


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def site(tmp_path):
    """With the demo's model."""
    with make_site(tmp_path / "site") as site:
        write_model(site.model_path, DEMO_TABLE, DEMO_CARD)
        yield site
