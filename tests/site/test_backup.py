import signal
import stat
import subprocess
import sys
import zipfile

import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.simulation.floor import Floor
from chirpfix.site import Site, schema
from chirpfix.site.backup import back_up, back_up_rotating, restore
from chirpfix.site.labels.visits import Visit
from chirpfix.site.messages.imports import import_messages
from chirpfix.site.registers.sessions import Session


def fill(site):
    site.gateways.add("tower", options={"board": "rak831"})
    device = site.devices.add("parcel")
    site.sessions.save([Session(device.dev_eui, 1, 2, 3, bytes(16), bytes(16), 70_000, 9)])
    survey = Floor().survey(1)
    import_messages(site, survey)
    site.visits.put([Visit.new(device.number, site.places.add("Küche").number, 1, 2)])
    site.configure(stale_after_s=5, mqtt={"url": "mqtt://broker"})
    site.set_secret("mqtt_password", "swordfish")
    site.model_path.write_bytes(b"a model")


def everything(site):
    rows = {table.name: sorted(site.database.rows(table.select())) for table in schema.metadata.sorted_tables}
    settings = site.settings.model_dump(exclude={"database"})
    return rows, settings, site.secret("mqtt_password"), site.model_path.read_bytes()


@pytest.fixture
def saved(tmp_path):
    with Site.create(tmp_path / "old", "AU915") as site:
        fill(site)
        back_up(site, tmp_path / "site.backup")
    return tmp_path / "site.backup"


def test_a_site_moves_whole_to_another_folder(site, tmp_path):
    fill(site)
    back_up(site, tmp_path / "site.backup")
    assert stat.S_IMODE((tmp_path / "site.backup").stat().st_mode) == 0o600
    with restore(tmp_path / "site.backup", tmp_path / "new") as moved:
        assert everything(moved) == everything(site)
        assert moved.secret("database_password") is None
    assert (moved.folder / ".gitignore").read_text().endswith("\n*\n")


def test_a_site_moves_into_postgresql_and_takes_new_messages(saved, postgres, tmp_path):
    restore(saved, tmp_path / "new", postgres.new_database()).close()
    with Site.open(tmp_path / "new") as moved, Site.open(tmp_path / "old") as old:
        assert everything(moved) == everything(old)
        assert import_messages(moved, Floor().walk(1, 3)).added == 3


def test_the_commands_overwrite_nothing_but_a_backup(cli, saved, tmp_path):
    old = tmp_path / "old"
    cli("backup", saved, "--site", old)
    assert "is not a backup" in cli("backup", "site.db", cwd=old, check=False).stderr
    assert "already holds a site" in cli("restore", saved, "--site", old, check=False).stderr
    cli("restore", saved, "--site", tmp_path / "new")
    with Site.open(old) as before, Site.open(tmp_path / "new") as after:
        assert everything(after) == everything(before)


def test_a_damaged_backup_leaves_no_site(saved, tmp_path):
    whole = saved.read_bytes()
    flipped = whole[:3000] + bytes([whole[3000] ^ 1]) + whole[3001:]
    for damaged, cause in [(whole[:-100], "cut short"), (flipped, "damaged"), (whole[:-1] + b"2", "newer")]:
        saved.write_bytes(damaged)
        with pytest.raises(ChirpfixError, match=cause):
            restore(saved, tmp_path / "new")
        assert not list((tmp_path / "new").glob("*"))


def test_an_interrupted_restore_can_be_run_again(saved, database_url, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("chirpfix.site.backup.write_atomically", interrupt)
        restore(saved, tmp_path / "new", database_url)
    with restore(saved, tmp_path / "new", database_url) as site:
        assert len(site.messages()) == 48


def signalled(number, function, *arguments):
    """Run a command that receives a signal when it calls a function of the backup module."""
    code = (
        "import os, chirpfix.cli, chirpfix.site.backup as backup\n"
        f"backup.{function} = lambda *_, **__: os.kill(os.getpid(), {int(number)})\n"
        "chirpfix.cli.main()"
    )
    status = subprocess.run([sys.executable, "-c", code, *map(str, arguments)]).returncode
    assert status in (-number, 128 + number)


def test_a_killed_restore_is_no_site_and_can_be_run_again(saved, database_url, tmp_path):
    database = ["--database", database_url] if database_url else []
    signalled(signal.SIGKILL, "write_atomically", "restore", saved, "--site", tmp_path / "new", *database)
    with pytest.raises(ChirpfixError, match="has not finished"):
        Site.open(tmp_path / "new")
    with restore(saved, tmp_path / "new", database_url) as site, Site.open(tmp_path / "old") as old:
        assert everything(site) == everything(old)
    assert not [path for path in site.folder.iterdir() if path.is_dir()]


def test_backups_rotate_and_leave_no_keys_behind(saved, tmp_path):
    folder = tmp_path / "backups"
    command = "backup", folder, "--keep", 2, "--site", tmp_path / "old"
    signalled(signal.SIGTERM, "zipfile.ZipFile", *command)
    assert not list(folder.iterdir())
    signalled(signal.SIGKILL, "zipfile.ZipFile", *command)
    (folder / "old-00007-2099-01-01.backup").touch()  # dated by a wrong clock
    (folder / "notes.txt").touch()
    with Site.open(tmp_path / "old") as site:
        written = [back_up_rotating(site, folder, 2) for _ in range(3)]
        assert sorted(folder.iterdir()) == [folder / "notes.txt", *written[1:]]
        with restore(written[-1], tmp_path / "new") as restored:
            assert everything(restored) == everything(site)


def test_only_a_sites_own_files_are_unpacked(saved, tmp_path):
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("../stray.txt", "text")
    restore(saved, tmp_path / "new").close()
    assert not list(tmp_path.rglob("stray.txt"))
