"""Deciding which of the site's beacons a board is."""

import hashlib
import itertools
import logging

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.transfer import Inventory
from chirpfix.site import Site
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.names import checked_name

log = logging.getLogger(__name__)


def identify(site: Site, found: Inventory, name: str | None, replace: bool, noun: str = "beacon") -> Device:
    """The beacon that the board already is, else the one called `name`, else a new one named after `noun`.

    Only with `replace` does a board lose its identity, or take one that another board carries.
    """
    devices = [device for device in site.devices.all() if device.app_key]
    name = checked_name(name, "beacon") if name else None
    named = next((device for device in devices if device.name == name), None)
    held = held_by(site, found)
    if held and name in (None, held.name):
        return held
    if found.identity and not replace:
        whose = f"not {name}" if held else "whose keys this site lacks: it is another site's, or was removed"
        raise ChirpfixError(
            f"This board is beacon {held.name if held else found.identity.name}, {whose}. "
            "To give it a new identity, add --replace."
        )
    if found.log_bytes:  # its numbers mean other places here, or it would pass for another beacon's work
        raise ChirpfixError(
            "This board holds a survey log. Run `chirpfix beacon pull` in its own site first, or add --erase."
        )
    device = named if name else site.devices.with_chip(found.chip_id)
    if device is None:
        return site.devices.add(name or _unused_name(site, noun), chip_id=_unclaimed(site, found.chip_id))
    if device.board is None:  # registered, but never yet on a board
        return device
    if device.chip_id != found.chip_id and not replace:
        raise ChirpfixError(
            f"Beacon {device.name} is another board. To shut that one out and have this one take over "
            "its name and history, add --replace."
        )
    # Its DevNonce starts again, which is safe, and acceptable to a network, only under a new key.
    log.warning("This board does not have the counters of %s, so the beacon gets a new key.", device.name)
    site.devices.remove(device.name)
    return site.devices.add(
        device.name, dev_eui=device.dev_eui, join_eui=device.join_eui, chip_id=_unclaimed(site, found.chip_id)
    )


def held_by(site: Site, found: Inventory) -> Device | None:
    """The beacon whose keys the board has."""
    return next((device for device in site.devices.all() if device.app_key and _holds(found, device)), None)


def _holds(found: Inventory, device: Device) -> bool:
    digest = hashlib.sha256(f"{device.dev_eui}{device.app_key}".encode()).hexdigest()
    return found.identity is not None and found.identity.digest == digest


def _unclaimed(site: Site, chip_id: str) -> str | None:
    """Noting the chip at once lets a flash that is cut short continue with the same beacon."""
    return None if site.devices.with_chip(chip_id) else chip_id


def _unused_name(site: Site, noun: str) -> str:
    taken = {device.name for device in site.devices.all(removed=True)}
    return next(name for number in itertools.count(1) if (name := f"{noun}-{number}") not in taken)
