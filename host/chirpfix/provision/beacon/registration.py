"""The beacons' identities in the forms that network servers import."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from anyascii import anyascii

from chirpfix.site.devices import Device

_TTN_PLANS = {
    "EU868": "EU_863_870_TTN",
    "US915": "US_902_928_FSB_2",
    "AU915": "AU_915_928_FSB_2",
    "AS923": "AS_923",
    "AS923-2": "AS_923_2",
    "AS923-3": "AS_923_3",
    "AS923-4": "AS_923_4",
    "IN865": "IN_865_867",
}
_TTN_ID_LENGTH, _TTN_NAME_LENGTH = 36, 50


def for_the_things_stack(devices: Sequence[Device], region: str) -> str:
    """The console's "The Things Stack JSON": one object after another, not an array."""
    slugs = [_slug(device.name) for device in devices]
    uses, lines = Counter(slugs), []
    for device, slug in zip(devices, slugs, strict=True):
        usable = 3 <= len(slug) <= _TTN_ID_LENGTH and uses[slug] == 1
        record = {
            "ids": {
                "device_id": slug if usable else f"eui-{device.dev_eui}",
                "dev_eui": str(device.dev_eui).upper(),
                "join_eui": str(device.join_eui).upper(),
            },
            "name": device.name[:_TTN_NAME_LENGTH],
            "lorawan_version": "MAC_V1_0_4",
            "lorawan_phy_version": "RP002_V1_0_3",
            "frequency_plan_id": _TTN_PLANS[region],
            "supports_join": True,
            "root_keys": {"app_key": {"key": str(device.app_key).upper()}},
        }
        lines.append(json.dumps(record) + "\n")
    return "".join(lines)


def for_chirpstack(devices: Sequence[Device]) -> str:
    """For each beacon, the bodies of the API's two calls: create the device, then its keys."""
    records = [
        {
            "device": {"devEui": device.dev_eui, "joinEui": device.join_eui, "name": device.name},
            # ChirpStack keeps a LoRaWAN 1.0 AppKey in the field that 1.1 calls NwkKey.
            "deviceKeys": {"devEui": device.dev_eui, "nwkKey": device.app_key},
        }
        for device in devices
    ]
    return json.dumps(records, indent=2) + "\n"


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", anyascii(name).lower()).strip("-")
