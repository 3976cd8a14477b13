"""The names of the LoRaWAN regions that a site can be in, and why some others are refused."""

import re

from chirpfix.core.errors import ChirpfixError
from chirpfix_core.lorawan.regions import REGIONS

_ALIASES = {"AS923-1": "AS923"}
_LISTEN_BEFORE_TALK = "requires listen-before-talk, which neither the beacons nor the gateway files implement"
_REFUSED = {
    r"(AS923.*)?(JP|JAPAN).*": f"Japan {_LISTEN_BEFORE_TALK}",
    r"KR.*|.*KOREA": f"South Korea {_LISTEN_BEFORE_TALK}",
}


def checked_region(name: str) -> str:
    """The region's usual spelling: `checked_region("as923_2")` is "AS923-2"."""
    region = re.sub(r"[\s_]+", "-", name.strip().upper())
    region = _ALIASES.get(region, region)
    if region in REGIONS:
        return region
    for pattern, reason in _REFUSED.items():
        if re.fullmatch(pattern, region):
            raise ChirpfixError(f"chirpfix would not be lawful in region {region}: {reason}")
    raise ChirpfixError(f"the region must be one of {', '.join(REGIONS)}, not {name!r}")
