import pytest

from tests.servers import chromium


@pytest.fixture(autouse=True)
def _needs_chromium():
    chromium()
