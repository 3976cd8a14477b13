"""Giving a simulated board's folder what `chirpfix flash` gives a real board."""

from pathlib import Path
from typing import Any

from chirpfix.provision.beacon.boards import load_board
from chirpfix.provision.beacon.contents import build_beacon_folder, site_places, with_chip
from chirpfix.provision.beacon.inventory import record_flashing
from chirpfix.simulation.board import host_target
from chirpfix.site import Site


def flash_folder(
    site: Site, folder: Path, name: str, board: str = "heltec-lora32-v2", **choices: Any
) -> Path:
    """Fill `folder` for the beacon `name`, which is registered if it is new. `choices` are its settings."""
    device = site.devices.with_chip(name) or site.devices.add(name)
    model = build_beacon_folder(folder, site, device, load_board(board), host_target(), choices)
    places = site_places(site)
    record_flashing(
        site,
        device.name,
        chip_id=name,
        board=board,
        model=model,
        places=places,
        settings=with_chip(choices, load_board(board)),
        chosen=choices,
    )
    return folder
