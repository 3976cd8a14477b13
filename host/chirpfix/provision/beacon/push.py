"""Queueing a site's model, places and settings for its beacons. The live service sends them."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.updates import FRAGMENT_BYTES, compress_contents, encode_package
from chirpfix.model.model_file import model_id, read_model
from chirpfix.networks.things_stack import DOWNLINKS_A_DAY
from chirpfix.provision.beacon.boards import board_names, load_board
from chirpfix.provision.beacon.contents import check_choices, check_scanning, site_lookup, site_places
from chirpfix.site import Site
from chirpfix.site.registers import updates as stored
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.roles import Role, roles_of
from chirpfix.site.registers.updates import Package, Update
from chirpfix_core.settings import DEFAULTS
from chirpfix_core.updates import SETTING_NAMES

MAX_PACKAGE_BYTES = 128 * 1024  # the largest lookup and some 20,000 places
_NEEDS_FLASHING = "Its firmware takes no updates over the air. Flash it over USB once."
_NO_TRIAL = "Its firmware may not start with a new model, and would then fall silent. Flash it over USB once."

State = Literal["up to date", "outdated", "waiting", "sending", "installing", "failed", "needs flashing"]


@dataclass(frozen=True)
class BeaconState:
    """What a beacon runs, and how far an update has come. `note` says what the user has to do."""

    name: str
    role: str
    model: str | None
    site_model: str | None
    state: State
    needs_push: bool = False  # also during a transfer, if the site's model or places have changed since
    received_bytes: int = 0
    total_bytes: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    pending_settings: dict[str, Any] = field(default_factory=dict)
    note: str | None = None


class _Beacon(NamedTuple):
    device: Device
    role: str
    update: Update | None  # None for firmware that takes no updates


def beacon_states(site: Site, names: Sequence[str] = ()) -> list[BeaconState]:
    """The state of the named beacons, or of every beacon that has been flashed."""
    places = stored.places_digest(site_places(site))

    @cache
    def site_model(role: str) -> str | None:
        path = site.model_path_for(role == "listen")
        table = read_model(path)[0] if path.exists() else b""  # a model of gateways alone has no lookup
        return model_id(table) if table else None

    return [_state(beacon, site_model(beacon.role), places) for beacon in _beacons(site, names)]


def push(site: Site, names: Sequence[str] = ()) -> list[BeaconState]:
    """Queue the site's model and places for the named beacons, or for all. Returns their states.

    A beacon that has them is left alone, and one that is receiving them carries on. A beacon that needs
    flashing is an error if it is named, and is otherwise skipped.

        for beacon in push(site, ["parcel-1"]):
            print(beacon.name, beacon.state, beacon.total_bytes)
    """
    _check_downlinks(site)
    beacons = _beacons(site, names)
    if not beacons:
        raise ChirpfixError("The site has no beacons yet. Flash one over USB first.")
    if names:
        _check_firmware(beacons)
    places = site_places(site)
    digest = stored.places_digest(places)
    tables = {role: site_lookup(site, role) or b"" for role in {b.role for b in beacons if b.update}}
    models = {role: model_id(table) if table else None for role, table in tables.items()}
    package_with = cache(lambda table: _package(table, places))
    wanted = {}
    for device, role, update in beacons:
        if update and _would_be_stranded(device, update, models[role]):
            if names:
                raise ChirpfixError(f"{device.name}: {_NO_TRIAL}")
        elif update and _needs_push(device, update, models[role], digest):
            # A package that is on its way may still be installed, so its successor always brings a lookup.
            has_model = device.model == models[role] and not update.package
            check_scanning(device.name, update.settings, tables[role])
            wanted[device.number] = package_with(b"" if has_model else tables[role])
    if wanted and site.settings.network == "ttn":
        downlinks = max(math.ceil(len(package.content) / FRAGMENT_BYTES) for package in wanted.values())
        raise ChirpfixError(
            f"The Things Network allows a beacon {DOWNLINKS_A_DAY} downlinks a day, which its echoes need, "
            f"and this update takes at least {downlinks + 1}. Flash the beacons over USB."
        )
    site.updates.queue_packages(wanted)
    return beacon_states(site, names)


def cancel_push(site: Site, names: Sequence[str] = ()) -> list[BeaconState]:
    """Stop sending to the named beacons, or to all. One that has every fragment still installs them."""
    site.updates.cancel_packages([beacon.device.number for beacon in _beacons(site, names)])
    return beacon_states(site, names)


def change_settings(site: Site, names: Sequence[str], changes: Mapping[str, Any]) -> list[BeaconState]:
    """Queue new settings for the named beacons, and return their states. Nothing is queued on an error.

    change_settings(site, ["parcel-1"], {"interval_s": 600, "mode": "tracker"})
    """
    if not names or not changes:
        raise ChirpfixError(
            "Name at least one beacon and one setting, as in `beacon set NAME --interval 600`."
        )
    check_choices(changes)
    if others := sorted(changes.keys() - set(SETTING_NAMES)):
        raise ChirpfixError(f"The setting {others[0]} can be changed only by flashing over USB.")
    _check_downlinks(site)
    beacons = _beacons(site, names)
    _check_firmware(beacons)
    for device, role, _ in beacons:
        if changes.get("report") and role != "listen":
            raise ChirpfixError(
                f"Only a listening beacon reports its position, and {device.name} is not one."
            )
    site.updates.queue_settings([beacon.device.number for beacon in beacons], changes)
    return beacon_states(site, names)


def _beacons(site: Site, names: Sequence[str]) -> list[_Beacon]:
    roles, updates = roles_of(site), site.updates.all()
    devices = {
        device.number: device for device in (map(site.devices.get, names) if names else site.devices.all())
    }
    beacons = []
    for number, device in devices.items():
        role = roles.get(number, Role()).role
        if device.board and not device.removed and role != "anchor":
            beacons.append(_Beacon(device, role, updates.get(number)))
        elif names and device.removed:
            raise ChirpfixError(f"{device.name} was removed from the site.")
        elif names and device.board:
            raise ChirpfixError(f"{device.name} is an anchor, which never joins the network.")
        elif names:
            raise ChirpfixError(
                f"{device.name} was not flashed with chirpfix's firmware, so it takes no updates."
            )
    return beacons


def _needs_push(device: Device, update: Update, model: str | None, places_digest: str) -> bool:
    """Whether the beacon will lack this model or these places, even with what is on its way to it."""
    package = update.package
    if package:
        return model not in (None, package.model or device.model) or package.places != places_digest
    return model not in (None, device.model) or update.places != places_digest


def _would_be_stranded(device: Device, update: Update, model: str | None) -> bool:
    """Whether the beacon would install this model without a trial, on a chip that may lack the memory for it.

    Flashing has noted the chip only since the firmware tries models out.
    """
    return "chip" not in update.settings and model not in (None, device.model) and not _is_s3(device.board)


@cache
def _is_s3(board: str | None) -> bool:
    """The site does not keep the file of a user's own board, which therefore counts as a classic ESP32."""
    return board in board_names() and load_board(str(board)).chip == "esp32s3"


