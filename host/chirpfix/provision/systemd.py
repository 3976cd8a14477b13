"""The systemd units that serve a site from boot and back it up daily, and installing them."""

import os
import pwd
import re
import shlex
import stat
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from anyascii import anyascii

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.site.folder import DATABASE_FILE, SECRETS_FILE, SETTINGS_FILE

SERVICE_USER = "chirpfix"  # made for a site that belongs to root

_UNIT_FOLDER = "etc/systemd/system"
_SITE_FILES = (SETTINGS_FILE, SECRETS_FILE, f"{DATABASE_FILE}*", "*.cfx", "*.json", "*.lock")


class Step(NamedTuple):
    description: str
    run: Callable[[], object]
    content: str = ""  # of the file that it writes


@dataclass(frozen=True)
class SiteUnits:
    """The units of the site in `folder`, on the system whose files are below `root`."""

    folder: Path
    root: Path = Path("/")

    @property
    def name(self) -> str:
        return "-".join(["chirpfix", *re.findall(r"\w+", anyascii(self.folder.name))])[:100]

    @property
    def user(self) -> str:
        """The site's owner, unless that is root."""
        status = self.folder.stat()
        try:
            return pwd.getpwuid(status.st_uid).pw_name if status.st_uid else SERVICE_USER
        except KeyError:
            raise ChirpfixError(
                f"{self.folder} belongs to user {status.st_uid}, who has no account here."
            ) from None

    def install(self, serve_options: Sequence[str], backups: Path, keep: int) -> list[Step]:
        """The steps that install the units or bring them up to date, and restart the service."""
        if not (self.folder / SETTINGS_FILE).is_file():
            raise ChirpfixError(
                f"{self.folder} is not a site: it has no {SETTINGS_FILE}. Name one with --site."
            )
        self._check_name_is_ours()
        steps = self._handing_over(backups) if self._is_this_system else []
        texts = self._serve_unit(serve_options, backups), self._backup_unit(backups, keep), self._timer_unit()
        for path, text in zip(self._paths, texts, strict=True):
            steps.append(Step(f"write {path}", partial(_write, path, text), text))
        if not self._is_this_system:
            return [*steps, self._systemctl("enable", *self._enabled)]
        return [
            *steps,
            self._systemctl("daemon-reload"),
            self._systemctl("enable", *self._enabled),
            self._systemctl("restart", *self._enabled),
        ]

    def uninstall(self) -> list[Step]:
        """The steps that stop and remove the units. The site, its backups and its user stay."""
        self._check_name_is_ours()
        present = [path for path in self._paths if path.exists()]
        steps = [Step(f"remove {path}", path.unlink) for path in present]
        if enabled := [path.name for path in present if path.name in self._enabled]:
            steps.insert(
                0, self._systemctl("disable", *(["--now"] if self._is_this_system else []), *enabled)
            )
        if steps and self._is_this_system:
            steps.append(self._systemctl("daemon-reload"))
        return steps

    def obstacle(self) -> str | None:
        """Why the units cannot be installed or removed just now, if they cannot."""
        if self._is_this_system and not Path("/run/systemd/system").is_dir():
            return "This system does not run systemd. Start `chirpfix serve` with its own service manager."
        if self._is_this_system and os.geteuid():
            return (
                f"This needs root. Run it again as: sudo {shlex.join([sys.executable, *sys.orig_argv[1:]])}"
            )
        return None

    def unreachable_folder(self, backups: Path) -> Path | None:
        """A folder that would keep a new user from the site, the backups or the program, such as /root."""
        if self.user != SERVICE_USER or not self._is_this_system:
            return None
        for path in (
            self.folder,
            backups,
            Path(sys.executable),
            Path(sys.executable).resolve(),
            Path(__file__),
        ):
            for parent in path.parents:
                is_closed = (
                    parent.exists() and parent.stat().st_uid == 0 and not parent.stat().st_mode & stat.S_IXOTH
                )
                if is_closed and parent != self.folder:
                    return parent
        return None

    @property
    def _is_this_system(self) -> bool:
        return self.root == Path("/")

    @property
    def _paths(self) -> list[Path]:
        endings = (".service", ".backup.service", ".backup.timer")
        return [self.root / _UNIT_FOLDER / (self.name + ending) for ending in endings]

    @property
    def _enabled(self) -> list[str]:
        return [f"{self.name}.service", f"{self.name}.backup.timer"]

    def _check_name_is_ours(self) -> None:
        unit = self._paths[0]
        if unit.exists() and _command_line(["--site", self.folder]) + "\n" not in unit.read_text():
            raise ChirpfixError(
                f"{unit} serves another folder of the same name. Uninstall that one, or rename this one."
            )

    def _handing_over(self, backups: Path) -> list[Step]:
        """The steps that give the site and the folder of backups to the service's user."""
        steps, owned = [], []
        if self.folder.stat().st_uid == 0:
            if SERVICE_USER not in {account.pw_name for account in pwd.getpwall()}:
                home = f"/var/lib/{SERVICE_USER}"
                steps.append(
                    _program("useradd", "--system", "--create-home", "--home-dir", home, SERVICE_USER)
                )
            owned = [self.folder, *sorted(path for name in _SITE_FILES for path in self.folder.glob(name))]
        if not backups.exists():
            steps.append(Step(f"make the folder {backups}", partial(backups.mkdir, 0o700, parents=True)))
        if not backups.exists() or (owned and backups.is_relative_to(self.folder)):
            owned.append(backups)
        if owned:
            steps.append(_program("chown", "--no-dereference", f"{self.user}:", *map(str, owned)))
        return steps

    def _systemctl(self, *arguments: str) -> Step:
        return _program("systemctl", *([] if self._is_this_system else [f"--root={self.root}"]), *arguments)

    def _service_section(self, arguments: Sequence[object], backups: Path) -> str:
        command = [sys.executable, "-P", "-m", "chirpfix", *arguments, "--site", self.folder]
        return f"""\
[Service]
User={self.user}
ExecStart={_command_line(command)}
UMask=0077
NoNewPrivileges=true
CapabilityBoundingSet=
ProtectSystem=full
ReadWritePaths={_quoted(self.folder)} {_quoted(f"-{backups}")}
"""

    def _serve_unit(self, options: Sequence[str], backups: Path) -> str:
        return f"""\
[Unit]
Description=chirpfix site ({self.name})
Wants=network-online.target
After=network-online.target postgresql.service
RequiresMountsFor={_quoted(self.folder)}
StartLimitIntervalSec=0

{self._service_section(["serve", *options], backups)}\
KillMode=mixed
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
"""

    def _backup_unit(self, backups: Path, keep: int) -> str:
        return f"""\
[Unit]
Description=Backup of a chirpfix site ({self.name})
After=postgresql.service
RequiresMountsFor={_quoted(self.folder)} {_quoted(backups)}

{self._service_section(["backup", backups, "--keep", keep], backups)}\
Type=oneshot
Nice=10
IOSchedulingClass=idle
"""

    def _timer_unit(self) -> str:
        return f"""\
[Unit]
Description=Daily backup of a chirpfix site ({self.name})

[Timer]
OnCalendar=03:00
Persistent=true

[Install]
WantedBy=timers.target
"""


def _quoted(value: object) -> str:
    """One word in a unit file, in which % begins a placeholder."""
    text = str(value)
    if not text.isprintable() or "\\" in text:
        raise ChirpfixError(
            f"{text!r} cannot be written into a unit file: it has a backslash or a control character."
        )
    text = text.replace("%", "%%")
    return text if re.fullmatch(r"[\w/.:=-]+", text) else '"' + text.replace('"', '\\"') + '"'


def _command_line(words: Sequence[object]) -> str:
    """systemd would expand $NAME in a command's arguments."""
    return " ".join(_quoted(word).replace("$", "$$") for word in words)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode(), 0o644)


def _program(*command: str) -> Step:
    def run() -> None:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise ChirpfixError(f"`{shlex.join(command)}` failed: {done.stderr.strip()}")

    return Step(f"run {shlex.join(command)}", run)
