"""`chirpfix gateway`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from chirpfix.cli.options import JsonOption, SiteOption
from chirpfix.cli.tables import print_rows

app = typer.Typer()
gateway = typer.Typer(help="Register gateways and write the folders that set them up.", no_args_is_help=True)
app.add_typer(gateway, name="gateway")

_BOARDS = "rak2287, rak5146, wm1302, waveshare-sx1302, ic880a, rak831"

Board = Annotated[str | None, typer.Option(help=f"{_BOARDS}, or a .toml file of your own.")]
At = Annotated[str | None, typer.Option(metavar="LAT,LON", help="Where its antenna is, in decimal degrees.")]
Eui = Annotated[str | None, typer.Option(help="16 hex digits. By default one is made up.")]
Backplane = Annotated[str | None, typer.Option(help="The adapter board, or the reset pin as gpioN (BCM).")]
AntennaGain = Annotated[
    float | None, typer.Option(metavar="DBI", help="The gain less the cable loss. By default 2.")
]
Server = Annotated[str | None, typer.Option(metavar="HOST[:PORT]", help="Where the Pi finds the server.")]

log = logging.getLogger(__name__)


@gateway.command()
def add(
    name: str,
    board: Board = None,
    eui: Eui = None,
    backplane: Backplane = None,
    antenna_gain: AntennaGain = None,
    server: Server = None,
    at: At = None,
    site: SiteOption = Path(),
) -> None:
    """Register a gateway and write the folder to copy to its Pi. For a ready-made one, give only --eui."""
    from chirpfix.provision.gateway.setup import Hardware, add_gateway, parse_coordinates
    from chirpfix.site import Site

    position = None if at is None else parse_coordinates(at)
    with Site.open(site) as opened:
        print(add_gateway(opened, name, eui, Hardware(board, backplane, antenna_gain, server), position))


@gateway.command()
def replace(
    name: str,
    board: Board = None,
    eui: Eui = None,
    backplane: Backplane = None,
    antenna_gain: AntennaGain = None,
    server: Server = None,
    site: SiteOption = Path(),
) -> None:
    """Give a gateway new hardware and a new EUI. Its history and its part in the model stay."""
    from chirpfix.provision.gateway.setup import Hardware, replace_gateway
    from chirpfix.site import Site

    with Site.open(site) as opened:
        print(replace_gateway(opened, name, eui, Hardware(board, backplane, antenna_gain, server)))


@gateway.command()
def update(
    name: Annotated[str | None, typer.Argument(help="By default, every gateway with a board.")] = None,
    backplane: Backplane = None,
    antenna_gain: AntennaGain = None,
    server: Server = None,
    at: At = None,
    site: SiteOption = Path(),
) -> None:
    """Write the gateways' folders again, with any changes given. EUIs stay."""
    from chirpfix.provision.gateway.setup import Hardware, parse_coordinates, update_gateways
    from chirpfix.site import Site

    position = None if at is None else parse_coordinates(at)
    with Site.open(site) as opened:
        for line in update_gateways(opened, name, Hardware(None, backplane, antenna_gain, server), position):
            print(line)


@gateway.command("list")
def list_(as_json: JsonOption = False, site: SiteOption = Path()) -> None:
    """Show the site's gateways."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        gateways = opened.gateways.all(removed=True)
    rows = []
    for each in gateways:
        state = "removed" if each.removed else "registered" if each.eui else "heard"
        rows.append(
            [
                each.number,
                each.name,
                each.eui,
                each.options.get("board"),
                state,
                each.latitude,
                each.longitude,
            ]
        )
    print_rows(["number", "name", "eui", "board", "state", "latitude", "longitude"], rows, as_json)


@gateway.command()
def remove(name: str, site: SiteOption = Path()) -> None:
    """Stop accepting uplinks from a gateway. Its history stays."""
    from chirpfix.provision.gateway.setup import remove_gateway
    from chirpfix.site import Site

    with Site.open(site) as opened:
        log.info("Removed %s. Its history stays.", remove_gateway(opened, name).name)
