"""How a phone finds the page: an address that it can reach, as text and as a QR code."""

import io
import ipaddress
import socket
from urllib.parse import quote

import psutil
import segno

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


def invitation(hosts: list[str], port: int, token: str, read_token: str) -> str:
    """The text that `serve --lan` prints. The token follows a #, so the browser does not send it."""
    if not hosts:
        here = f"http://localhost:{port}/#token={quote(token, safe='')}"
        return f"No phone can reach this machine: it is on no network. On the machine itself, open {here}"
    first, *others = (f"{url_of(host, port)}/#token={quote(token, safe='')}" for host in hosts)
    segno.make_qr(first).terminal(code := io.StringIO(), compact=True, border=2)
    lines = [code.getvalue(), f"Scan this with a phone on the same network, or open {first}"]
    lines += [f"  or {url}" for url in others]
    lines.append(
        f"To look without changing anything: {url_of(hosts[0], port)}/#token={quote(read_token, safe='')}"
    )
    return "\n".join([*lines, f"Token: {token}"])
