"""The Pi as the installer and the check see it: paths, systemd, and the gateway's description."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

FORMAT = 3
HOME = "/opt/chirpfix-gateway"
SERVICE = "chirpfix-gateway.service"
UNIT = f"/etc/systemd/system/{SERVICE}"
SPI_DEVICE = "/dev/spidev0.0"
I2C_DEVICE = "/dev/i2c-1"
GPS_DEVICE = "/dev/serial0"  # the header's serial port, whichever of its UARTs a Pi has there
FREE_THE_GPS_PORT = "In `sudo raspi-config`, turn the serial port on and its login shell off"
RESET_SCRIPT = "reset_lgw.sh"  # the SX1302's UDP forwarder insists on this name
SECOND_CHIP_SELECT = 7  # the GPIO that SPI claims unless told that there is one device


class Fault(Exception):
    """A problem that the user can fix. The message says how."""


@dataclass(frozen=True)
class GatewayConfig:
    """gateway.json, which `chirpfix gateway` writes."""

    name: str
    eui: str
    host: str
    port: int
    station_uri: str | None
    authority: str | None
    reset_pin: int
    chip: str = "SX1301"  # that the forwarder must be built for, which for an SX1303 is the SX1302
    enable_pins: Sequence[int] = ()
    has_temperature_sensor: bool = True
    has_fine_timestamps: bool = False

    @property
    def needs_i2c(self) -> bool:
        """The SX1302's library reads a temperature sensor."""
        return self.chip == "SX1302"

    @classmethod
    def read(cls, folder: Path) -> GatewayConfig:
        path = folder / "gateway.json"
        try:
            fields = json.loads(path.read_bytes())
            version = fields.pop("format")
            if version not in range(1, FORMAT + 1):  # earlier ones lack the fields that have defaults
                raise ValueError(f"format {version} is not {FORMAT}")
            return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Fault(f"{path} is damaged ({error}). Copy the gateway's folder again.") from None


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

    def buses_are_ready(self, gateway: GatewayConfig) -> bool:
        """Whether SPI is on without holding the reset pin, and I2C too if it is needed."""
        claimed = gateway.reset_pin == SECOND_CHIP_SELECT and self.path("/dev/spidev0.1").exists()
        lacks_i2c = gateway.needs_i2c and not self.path(I2C_DEVICE).exists()
        return self.path(SPI_DEVICE).exists() and not claimed and not lacks_i2c

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    def systemctl(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run("systemctl", *([] if self.running else [f"--root={self.root}"]), *arguments)
