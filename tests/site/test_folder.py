import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import chirpfix
from chirpfix.core.errors import ChirpfixError
from chirpfix.site import Site, schema


def test_init_makes_a_site_that_only_its_owner_can_read(cli, tmp_path):
    cli("init", tmp_path, "--region", "us915")
    with Site.open(tmp_path) as site:
        site.devices.add("parcel")
        assert site.settings.region == "US915"
        private = [file for file in tmp_path.iterdir() if file.name != ".gitignore"]
        assert {"secrets.toml", "site.db", "site.db-wal"} <= {file.name for file in private}
        assert {stat.S_IMODE(file.stat().st_mode) for file in private} == {0o600}
    assert "already holds a site" in cli("init", tmp_path, "--region", "EU868", check=False).stderr


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_sees_no_keys_but_still_sees_the_users_files(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "notes.txt").touch()
    with Site.create(tmp_path, "EU868"), Site.create(tmp_path / "own", "EU868"):
        listing = ["git", "ls-files", "--others", "--exclude-standard"]
        seen = subprocess.run(listing, cwd=tmp_path, capture_output=True, text=True).stdout.split()
    assert seen == [".gitignore", "notes.txt"]


def test_migrations_build_the_schema_that_the_code_uses(site):
    assert site.database.revision() == schema.REVISION
    with site.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_newer_database_is_refused(site):
    with site.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ChirpfixError, match="newer chirpfix"):
        Site.open(site.folder)


def test_the_database_password_is_a_secret(postgres, tmp_path):
    url = postgres.new_database()
    Site.create(tmp_path / "a", "EU868", url).close()
    assert postgres.password not in (tmp_path / "a" / "chirpfix.toml").read_text()
    Site.open(tmp_path / "a").close()
    with pytest.raises(ChirpfixError, match="already holds a site"):
        Site.create(tmp_path / "b", "EU868", url)
    with pytest.raises(ChirpfixError, match="password authentication failed") as refusal:
        Site.create(tmp_path / "b", "EU868", url.replace(postgres.password, "hunter2"))
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('region = "EU433"', "region: .*EU868"),
        ("region = EU868", "line 1"),
        ('region = "EU868"\nstale_after = 5', "stale_after: no such setting"),
        ('region = "EU868"\nformat = 2', "format"),
        ('region = "EU868"\n[mqtt]\nurl = "mqtt://me:hunter2@broker"', "mqtt.url: .*without a password"),
        ('region = "EU868"\n[mqtt]\nurl = "mqtt://broker:99999"', "mqtt.url"),
    ],
)
def test_mistakes_in_the_settings_are_named(tmp_path, text, cause):
    (tmp_path / "chirpfix.toml").write_text(text)
    with pytest.raises(ChirpfixError, match=cause) as refusal:
        Site.open(tmp_path)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_saved_on_windows_are_read(tmp_path, encoding):
    Site.create(tmp_path, "EU868").close()
    (tmp_path / "chirpfix.toml").write_bytes('region = "au915"\r\n'.encode(encoding))
    with Site.open(tmp_path) as site:
        assert site.settings.region == "AU915"


def test_a_lost_or_damaged_database_is_reported_and_not_replaced(tmp_path):
    Site.create(tmp_path, "EU868").close()
    (tmp_path / "site.db").write_bytes(b"not a database" * 100)
    with pytest.raises(ChirpfixError, match="not a database"):
        Site.open(tmp_path)
    (tmp_path / "site.db").unlink()
    with pytest.raises(FileNotFoundError):
        Site.open(tmp_path)


def test_only_the_site_holds_its_database():
    """import-linter sees imports, but not what is reached through a `Site`."""
    package = Path(chirpfix.__file__).parent
    outside = [path for path in package.rglob("*.py") if package / "site" not in path.parents]
    assert len(outside) > 100
    assert [
        path for path in outside if re.search(r"(?<!settings)\._?database\b", path.read_text("utf-8"))
    ] == []
