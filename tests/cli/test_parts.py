"""`locate` and `convert` work through a large file in parts."""

import io

import pytest
from typer.testing import CliRunner

import chirpfix
from chirpfix.cli import build_app
from chirpfix.cli import model as commands
from chirpfix.formats.csv_out import write_csv
from tests.service.rig import DEMO_MODEL, FLOOR


def as_csv(table):
    write_csv(table, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("command", ["convert", "locate", "locate --track"])
def test_the_parts_make_up_the_whole_table(tmp_path, monkeypatch, command):
    monkeypatch.setattr("chirpfix.core.messages.MESSAGES_PER_PART", 50)
    monkeypatch.setattr(commands, "_LARGE_BYTES", 1000)
    (path := tmp_path / "survey.csv").write_bytes(as_csv(FLOOR.survey(10, days=[1]).receptions()))
    messages = chirpfix.read(path)
    assert len(messages) > 200
    if command == "convert":
        files, whole = [path], messages.receptions()
    else:
        files, whole = (
            [DEMO_MODEL, path],
            chirpfix.load(DEMO_MODEL).locate(messages, track="track" in command),
        )
    assert CliRunner().invoke(build_app(), [*command.split(), *map(str, files)]).stdout_bytes == as_csv(whole)
