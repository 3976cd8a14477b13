"""`chirpfix flash`."""

from pathlib import Path
from typing import Annotated

import typer

from chirpfix.cli.options import SiteOption
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()


@app.command()
def flash(
    board: Annotated[str | None, typer.Option(help="A board's name, or a .toml file of your own.")] = None,
    port: Annotated[str | None, typer.Option(help="The serial port, if it is not the only one.")] = None,
    name: Annotated[str | None, typer.Option(help="Which beacon a new board becomes.")] = None,
    names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Flash a box of boards, with a name on each line.")
    ] = None,
    role: Annotated[str | None, typer.Option(help="echo, listen or anchor. At first echo.")] = None,
    report: Annotated[
        bool | None, typer.Option(help="In listen mode, send the position every interval.")
    ] = None,
    scan: Annotated[
        str | None, typer.Option(help="wifi adds the strongest access points to each uplink. At first off.")
    ] = None,
    mode: Annotated[str | None, typer.Option(help="handheld, or tracker to sleep between uplinks.")] = None,
    interval: Annotated[int | None, typer.Option(metavar="SECONDS", help="Time between uplinks.")] = None,
    antenna_gain: Annotated[float | None, typer.Option(metavar="DBI", help="The antenna's gain.")] = None,
    sub_band: Annotated[int | None, typer.Option(help="In US915 and AU915, if not 2.")] = None,
    image: Annotated[
        Path | None,
        typer.Option(envvar="CHIRPFIX_IMAGE", help="A MicroPython .bin, in place of the download."),
    ] = None,
    erase: Annotated[bool, typer.Option("--erase", help="Wipe the board first, keys and all.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Allow a change of identity.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the commands.")] = False,
    site: SiteOption = Path(),
) -> None:
    """Install or update a beacon or an anchor over USB. It keeps its identity, counters and settings."""
    from chirpfix.provision.beacon import flash as job
    from chirpfix.provision.beacon.boards import board_names, load_board
    from chirpfix.provision.beacon.box import flash_box, read_names
    from chirpfix.site import Site

    if not board:
        raise ChirpfixError(f"Name the board with --board (BOARD= for make): {', '.join(board_names())}.")
    given: dict[str, object]
    given = {"mode": mode, "interval_s": interval, "antenna_gain_db": antenna_gain, "sub_band": sub_band}
    given |= {"role": role, "report": report, "scan": scan}
    choices = {key: value for key, value in given.items() if value is not None}
    request = job.Request(load_board(board), port, name, choices, image, erase, replace)
    with Site.open(site) as opened:
        if dry_run:
            job.print_commands(opened, request)
        elif names:
            flash_box(opened, request, read_names(names), _wait_for_board)
        else:
            job.flash(opened, request)


def _wait_for_board(name: str) -> None:
    try:
        input(f"Plug in the board for {name}, and press Enter. ")
    except EOFError:
        raise ChirpfixError(f"Stopped before {name}. Run the same command to carry on.") from None
