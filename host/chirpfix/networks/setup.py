"""Changing a site's network: its credentials are tried first, and the user is told what is left to do."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed
from chirpfix.formats.toml import validated
from chirpfix.networks.chirpstack import chirpstack_broker
from chirpfix.networks.options import SECRET, NetworkOptions, options_of
from chirpfix.networks.things_api import Refused, ThingsApi
from chirpfix.networks.things_stack import application_keys, things_broker
from chirpfix.site import Site

log = logging.getLogger(__name__)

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
    if inapplicable := sorted(set(given) - _APPLICABLE[network]):
        raise ChirpfixError(f"--{inapplicable[0].replace('_', '-')} does not apply to {network}")
    if network == "builtin":
        return None
    if "server" not in given:
        example = "eu1, nam1, au1, or its host name" if network == "ttn" else "its host name"
        raise ChirpfixError(f"name the network server with --server: {example}")
    given["server"] = server = given["server"].strip().lower()
    typed = given.pop("application", [])
    applications = [name.strip().lower() for name in ([typed] if isinstance(typed, str) else typed)]
    if network == "ttn":
        if not applications:
            raise ChirpfixError("name the application with --application: its ID in the console")
        if server in ("eu1", "nam1", "au1"):
            given["server"] = server = f"{server}.cloud.thethings.network"
        if hosted := re.fullmatch(r"(?:([\w-]+)\.)?\w+\.cloud\.thethings\.(?:network|industries)", server):
            tenant = hosted[1] or "ttn"
            applications = [name if "@" in name else f"{name}@{tenant}" for name in applications]
    if applications := list(dict.fromkeys(applications)):
        given["application"] = applications if len(applications) > 1 else applications[0]
    return validated(NetworkOptions, given, network)


def set_network(
    site: Site, network: str, options: NetworkOptions | None, key: str | None, check: bool
) -> str:
    """Test the credentials and store the choice. Returns a text that says what is left to do."""
    known = asyncio.run(_test(network, options, key, check)) if options else set()
    dropped = _dropped_applications(site, network, options)
    site.set_secret(SECRET, key)
    site.configure(
        network=network, network_options=options.model_dump(exclude_defaults=True) if options else {}
    )
    if dropped:
        log.warning("No longer listening to %s. To keep several, repeat --application.", listed(dropped, 20))
    return _to_do(site, options, known)


def _dropped_applications(site: Site, network: str, options: NetworkOptions | None) -> list[str]:
    if network != site.settings.network or not (options and options.applications):
        return []
    with suppress(ChirpfixError):  # this command is how broken options are replaced
        return [name for name in options_of(site).applications if name not in options.applications]
    return []


async def _test(network: str, options: NetworkOptions, key: str | None, connect: bool) -> set[str]:
    """Returns the DevEUIs that the network already has, if it lets us list them."""
    known: set[str] = set()
    if network == "chirpstack":
        if (broker := chirpstack_broker(options, key)) and connect:
            await broker.check()
        return known
    for application, its_key in application_keys(options, key or "").items():
        api = ThingsApi(options, application, its_key)
        try:
            if connect:
                await _check_rights(api)
                if not options.webhook_only:
                    await things_broker(options, application, its_key).check()
                with suppress(Refused):  # the key need not have the right to list them
                    known |= await api.device_euis()
        finally:
            await api.close()
    return known


async def _check_rights(api: ThingsApi) -> None:
    """The broker would let a key without these rights in, and then silently send it nothing."""
    rights = await api.rights()
    for right, title in _RIGHTS.items():
        if rights.isdisjoint((right, "RIGHT_APPLICATION_ALL", "RIGHT_ALL")):
            raise ChirpfixError(f"the API key lacks the right '{title}' in application {api.application}")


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
    elif network == "chirpstack":
        steps.append(
            "So that no uplink is lost while `serve` is stopped, add `queue_qos0_messages true` and "
            "`max_queued_messages 1000000` to the broker's mosquitto.conf."
        )
    steps.append("Start `chirpfix serve`, or restart it.")
    return "\n".join([f"The network is now {network}. Left to do:", *(f"- {step}" for step in steps)])
