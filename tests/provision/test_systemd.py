"""The units are installed into a scratch root, and checked by systemd's own tools. None is ever started."""

import os
import pwd
import shlex
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from chirpfix import ChirpfixError
from chirpfix.cli import build_app
from chirpfix.core.output import write_atomically
from chirpfix.provision.systemd import SiteUnits
from chirpfix.site import Site

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")


@pytest.fixture
def site(tmp_path):
    with Site.create(tmp_path / "100% Süd $HOME", "EU868") as site:
        return site.folder


@pytest.fixture
def units(tmp_path):
    return tmp_path / "root/etc/systemd/system"


@pytest.fixture
def service(site, tmp_path):
    def run(*arguments, folder=site):
        words = ["service", *arguments, "--site", folder, "--root", tmp_path / "root"]
        return CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False).stdout

    return run


def settings(unit):
    return dict(line.split("=", 1) for line in unit.read_text().splitlines() if "=" in line)


def command(unit):
    return shlex.split(settings(unit)["ExecStart"].replace("%%", "%").replace("$$", "$"))


def test_systemd_accepts_and_enables_the_units(service, site, units):
    service("install", "--lan", "--udp", "1701")
    serve = units / "chirpfix-100-Sud-HOME.service"
    files = sorted(units.glob("chirpfix*"))
    checked = subprocess.run(["systemd-analyze", "verify", *files], capture_output=True, text=True)
    assert (len(files), checked.returncode) == (3, 0)
    assert "chirpfix" not in checked.stderr
    assert sorted(link.parent.name for link in units.glob("*.wants/*")) == [
        "multi-user.target.wants",
        "timers.target.wants",
    ]
    assert settings(serve)["User"] != "root"
    assert command(serve)[4:] == [
        "serve",
        "--http",
        "0.0.0.0:8700",
        "--udp",
        "0.0.0.0:1701",
        "--site",
        str(site),
    ]

    service("uninstall")
    assert not [path for path in units.rglob("*") if not path.is_dir()]
    assert (site / "site.db").exists()


def test_the_backup_units_command_makes_a_backup(service, site, units):
    service("install", "--keep", "2")
    subprocess.run(command(units / "chirpfix-100-Sud-HOME.backup.service"), check=True, cwd="/")
    assert len(list((site / "backups").iterdir())) == 1


def test_a_dry_run_shows_the_units_and_changes_nothing(service, tmp_path):
    shown = service("install", "--dry-run")
    assert shown.count("would write") == 3 and "Restart=always" in shown
    assert not (tmp_path / "root").exists()


def test_what_cannot_work_is_refused(service, site, tmp_path):
    with pytest.raises(ChirpfixError, match="is not a site"):
        service("install", folder=tmp_path)
    with pytest.raises(ChirpfixError, match="port must be 1024 or higher"):
        service("install", "--http", ":80")
    with pytest.raises(ChirpfixError, match="control character"):
        service("install", "--backups", "/srv/a\nUser=root")
    service("install")
    namesake = shutil.copytree(site, tmp_path / "other" / site.name)
    for action in ("install", "uninstall"):
        with pytest.raises(ChirpfixError, match="serves another folder"):
            service(action, folder=namesake)


@as_root
def test_the_service_runs_as_the_sites_owner_and_never_as_root(site):
    def planned():
        return "\n".join(step.description + step.content for step in SiteUnits(site).install([], site, 7))

    assert "User=chirpfix\n" in planned() and "chown --no-dereference chirpfix:" in planned()
    os.chown(site, pwd.getpwnam("nobody").pw_uid, -1)
    assert "User=nobody\n" in planned() and "chown" not in planned()


@as_root
def test_a_file_that_root_rewrites_keeps_its_owner(site):
    os.chown(site / "secrets.toml", 1234, 1234)
    write_atomically(site / "secrets.toml", b"", 0o600)
    assert (site / "secrets.toml").stat().st_uid == 1234