def _check_firmware(beacons: Sequence[_Beacon]) -> None:
    for beacon in beacons:
        if beacon.update is None:
            raise ChirpfixError(f"{beacon.device.name}: {_NEEDS_FLASHING}")


def _check_downlinks(site: Site) -> None:
    if site.settings.network == "chirpstack" and site.settings.network_options.get("webhook_only"):
        raise ChirpfixError(
            "Downlinks reach ChirpStack only through MQTT, and this site uses only its webhook. "
            "See `chirpfix network set --help`."
        )


def _package(table: bytes, places: bytes) -> Package:
    # Every push gets an id of its own, so that a beacon's answer to an earlier one is never mistaken for it.
    package_id = 1 + secrets.randbelow(2**32 - 1)
    content = encode_package(package_id, compress_contents(table, places))
    if len(content) > MAX_PACKAGE_BYTES:
        raise ChirpfixError(
            f"The model and places take {len(content):,} bytes, and at most {MAX_PACKAGE_BYTES:,} go over "
            "the air. Flash the beacons over USB."
        )
    return Package(package_id, model_id(table) if table else None, stored.places_digest(places), content)


def _state(beacon: _Beacon, site_model: str | None, site_places_digest: str) -> BeaconState:
    device, role, update = beacon
    if update is None:
        return BeaconState(
            device.name, role, device.model, site_model, "needs flashing", note=_NEEDS_FLASHING
        )
    settings = {name: update.settings.get(name, DEFAULTS[name]) for name in SETTING_NAMES}
    total = len(update.package.content) if update.package else 0
    needs_push = _needs_push(device, update, site_model, site_places_digest)
    state: State
    note = None
    if update.package:
        state = "installing" if update.received >= total else "sending" if update.received else "waiting"
    elif _would_be_stranded(device, update, site_model):
        state, note, needs_push = "needs flashing", _NO_TRIAL, False
    elif not needs_push:
        state = "up to date"
    elif update.error:
        state, note = "failed", update.error
    else:
        state = "outdated"
    if role == "listen" and not settings["report"] and (state == "waiting" or update.pending_settings):
        note = "It sends no reports, so the network cannot reach it. Hold its button on the Position page."
    return BeaconState(
        device.name,
        role,
        device.model,
        site_model,
        state,
        needs_push,
        update.received,
        total,
        settings,
        update.pending_settings,
        note,
    )
