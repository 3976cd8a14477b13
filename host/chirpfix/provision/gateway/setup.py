"""Registering, replacing and removing gateways, with their folders kept in step."""

import logging
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.uplink import gateway_position
from chirpfix.provision.gateway.folder import folder_files, folder_of, write_folder
from chirpfix.site import Site
from chirpfix.site.registers.gateways import Gateway

log = logging.getLogger(__name__)

Coordinates = tuple[float, float]


@dataclass(frozen=True)
class Hardware:
    """What the user said about a gateway. None keeps the present value."""

    board: str | None = None
    backplane: str | None = None
    antenna_gain_dbi: float | None = None
    server: str | None = None

    def merged_with(self, site: Site, old: dict[str, Any]) -> dict[str, Any]:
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


def parse_coordinates(text: str) -> Coordinates:
    """Read `--at`: latitude and longitude in decimal degrees, such as "51.2194,4.4025"."""
    try:
        latitude, longitude = map(float, re.split(r"\s*[,;]\s*|\s+", text.strip().replace("\u2212", "-")))
    except ValueError:
        raise ChirpfixError(
            f"Give --at as LAT,LON in degrees with a decimal point, such as 51.2194,4.4025, not {text!r}."
        ) from None
    if gateway_position(latitude, longitude) == (None, None):
        raise ChirpfixError(
            f"--at {text} is no gateway's position. Latitude comes first, from -90 to 90, and longitude "
            "is from -180 to 180. Networks use 0,0 to mean unknown."
        )
    return latitude, longitude


def add_gateway(
    site: Site, name: str, eui: str | None, hardware: Hardware, at: Coordinates | None = None
) -> str:
    """Returns a line with the gateway's name, EUI and folder, as do the functions below."""
    options = hardware.merged_with(site, {})
    if hardware.board or eui:
        gateway = site.gateways.add(name, eui, options)
        if at:
            _place(site, gateway.name, at)
        return _announce(site, gateway)
    if at:  # a gateway that only a network or a file names
        return _place(site, name, at)
    raise ChirpfixError("Name the concentrator with --board, or give the --eui of a ready-made gateway.")


def replace_gateway(site: Site, name: str, eui: str | None, hardware: Hardware) -> str:
    options = hardware.merged_with(site, site.gateways.get(name).options)
    if "board" not in options and not eui:
        raise ChirpfixError(f"Give the new hardware's --eui, or its --board: {name} has none.")
    return _announce(site, site.gateways.replace(name, eui, options))


def update_gateways(
    site: Site, name: str | None = None, hardware: Hardware | None = None, at: Coordinates | None = None
) -> list[str]:
    """Write one gateway's folder again, or all. To be called whenever the site's network changes.

    A new position alone changes no folder, and so is allowed for any gateway.
    """
    hardware = hardware or Hardware()
    if at:
        if not name:
            raise ChirpfixError("Name the gateway that --at applies to.")
        name = site.gateways.get(name).name
        lines = update_gateways(site, name, hardware) if hardware != Hardware() else []
        return [*lines, _place(site, name, at)]
    chosen = [site.gateways.get(name)] if name else site.gateways.all()
    ours = [
        gateway for gateway in chosen if gateway.eui and "board" in gateway.options and not gateway.removed
    ]
    if name and not ours:
        raise ChirpfixError(f"Gateway {name} has no board, or was removed. Use `chirpfix gateway replace`.")
    changes = [(gateway, hardware.merged_with(site, gateway.options)) for gateway in ours]
    lines = [_write(site, site.gateways.replace(each.name, each.eui, options)) for each, options in changes]
    if lines:
        log.info("Copy each folder to its Pi again, and run `sudo python3 gateway.py install` in it.")
    return lines


def remove_gateway(site: Site, name: str) -> Gateway:
    gateway = site.gateways.remove(name)
    if folder_of(site, gateway).exists():
        shutil.rmtree(folder_of(site, gateway))
    return gateway


def _place(site: Site, name: str, at: Coordinates) -> str:
    gateway = site.gateways.place(name, latitude=at[0], longitude=at[1])
    return f"{gateway.name}  at {gateway.latitude},{gateway.longitude}"


def _write(site: Site, gateway: Gateway) -> str:
    return f"{gateway.name}  {gateway.eui}  {write_folder(site, gateway)}"


def _announce(site: Site, gateway: Gateway) -> str:
    if site.settings.network != "builtin":
        log.info("Register EUI %s on the network's server too, with an antenna gain of 0.", gateway.eui)
    if "board" not in gateway.options:
        return f"{gateway.name}  {gateway.eui}"
    log.info("Copy the folder to the Pi, and run `sudo python3 gateway.py install` in it.")
    return _write(site, gateway)
