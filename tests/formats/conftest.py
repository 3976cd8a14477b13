import logging

import pytest

import chirpfix


@pytest.fixture
def cases(real_data):
    return real_data / "cases"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "survey.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return chirpfix.read(path, **options)

    return read


@pytest.fixture
def notes(caplog):
    """What a command would print on stderr."""
    caplog.set_level(logging.INFO, "chirpfix")
    return caplog
