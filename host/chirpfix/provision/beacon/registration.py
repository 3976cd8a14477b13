"""The devices' identities and keys in the forms that network servers import."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from anyascii import anyascii

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.options import UUID, options_of
from chirpfix.site import Site
from chirpfix.site.registers.devices import NO_JOIN_EUI, Device
from chirpfix.site.registers.roles import roles_of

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
_TTN_ID = r"[a-z0-9](?:-?[a-z0-9]){2,}"  # three letters or digits; hyphens do not count
_MAX_TTN_ID, _MAX_TTN_NAME = 36, 50


def export_devices(
    site: Site,
    names: Sequence[str] | None = None,
    network: str | None = None,
    application: str | None = None,
    device_profile: str | None = None,
) -> str:
    """The import file for the named devices, or for all that send uplinks. It holds their keys.

    `network` is "ttn" or "chirpstack", by default the site's. ChirpStack needs the two UUIDs.
    """
    devices = _devices_with_keys(site, names)
    if (network or site.settings.network) != "chirpstack":
        if application or device_profile:
            raise ChirpfixError("--application and --device-profile apply only to --for chirpstack.")
        return _for_the_things_stack(devices, site)
    if not application and site.settings.network == "chirpstack":
        applications = options_of(site).applications
        application = applications[0] if len(applications) == 1 else None
    return _for_chirpstack(
        devices, _checked_uuid(application, "application"), _checked_uuid(device_profile, "device-profile")
    )


def _devices_with_keys(site: Site, names: Sequence[str] | None) -> list[Device]:
    if names:
        devices = [site.devices.get(name) for name in names]
        if keyless := [device.name for device in devices if not device.app_key]:
            raise ChirpfixError(f"The site has no key for {keyless[0]}.")
        return devices
    anchors = {number for number, flashed in roles_of(site).items() if flashed.role == "anchor"}
    devices = [device for device in site.devices.all() if device.app_key and device.number not in anchors]
    if not devices:
        raise ChirpfixError("The site has no beacons yet. Flash one, or use `chirpfix beacon add`.")
    return devices


def _for_the_things_stack(devices: Sequence[Device], site: Site) -> str:
    """The console's "The Things Stack JSON": one object after another, not an array."""
    # Over the whole site, so that devices exported on different days cannot get the same ID.
    uses = Counter(_slug(device.name) for device in site.devices.all())
    lines = []
    for device in devices:
        slug = _slug(device.name)
        usable = re.fullmatch(_TTN_ID, slug) and len(slug) <= _MAX_TTN_ID and uses[slug] == 1
        # As 1.0.4 the server would refuse a bought tag's random DevNonces. As 1.0.3 it takes either kind.
        is_bought = not device.board and device.join_eui != NO_JOIN_EUI
        record = {
            "ids": {
                "device_id": slug if usable else f"eui-{device.dev_eui}",
                "dev_eui": str(device.dev_eui).upper(),
                "join_eui": str(device.join_eui).upper(),
            },
            "name": device.name[:_MAX_TTN_NAME],
            "lorawan_version": "MAC_V1_0_3" if is_bought else "MAC_V1_0_4",
            "lorawan_phy_version": "RP002_V1_0_3",
            "frequency_plan_id": _TTN_PLANS[site.settings.region],
            "supports_join": True,
            "root_keys": {"app_key": {"key": str(device.app_key).upper()}},
        }
        lines.append(json.dumps(record) + "\n")
    return "".join(lines)


def _for_chirpstack(devices: Sequence[Device], application: str, device_profile: str) -> str:
    """For each device, the bodies of the API's two calls: create the device, then its keys."""
    records = [
        {
            "device": {
                "devEui": device.dev_eui,
                "joinEui": device.join_eui,
                "name": device.name,
                "applicationId": application,
                "deviceProfileId": device_profile,
            },
            # ChirpStack keeps a LoRaWAN 1.0 AppKey in the field that 1.1 calls NwkKey.
            "deviceKeys": {"devEui": device.dev_eui, "nwkKey": device.app_key},
        }
        for device in devices
    ]
    return json.dumps(records, indent=2) + "\n"


def _checked_uuid(text: str | None, option: str) -> str:
    uuid = (text or "").strip().lower()
    if not re.fullmatch(UUID, uuid):
        thing = option.replace("-", " ")
        raise ChirpfixError(f"ChirpStack needs --{option} UUID: the id that its page shows for the {thing}.")
    return uuid


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", anyascii(name).lower()).strip("-")
