"""Registering, replacing and removing gateways, with their folders kept in step."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.gateway.folder import folder_files, folder_of, write_folder
from chirpfix.site import Site
from chirpfix.site.gateways import Gateway

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """What the user said about a gateway. None leaves a thing as it was."""

    board: str | None = None
    backplane: str | None = None
    antenna_gain_dbi: float | None = None
    server: str | None = None

    def over(self, site: Site, old: dict[str, Any]) -> dict[str, Any]:
        """The options to register. They are tried out first, so that a refusal registers nothing."""
        options = dict(old)
        if self.board:
            is_file = self.board.lower().endswith(".toml")
            options["board"] = str(Path(self.board).absolute()) if is_file else self.board.lower()
            if options["board"] != old.get("board"):
                options["backplane"] = None
        if self.backplane:
            options["backplane"] = self.backplane.lower()
        if self.antenna_gain_dbi is not None:
            options["antenna_gain_dbi"] = self.antenna_gain_dbi
        if self.server:  # an address is good for one network only
            options["servers"] = {**old.get("servers", {}), site.settings.network: self.server}
        if "board" in options:
            folder_files(site, "trial", "0" * 16, options)
        elif self != Hardware():
            raise ChirpfixError(
                "A backplane, antenna gain or server applies only to a gateway with a --board."
            )
        return options


def add_gateway(site: Site, name: str, eui: str | None, hardware: Hardware) -> str:
    """Returns a line with the gateway's name, EUI and folder, as do the functions below."""
    if not hardware.board and not eui:
        raise ChirpfixError(
            "Name the concentrator with --board ic880a or rak831, or give a ready-made --eui."
        )
    return _announce(site, site.gateways.add(name, eui, hardware.over(site, {})))


def replace_gateway(site: Site, name: str, eui: str | None, hardware: Hardware) -> str:
    options = hardware.over(site, site.gateways.get(name).options)
    if "board" not in options and not eui:
        raise ChirpfixError(f"Give the new hardware's --eui, or its --board: {name} has none.")
    return _announce(site, site.gateways.replace(name, eui, options))


def update_gateways(site: Site, name: str | None = None, hardware: Hardware | None = None) -> list[str]:
    """Write one gateway's folder again, or all. To be called whenever the site's network changes."""
    chosen = [site.gateways.get(name)] if name else site.gateways.all()
    ours = [
        gateway for gateway in chosen if gateway.eui and "board" in gateway.options and not gateway.removed
    ]
    if name and not ours:
        raise ChirpfixError(f"Gateway {name} has no board, or was removed. Use `chirpfix gateway replace`.")
    changes = [(gateway, (hardware or Hardware()).over(site, gateway.options)) for gateway in ours]
    lines = [_write(site, site.gateways.replace(each.name, each.eui, options)) for each, options in changes]
    if lines:
        log.info("Copy each folder to its Pi again, and run `sudo python3 gateway.py install` in it.")
    return lines


def remove_gateway(site: Site, name: str) -> Gateway:
    gateway = site.gateways.remove(name)
    if folder_of(site, gateway).exists():
        shutil.rmtree(folder_of(site, gateway))
    return gateway


def _write(site: Site, gateway: Gateway) -> str:
    return f"{gateway.name}  {gateway.eui}  {write_folder(site, gateway)}"


def _announce(site: Site, gateway: Gateway) -> str:
    if site.settings.network != "builtin":
        log.info("Register EUI %s on the network's server too, with an antenna gain of 0.", gateway.eui)
    if "board" not in gateway.options:
        return f"{gateway.name}  {gateway.eui}"
    log.info("Copy the folder to the Pi, and run `sudo python3 gateway.py install` in it.")
    return _write(site, gateway)
