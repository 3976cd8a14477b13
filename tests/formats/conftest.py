import pytest

import chirpfix


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "survey.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return chirpfix.read(path)

    return read
