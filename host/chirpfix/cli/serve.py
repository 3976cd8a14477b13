"""The command that runs the live service."""

import re
from pathlib import Path
from typing import Annotated

import typer

from chirpfix.cli.options import SiteOption
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()

EVERY_ADDRESS = "0.0.0.0"
HTTP_PORT = 8700


@app.command()
def serve(
    folder: SiteOption = Path(),
    udp: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Where the built-in server hears gateways. [default: 0.0.0.0:1700]"
        ),
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Where the page and the API are served. [default: 127.0.0.1:{HTTP_PORT}]",
        ),
    ] = None,
    lan: Annotated[
        bool, typer.Option("--lan", help="Let phones in: print a QR code with the address and the token.")
    ] = False,
) -> None:
    """Store, locate and answer the site's uplinks, and serve the page."""
    import asyncio

    from chirpfix.networks.factory import DEFAULT_UDP
    from chirpfix.site import Site
    from chirpfix.web import server

    udp_address = parse_address("--udp", udp, DEFAULT_UDP)
    http_address = parse_address("--http", http, (EVERY_ADDRESS if lan else "127.0.0.1", HTTP_PORT))
    with Site.open(folder) as site:
        asyncio.run(server.serve(site, udp_address, http_address, invite=lan))


def parse_address(option: str, text: str | None, default: tuple[str, int]) -> tuple[str, int]:
    """HOST:PORT, either part of which may be left to the default."""
    text = f":{text}" if text and text.isdigit() else text or ""
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*))(?::(\d{1,5}))?", text, re.ASCII)
    if not match or int(match[3] or 0) > 65535:
        raise ChirpfixError(f"{option} takes HOST:PORT, such as {default[0]}:{default[1]}, not {text!r}")
    return match[1] or match[2] or default[0], int(match[3] or default[1])
