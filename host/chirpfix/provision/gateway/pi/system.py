"""The Pi as the installer and the check see it: paths, systemd, and the gateway's description."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

FORMAT = 1
HOME = "/opt/chirpfix-gateway"
SERVICE = "chirpfix-gateway.service"
UNIT = f"/etc/systemd/system/{SERVICE}"
SPI_DEVICE = "/dev/spidev0.0"
SECOND_CHIP_SELECT = 7  # the GPIO that SPI claims unless told that there is one device


class Fault(Exception):
    """Something that the user can mend. Its text says how."""


@dataclass(frozen=True)
class Gateway:
    """gateway.json, which `chirpfix gateway` writes."""

    name: str
    eui: str
    host: str
    port: int
    station_uri: str | None
    authority: str | None
    reset_pin: int

    @classmethod
    def read(cls, folder: Path) -> Gateway:
        path = folder / "gateway.json"
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] != FORMAT:
                raise ValueError(f"format {fields['format']} is not {FORMAT}")
            return cls(**{name: fields[name] for name in cls.__dataclass_fields__})
        except (ValueError, KeyError, TypeError) as error:
            raise Fault(f"{path} is damaged ({error}). Copy the gateway's folder again.") from None


def is_station(program: str) -> bool:
    return "station" in Path(program).name


@dataclass(frozen=True)
class Pi:
    """The running system, or one that is mounted under `root`."""

    root: Path = Path("/")

    @property
    def running(self) -> bool:
        return self.root == Path("/")

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def can_run(self, program: str) -> bool:
        return self.path(program).is_file() and os.access(self.path(program), os.X_OK)

    def boot_config(self) -> Path:
        # Since Bookworm, /boot/config.txt is only a note that points to the first of these.
        for name in ("/boot/firmware/config.txt", "/boot/config.txt"):
            if self.path(name).is_file():
                return self.path(name)
        raise Fault(f"There is no config.txt in {self.path('/boot')}. Is this Raspberry Pi OS?")

    def installed_forwarder(self) -> str | None:
        record = self.path(HOME) / "forwarder"
        return record.read_text().strip() if record.exists() else None

    def spi_is_ready(self, reset_pin: int) -> bool:
        claimed = reset_pin == SECOND_CHIP_SELECT and self.path("/dev/spidev0.1").exists()
        return self.path(SPI_DEVICE).exists() and not claimed

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    def systemctl(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run("systemctl", *([] if self.running else [f"--root={self.root}"]), *arguments)
