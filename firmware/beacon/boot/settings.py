"""Reading and checking the files that flashing wrote. chirpfix_core/settings.py describes them."""

from chirpfix_core.lorawan.regions import REGIONS
from chirpfix_core.settings import CHOICES, DEFAULTS, FORMAT, IDENTITY_FILE, RANGES, SETTINGS_FILE, is_allowed

from ..documents import bad_settings, read_json
from ..fault import Fault


class Settings:
    """identity.json and settings.json, checked."""

    def __init__(self) -> None:
        identity, chosen = read_json(IDENTITY_FILE), read_json(SETTINGS_FILE)
        for key, default in DEFAULTS.items():
            chosen.setdefault(key, default)
        for key in list(CHOICES) + list(RANGES):
            if not is_allowed(key, chosen.get(key)):
                raise bad_settings(key)
        if not isinstance(chosen.get("network"), str):
            raise bad_settings("network")
        self.role: str = chosen["role"]
        try:
            self.name: str = identity["name"]
            self.dev_eui = bytes.fromhex(identity["dev_eui"])
            self.join_eui = bytes.fromhex(identity["join_eui"])
            self.app_key = bytes.fromhex(identity["app_key"])
            self.ping_key = bytes(16) if self.role == "echo" else bytes.fromhex(identity["ping_key"])
            self.anchor: int = identity["anchor"] if self.role == "anchor" else 1
            sizes = (len(self.dev_eui), len(self.join_eui), len(self.app_key), len(self.ping_key))
            if identity["format"] != FORMAT or sizes != (8, 8, 16, 16) or not 0 < self.anchor < 4096:
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise bad_settings(IDENTITY_FILE) from None
        self.report: bool = chosen["report"]
        self.scans = self.role == "echo" and chosen["scan"] == "wifi"
        self.region = REGIONS[chosen["region"]]
        if self.role != "echo":
            _check_pings_are_allowed(self.region.name)
        self.network: str = chosen["network"]
        self.fair_use = self.network == "ttn"
        self.is_tracker = chosen["mode"] == "tracker"
        self.interval_ms = int(chosen["interval_s"]) * 1000
        self.antenna_gain_db: float = chosen["antenna_gain_db"]
        self.sub_band = int(chosen["sub_band"])
        self.first_channel_hz = self.region.join_channels(self.sub_band)[0]
        self.burst = int(chosen["burst"])


def _check_pings_are_allowed(region: str) -> None:
    from chirpfix_core.pings import PING_CHANNELS

    if region not in PING_CHANNELS:
        raise Fault("Not allowed", f"The rules for pings in {region} have not been checked.")
