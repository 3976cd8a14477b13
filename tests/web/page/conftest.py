import shutil

import pytest


@pytest.fixture(autouse=True)
def _needs_chromium():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
