import gc
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from chirpfix.cli import build_app
from tests.servers import database_url, mosquitto, postgres, postgres_server  # noqa: F401

# Each core has a test to run already. Idle threads of OpenBLAS would spin for 0.2 s in every new process.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# As in the command: the libraries make many objects and little garbage, and searching them is slow.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def create_site(tmp_path_factory):
    """`Site.create`, but with SQLite it copies an empty site, which spares the migrations."""
    from chirpfix.site import Site  # loads NumPy, which must find OMP_NUM_THREADS set

    @cache
    def empty(name, region):  # by name, so that the sites of one test have different tokens
        with Site.create(tmp_path_factory.mktemp("empty") / name, region) as site:
            return site.folder

    def create(folder, region="EU868", database=None):
        if database:
            return Site.create(folder, region, database)
        return Site.open(shutil.copytree(empty(folder.name, region), folder))

    return create


@pytest.fixture(scope="session")
def cli():
    """Run the real command. Unless `check` is off, it must succeed."""

    def run(*arguments, check=True, **options):
        command = [sys.executable, "-m", "chirpfix", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def run():
    """Run a command in this process, which spares its imports, and return its stdout."""
    app = build_app()

    def invoke(*arguments, **options):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke
