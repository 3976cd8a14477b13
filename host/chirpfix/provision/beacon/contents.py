"""The files that a beacon should hold. `chirpfix_core.settings` describes them."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anyascii import anyascii

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.micropython.compiler import Target, compile_firmware
from chirpfix.core.output import write_atomically
from chirpfix.model.model_file import model_id
from chirpfix.provision.beacon.boards import Board
from chirpfix.site import Site
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.roles import number_anchor, ping_key
from chirpfix.site.registers.scanners import SMALL_MODEL_KB, needs_small_model, room_beside_wifi
from chirpfix.site.trainings import check_model_belongs
from chirpfix_core import settings
from chirpfix_core.layout import beacon_room
from chirpfix_core.lookup import Lookup
from chirpfix_core.pings import PING_CHANNELS

_FIRST_UNDRAWABLE = "\u0180"


def check_choices(choices: Mapping[str, Any]) -> None:
    """Refuse settings that the firmware would refuse."""
    for key, value in choices.items():
        if key not in settings.DEFAULTS:
            raise ChirpfixError(f"A beacon has no setting {key!r}.")
        if settings.is_allowed(key, value):
            continue
        if key in settings.CHOICES:
            allowed = " or ".join(map(str, settings.CHOICES[key]))
            raise ChirpfixError(f"The {key} must be {allowed}, not {value!r}.")
        low, high = settings.RANGES[key]
        raise ChirpfixError(f"The setting {key} must be from {low} to {high}, not {value}.")


def check_role(site: Site, role: str) -> None:
    region = site.settings.region
    if role != "echo" and region not in PING_CHANNELS:
        raise ChirpfixError(
            f"A board cannot have the role {role} in {region}: the rules for anchors' pings there have not "
            f"been checked. Use --role echo. Listen mode is for {', '.join(PING_CHANNELS)}."
        )


def site_lookup(site: Site, role: str = "echo") -> bytes | None:
    """The table of the site's model for `role`, or None without one. Refuses one that a beacon cannot use."""
    path = site.model_path_for(listen := role == "listen")
    if role == "anchor" or not path.exists():
        return None
    from chirpfix.model.model import load

    model = load(path)
    if not model.table:  # a model of gateways alone runs only on the host
        return None
    _check_room(path, len(model.table), model.lookup.cells)
    if model.lookup.listen != listen:
        raise ChirpfixError(f"{path} is no model for {role} mode. Run `chirpfix train --mode {role}`.")
    # Echoes, pings and the screen go by the site's numbers. Under others a beacon would show wrong rooms.
    check_model_belongs(site, path, model.table, model.card, listen=listen)
    return bytes(model.table)


def _check_room(path: Path, table_bytes: int, cells: int) -> None:
    room = max(beacon_room(cells), 0)
    if table_bytes > room:
        raise ChirpfixError(
            f"{path} is too large for a beacon: its lookup takes {table_bytes:,} bytes, and beside its "
            f"{cells:,} cells there is room for {room:,}. Train again with a lower --max-kb, or, if every "
            "cell is a place, with fewer places."
        )


def check_scanning(name: str, chosen: Mapping[str, Any], table: bytes | None) -> None:
    """Refuse a scan that this beacon cannot make beside `table`. `chosen` has its settings and its `chip`."""
    role = chosen.get("role", "echo")
    if chosen.get("scan") == "wifi" and role != "echo":
        raise ChirpfixError(f"A board with the role {role} cannot scan. Give --role echo, or --scan off.")
    if table and needs_small_model(chosen):
        cells = Lookup(table).cells
        if len(table) > (room := max(room_beside_wifi(cells), 0)):
            raise ChirpfixError(
                f"The model is too large for {name}, since Wi-Fi takes 42 kB of a classic ESP32's memory: "
                f"its lookup takes {len(table):,} bytes, and beside its {cells:,} cells there is room for "
                f"{room:,}. Run `chirpfix train --max-kb {SMALL_MODEL_KB}`, or scan with an ESP32-S3."
            )


def with_chip(choices: Mapping[str, Any], board: Board) -> dict[str, Any]:
    """The settings that the site notes. A beacon's chip decides which models it can take."""
    return {**choices, "chip": board.chip}


def site_places(site: Site) -> bytes:
    """The content of a beacon's places file. Places are in the order in which the user added them."""
    return "".join(f"{place.number}\t{drawable(place.path)}\n" for place in site.places.all()).encode()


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
    choices = dict(choices or {})
    check_choices(choices)
    role = choices.get("role", settings.DEFAULTS["role"])
    check_role(site, role)
    table = site_lookup(site, role)
    check_scanning(device.name, with_chip(choices, board), table)
    compile_firmware(folder, target)
    documents = {
        settings.BOARD_FILE: board.model_dump(exclude_none=True),
        settings.IDENTITY_FILE: {
            "format": settings.FORMAT,
            "name": drawable(device.name),
            "dev_eui": device.dev_eui,
            "join_eui": device.join_eui,
            "app_key": device.app_key,
            **_ping_identity(site, device, role),
        },
        settings.SETTINGS_FILE: {
            "format": settings.FORMAT,
            "region": site.settings.region,
            "network": site.settings.network,
            **choices,
        },
    }
    for name, document in documents.items():
        text = json.dumps(document, ensure_ascii=False, sort_keys=True)
        write_atomically(folder / name, text.encode(), 0o600)
    (folder / settings.PLACES_FILE).write_bytes(site_places(site))
    if table is None:
        (folder / settings.LOOKUP_FILE).unlink(missing_ok=True)
        return None
    (folder / settings.LOOKUP_FILE).write_bytes(table)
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
