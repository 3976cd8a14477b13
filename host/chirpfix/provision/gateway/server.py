"""Where a site's gateways send what they hear."""

import re
import socket
from dataclasses import dataclass
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.options import options_of
from chirpfix.site import Site

_UDP_PORT = 1700
_STATION_URIS = {"ttn": "wss://{}:8887", "chirpstack": "ws://{}:3001"}
_MAX_HOST = 63  # the UDP forwarder's buffer


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    station_uri: str | None  # None where the network does not speak Basics Station's protocol
    authority: str | None  # the PEM certificate of a private one


def server_for(site: Site, given: str | None) -> Server:
    """The site's network server, at the HOST[:PORT] `given` if the Pi knows it by another name."""
    network = site.settings.network
    options = None if network == "builtin" else options_of(site)
    address = given or (options.server if options else "localhost")
    if not given and re.fullmatch(r"localhost|127\.[\d.]+|\[::1\]", address):
        # That is this computer, which the Pi finds by mDNS unless it has a full name.
        name = socket.gethostname()
        address = name if "." in name else f"{name}.local"
    parts = re.fullmatch(rf"([\w.-]{{1,{_MAX_HOST}}})(?::(\d{{1,5}}))?", address.strip(), re.ASCII)
    if not parts or not 0 < (port := int(parts[2] or _UDP_PORT)) < 65536:
        raise ChirpfixError(
            f"A gateway cannot send to {address!r}. Give --server as HOST or HOST:PORT, "
            f"with an IPv4 address or a name of up to {_MAX_HOST} letters."
        )
    uri = _STATION_URIS[network].format(parts[1]) if network in _STATION_URIS else None
    ca_file = options.ca_file if options and network == "ttn" else None
    return Server(parts[1], port, uri, _certificates(Path(ca_file)) if ca_file else None)


def _certificates(path: Path) -> str:
    """Only the certificates, since a PEM file may also hold a private key."""
    pattern = r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----"
    return "\n".join(re.findall(pattern, path.read_text("ascii", "replace"), re.DOTALL)) + "\n"
