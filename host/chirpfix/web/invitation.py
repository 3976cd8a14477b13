"""How people find the page: a link that they can reach and that carries a token, as text and as a QR code."""

import io
import ipaddress
import socket
from urllib.parse import quote

import psutil
import segno

from chirpfix.site import Site

_STATE_KEY = "http_address"
# Adapters that lead to containers, virtual machines and tunnels, and so to no phone.
_VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vbox", "tun", "utun", "tap", "wg", "tailscale", "zt")


def reachable_hosts(bound: str) -> list[str]:
    """The addresses under which a listener on `bound` can be reached from elsewhere, the likeliest first."""
    if not ipaddress.ip_address(bound).is_unspecified:
        return [bound]
    family = socket.AF_INET6 if ":" in bound else socket.AF_INET
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        (name.lower(), ipaddress.ip_address(address.address))
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in up and address.family == family
    ]
    found.sort(key=lambda entry: (entry[0].startswith(_VIRTUAL), not entry[0].startswith(("wl", "wi"))))
    return [str(address) for _, address in found if not address.is_loopback and not address.is_link_local]


def url_of(host: str, port: int) -> str:
    if ipaddress.ip_address(host).is_unspecified:  # browsers refuse 0.0.0.0
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def link(url: str, token: str) -> str:
    """The token follows a #, so the browser does not send it with the address."""
    return f"{url.rstrip('/')}/#token={quote(token, safe='')}"


def qr_code(text: str) -> str:
    segno.make_qr(text).terminal(code := io.StringIO(), compact=True, border=2)
    return code.getvalue()


def invitation(hosts: list[str], port: int, token: str, read_token: str) -> str:
    """The text that `serve --lan` prints."""
    if not hosts:
        here = link(f"http://localhost:{port}", token)
        return f"No phone can reach this machine: it is on no network. On the machine itself, open {here}"
    first, *others = (link(url_of(host, port), token) for host in hosts)
    lines = [qr_code(first), f"Scan this with a phone on the same network, or open {first}"]
    lines += [f"  or {url}" for url in others]
    lines.append(f"To look without changing anything: {link(url_of(hosts[0], port), read_token)}")
    return "\n".join([*lines, f"Token: {token}"])


def note_served_address(site: Site, host: str, port: int) -> None:
    site.state.save(_STATE_KEY, [host, port])


def last_served_url(site: Site) -> str | None:
    """Where the page was last served, as others can reach it if they can at all."""
    if not (address := site.state.load(_STATE_KEY)):
        return None
    host, port = address
    return url_of(next(iter(reachable_hosts(host)), host), port)
