"""Installing and removing the gateway's service."""

from __future__ import annotations

import getpass
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from .forwarder import find_forwarder, is_station
from .system import HOME, RESET_SCRIPT, SECOND_CHIP_SELECT, SERVICE, UNIT, Fault, GatewayConfig, Pi

_I2C_MODULE = "/etc/modules-load.d/chirpfix-gateway.conf"
_SYSTEM_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_BEGIN, _END = b"# chirpfix-gateway begin", b"# chirpfix-gateway end"
_OUR_BOOT_LINES = re.compile(rb"\r?\n" + _BEGIN + rb".*?" + _END + rb"(\r?\n\Z)?", re.DOTALL)

_UNIT_TEXT = f"""\
[Unit]
Description=LoRaWAN gateway for chirpfix
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/python3 -B -u {HOME}/gateway.py run
Restart=always
RestartSec=10
PrivateTmp=yes
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""
_RESET_TEXT = f"#!/bin/sh\nexec /usr/bin/python3 -B {HOME}/gateway.py reset\n"
_MODES = {"tc.key": 0o600, RESET_SCRIPT: 0o755}


@dataclass
class Changes:
    """Makes each change that is still needed and prints it. A dry run only prints."""

    pi: Pi
    dry_run: bool
    made: int = 0

    def _announce(self, change: str) -> bool:
        print(f"would {change}" if self.dry_run else change)
        self.made += 1
        return not self.dry_run

    def write(self, path: Path, content: bytes, mode: int = 0o644) -> None:
        if (path.exists() and path.read_bytes() == content) or not self._announce(f"write {path}"):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.new")  # a half-written config.txt could stop the Pi booting
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    def remove(self, path: Path) -> None:
        if path.exists() and self._announce(f"remove {path}"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def systemctl(self, *arguments: str) -> None:
        if self._announce(f"run systemctl {' '.join(arguments)}"):
            done = self.pi.systemctl(*arguments)
            if done.returncode:
                raise Fault(f"systemctl {' '.join(arguments)} failed: {done.stderr.strip()}")


def install(changes: Changes, folder: Path, forwarder: str | None, key_file: Path | None) -> None:
    os.umask(0o022)  # Basics Station does not run as root, and must be able to read its files
    pi, gateway = changes.pi, GatewayConfig.read(folder)
    home = pi.path(HOME)
    # Everything that can be refused is checked before the first change.
    program = find_forwarder(pi, gateway, forwarder)
    boot_config = pi.boot_config()
    own = ["station.conf", "tc.uri"] if is_station(program) else ["global_conf.json", "local_conf.json"]
    code = ["gateway.py", *(f"pi/{module.name}" for module in sorted(folder.glob("pi/*.py")))]
    files = {name: (folder / name).read_bytes() for name in ["gateway.json", *own, *code]}
    files["forwarder"] = f"{program}\n".encode()
    files[RESET_SCRIPT] = _RESET_TEXT.encode()
    if is_station(program) and (gateway.station_uri or "").startswith("wss:"):
        files["tc.trust"] = (gateway.authority or "").encode() or pi.path(_SYSTEM_CERTIFICATES).read_bytes()
        files["tc.key"] = _authorization(changes, gateway, key_file)

    for name, content in files.items():
        changes.write(home / name, content, _MODES.get(name, 0o644))
    for name in ("station.conf", "tc.uri", "tc.trust", "tc.key", "global_conf.json", "local_conf.json"):
        if name not in files:
            changes.remove(home / name)
    changes.write(boot_config, _with_buses(boot_config.read_bytes(), gateway))
    if gateway.needs_i2c:
        changes.write(pi.path(_I2C_MODULE), b"i2c-dev\n")
    else:
        changes.remove(pi.path(_I2C_MODULE))
    changes.write(pi.path(UNIT), _UNIT_TEXT.encode())
    if pi.systemctl("is-enabled", SERVICE).returncode:
        changes.systemctl("enable", SERVICE)
    ready = pi.buses_are_ready(gateway)
    if pi.running and ready and (changes.made or pi.systemctl("is-active", SERVICE).returncode):
        changes.systemctl("daemon-reload")
        changes.systemctl("restart", SERVICE)
    if not changes.dry_run:
        print(f"Gateway {gateway.name} ({gateway.eui}) is installed, with {program}.")
        print(
            f"{'Next' if ready else 'Reboot to apply config.txt. Then'}: sudo python3 {HOME}/gateway.py check"
        )


def uninstall(changes: Changes) -> None:
    """Undo `install`. The forwarder is the user's, and stays."""
    pi = changes.pi
    if pi.path(UNIT).exists():
        changes.systemctl("disable", *(["--now"] if pi.running else []), SERVICE)
        changes.remove(pi.path(UNIT))
        if pi.running:
            changes.systemctl("daemon-reload")
    changes.remove(pi.path(HOME))
    changes.remove(pi.path(_I2C_MODULE))
    changes.write(pi.boot_config(), _OUR_BOOT_LINES.sub(b"", pi.boot_config().read_bytes()))
    if not changes.made:
        print("Nothing was installed.")


def _with_buses(config: bytes, gateway: GatewayConfig) -> bytes:
    lines = [b"[all]", b"dtparam=spi=on"]  # [all], since the file may end inside a section for another model
    if gateway.needs_i2c:
        lines.append(b"dtparam=i2c_arm=on")
    if gateway.reset_pin == SECOND_CHIP_SELECT:
        lines.append(b"dtoverlay=spi0-1cs")
    ours = b"\n".join([b"", _BEGIN, *lines, _END])
    return config if ours in config else _OUR_BOOT_LINES.sub(b"", config) + ours + b"\n"


def _authorization(changes: Changes, gateway: GatewayConfig, key_file: Path | None) -> bytes:
    """The contents of tc.key. The key is asked for on the Pi, so that the copied folder holds no secret."""
    home = changes.pi.path(HOME)
    if key_file:
        key = key_file.read_text("utf-8-sig", "replace").strip()
    elif (home / "tc.key").exists() and GatewayConfig.read(home).station_uri == gateway.station_uri:
        return (home / "tc.key").read_bytes()
    elif changes.dry_run:
        return b""
    elif sys.stdin.isatty():
        key = getpass.getpass("The gateway's API key, with the right to link as a gateway: ").strip()
    else:
        raise Fault("Basics Station needs the gateway's API key. Give it with --key-file FILE.")
    if not re.fullmatch(r"NNSXS(\.[A-Z0-9]+){2}", key):
        raise Fault("That is not an API key of The Things Stack, which looks like NNSXS.XXXX.YYYY.")
    return f"Authorization: Bearer {key}\r\n".encode()
