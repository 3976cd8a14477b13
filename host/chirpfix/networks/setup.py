"""Changing a site's network: its credentials are tried first, and the user is told what is left to do."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed
from chirpfix.formats.toml import validated
from chirpfix.networks.chirpstack import chirpstack_broker
from chirpfix.networks.options import SECRET, NetworkOptions
from chirpfix.networks.things_api import Refused, ThingsApi
from chirpfix.networks.things_stack import things_broker
from chirpfix.site import Site

_APPLICABLE = {
    "builtin": set(),
    "ttn": set(NetworkOptions.model_fields) - {"user"},
    "chirpstack": set(NetworkOptions.model_fields) - {"api"},
}
_RIGHTS = {
    "RIGHT_APPLICATION_TRAFFIC_READ": "Read application traffic",
    "RIGHT_APPLICATION_TRAFFIC_DOWN_WRITE": "Write downlink application traffic",
}


def checked_options(network: str, given: dict[str, Any]) -> NetworkOptions | None:
    """The options that the user has typed, completed where The Things Stack's host names allow it."""
    given = {name: value for name, value in given.items() if value}
    if strays := sorted(set(given) - _APPLICABLE[network]):
        raise ChirpfixError(f"--{strays[0].replace('_', '-')} does not apply to {network}")
    if network == "builtin":
        return None
    if "server" not in given:
        example = "eu1, nam1, au1, or its host name" if network == "ttn" else "its host name"
        raise ChirpfixError(f"name the network server with --server: {example}")
    given["server"] = server = given["server"].strip().lower()
    if "application" in given:
        given["application"] = given["application"].strip().lower()
    if network == "ttn":
        if "application" not in given:
            raise ChirpfixError("name the application with --application: its ID in the console")
        if server in ("eu1", "nam1", "au1"):
            given["server"] = server = f"{server}.cloud.thethings.network"
        hosted = re.fullmatch(r"(?:([\w-]+)\.)?\w+\.cloud\.thethings\.(?:network|industries)", server)
        if hosted and "@" not in given["application"]:
            given["application"] += f"@{hosted[1] or 'ttn'}"
    return validated(NetworkOptions, given, network)


def set_network(
    site: Site, network: str, options: NetworkOptions | None, key: str | None, check: bool
) -> str:
    """Store the choice, unless its test fails. Gives what is left to do."""
    known = asyncio.run(_test(network, options, key, check)) if options else None
    site.set_secret(SECRET, key)
    site.configure(
        network=network, network_options=options.model_dump(exclude_defaults=True) if options else {}
    )
    return _to_do(site, options, known or set())


async def _test(network: str, options: NetworkOptions, key: str | None, connect: bool) -> set[str] | None:
    """Gives the DevEUIs that the network has already, where it says."""
    if network == "chirpstack":
        if (broker := chirpstack_broker(options, key)) and connect:
            await broker.check()
        return None
    api = ThingsApi(options, key or "")
    try:
        if not connect:
            return None
        # The broker would let a key without these rights in, and then silently give it nothing.
        rights = await api.rights()
        for right, title in _RIGHTS.items():
            if rights.isdisjoint((right, "RIGHT_APPLICATION_ALL", "RIGHT_ALL")):
                raise ChirpfixError(f"the API key lacks the right '{title}' in application {api.application}")
        if broker := things_broker(options, str(key)):
            await broker.check()
        with suppress(Refused):  # the key need not have the right to list them
            return await api.device_euis()
        return None
    finally:
        await api.close()


def _to_do(site: Site, options: NetworkOptions | None, known: set[str]) -> str:
    network = site.settings.network
    gateways = [f"{gateway.name} ({gateway.eui})" for gateway in site.gateways.all() if gateway.eui]
    beacons = [device for device in site.devices.all() if device.app_key]
    missing = [device.name for device in beacons if device.dev_eui not in known]
    steps = []
    if not gateways:
        steps.append("Add your gateways, if you have your own: `chirpfix gateway add`.")
    elif options:
        steps.append(f"Register these gateways on {options.server}, unless they are: {listed(gateways, 20)}.")
    if not beacons:
        steps.append("Flash a beacon, or register a device with `chirpfix beacon add`.")
    if options and missing:
        steps.append(
            f"Register these beacons, from the file of `chirpfix beacon export`: {listed(missing, 20)}."
        )
    if any(device.board for device in beacons):
        steps.append("Flash the beacons again, so that they know this network's allowance.")
    if options and options.webhook_only:
        steps.append("Point a JSON webhook at /api/webhook of `chirpfix serve --lan`, with the site's token.")
    if network == "ttn":
        steps.append("Turn on the application's Storage Integration, from which missed uplinks are fetched.")
    if network == "chirpstack" and options and options.webhook_only:
        steps.append("Without a broker, ChirpStack takes no downlinks from us: beacons get no echo.")
    steps.append("Start `chirpfix serve`, or restart it.")
    return "\n".join([f"The network is now {network}. Left to do:", *(f"- {step}" for step in steps)])
