"""The two files that a user may edit: the site's settings and, apart from them, its secrets."""

from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel, Field, RootModel, field_validator

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.core.regions import checked_region
from chirpfix.core.urls import is_server_url
from chirpfix.formats.toml import Section

OWNER_ONLY = 0o600


class Mqtt(Section):
    """Where positions are published. The broker's password is the secret `mqtt_password`."""

    url: str
    topic: str = Field("chirpfix", pattern=r"^[\w-]+(/[\w-]+)*$")
    discovery_prefix: str = Field("homeassistant", pattern=r"^([\w-]+(/[\w-]+)*)?$")
    # With "chosen", Home Assistant is told only of the devices that were chosen for it.
    discovery: Literal["all", "chosen"] = "all"

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not is_server_url(url, "mqtt", allow_user=True):
            raise ValueError("it must be mqtt://USER@HOST:PORT or mqtts://..., without a password")
        return url


class Traccar(Section):
    """Where positions are forwarded: Traccar's OsmAnd port, such as http://traccar.lan:5055."""

    url: str = Field(pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$")


class Retraining(Section):
    """How often the service retrains, and how far back it uses GPS labels and sensors' messages."""

    every_days: float = Field(default=7, gt=0, le=36500)
    window_days: float = Field(default=90, gt=0, le=36500)


class Settings(Section):
    format: Literal[1] = 1
    region: str
    database: str | None = None
    network: str = "builtin"
    stale_after_s: float = Field(900, gt=0)
    away_after_s: float = Field(3600, gt=0)
    battery_low_percent: int = Field(20, ge=0, le=90)
    retention_days: float | None = Field(None, ge=1, le=36500)
    network_options: dict[str, Any] = Field({})
    mqtt: Mqtt | None = None
    traccar: Traccar | None = None
    retraining: Retraining | None = None

    @field_validator("region", mode="before")
    @classmethod
    def _check_region(cls, region: object) -> object:
        try:
            return checked_region(region) if isinstance(region, str) else region
        except ChirpfixError as error:
            raise ValueError(str(error)) from None


class Secrets(RootModel[dict[str, str]]):
    """Passwords, API keys and tokens by name."""


def write_toml(path: Path, document: BaseModel) -> None:
    values = {name: value for name, value in document.model_dump(exclude_none=True).items() if value != {}}
    write_atomically(path, tomli_w.dumps(values).encode(), OWNER_ONLY)
