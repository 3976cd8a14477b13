"""The files that a beacon should hold. firmware/beacon/settings.py defines them."""

from __future__ import annotations

import json
import sys
import unicodedata
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from anyascii import anyascii

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import gateway_key
from chirpfix.core.micropython.compiler import Target, compile_firmware
from chirpfix.core.output import write_atomically
from chirpfix.core.paths import FIRMWARE
from chirpfix.model.model_file import model_id
from chirpfix.provision.beacon.boards import Board
from chirpfix.site import Site
from chirpfix.site.devices import Device
from chirpfix.site.roles import anchor_numbers, number_anchor, ping_key
from chirpfix_core.layout import BEACON_BYTES

LISTENER_BYTES = BEACON_BYTES - 4096  # listen mode takes more of the heap
_FIRST_UNDRAWABLE = "\u0180"


@cache
def layout() -> ModuleType:
    """The firmware's settings module, with its file names and limits. A wheel carries it only as data."""
    package = sys.modules["chirpfix_beacon"] = ModuleType("chirpfix_beacon")
    package.__path__ = [str(FIRMWARE / "beacon")]
    return import_module("chirpfix_beacon.settings")


def check_choices(choices: Mapping[str, Any]) -> None:
    for key, value in choices.items():
        if key not in layout().DEFAULTS:
            raise ChirpfixError(f"A beacon has no setting {key!r}.")
        if value not in layout().CHOICES.get(key, (value,)):
            allowed = " or ".join(map(str, layout().CHOICES[key]))
            raise ChirpfixError(f"The {key} must be {allowed}, not {value!r}.")
        if key in layout().RANGES:
            low, high = layout().RANGES[key]
            if not low <= value <= high:
                raise ChirpfixError(f"The setting {key} must be from {low} to {high}, not {value}.")


def site_lookup(site: Site, role: str = "echo") -> bytes | None:
    """The table of the site's model for `role`, or None without one. Refuses one that a beacon cannot use."""
    path = site.model_path_for(listen := role == "listen")
    if role == "anchor" or not path.exists():
        return None
    from chirpfix.model.model import load

    model = load(path)
    limit = LISTENER_BYTES if listen else BEACON_BYTES
    if len(model.table) > limit:
        raise ChirpfixError(
            f"{path} is too large for a beacon: its lookup takes {len(model.table):,} bytes, and "
            f"there is room for {limit:,}. Train again with `chirpfix train --max-kb 32`."
        )
    if model.lookup.listen != listen:
        raise ChirpfixError(f"{path} is no model for {role} mode. Run `chirpfix train --mode {role}`.")
    # Echoes, pings and the screen go by the site's numbers. Under others a beacon would show wrong rooms.
    gateways = {key: gateway.number for key, gateway in site.gateways.by_key().items()}
    if listen:
        gateways = {gateway_key(name): n for name, n in anchor_numbers(site, former=True).items()}
    places = site.place_numbers()
    strangers = [name for name, n in model.card.gateways.items() if gateways.get(gateway_key(name)) != n]
    strangers += [place for place, n in model.card.places.items() if places.get(place) != n]
    if strangers:
        raise ChirpfixError(
            f"{path} was not trained for this site, which numbers {strangers[0]!r} differently. "
            "Bring its survey into the site, and run `chirpfix train` there."
        )
    return bytes(model.table)


def build_beacon_folder(
    folder: Path,
    site: Site,
    device: Device,
    board: Board,
    target: Target,
    choices: Mapping[str, Any] | None = None,
) -> str | None:
    """Fill `folder` with all that `device` should hold, and return the id of its model, if it has one.

    `choices` override the firmware's default settings. A state/ already in `folder` is left alone.
    """
    files, choices = layout(), dict(choices or {})
    check_choices(choices)
    role = choices.get("role", files.DEFAULTS["role"])
    table = site_lookup(site, role)
    compile_firmware(folder, target)
    documents = {
        files.BOARD_FILE: board.model_dump(exclude_none=True),
        files.IDENTITY_FILE: {
            "format": files.FORMAT,
            "name": drawable(device.name),
            "dev_eui": device.dev_eui,
            "join_eui": device.join_eui,
            "app_key": device.app_key,
            **_ping_identity(site, device, role),
        },
        files.SETTINGS_FILE: {
            "format": files.FORMAT,
            "region": site.settings.region,
            "network": site.settings.network,
            **choices,
        },
    }
    for name, document in documents.items():
        text = json.dumps(document, ensure_ascii=False, sort_keys=True)
        write_atomically(folder / name, text.encode(), 0o600)
    # In the order of their numbers, which is the order in which the user listed them.
    lines = (f"{place.number}\t{drawable(place.path)}\n" for place in site.places.all())
    (folder / files.PLACES_FILE).write_bytes("".join(lines).encode())
    if table is None:
        (folder / files.LOOKUP_FILE).unlink(missing_ok=True)
        return None
    (folder / files.LOOKUP_FILE).write_bytes(table)
    return model_id(table)


def _ping_identity(site: Site, device: Device, role: str) -> dict[str, str | int]:
    if role == "echo" or not device.number:  # a dry run's device has no number, and registers nothing
        return {}
    return {
        "ping_key": ping_key(site),
        **({"anchor": number_anchor(site, device)} if role == "anchor" else {}),
    }


def drawable(text: str) -> str:
    """`text` in the letters that the screen has. A spelt-out character never adds a level to a path."""
    return "".join(
        letter if letter < _FIRST_UNDRAWABLE else anyascii(letter).replace("/", "-")
        for letter in unicodedata.normalize("NFC", text)
    )
