import pytest
from typer.testing import CliRunner

from chirpfix.cli import build_app
from chirpfix.site import Site


@pytest.fixture
def site(tmp_path):
    with Site.create(tmp_path / "site", "EU868") as made:
        yield made


@pytest.fixture(scope="session")
def run():
    """Run a command in this process, which spares its imports, and return its stdout."""
    app = build_app()

    def invoke(*arguments, **options):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke
