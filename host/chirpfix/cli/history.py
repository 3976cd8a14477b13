"""`chirpfix history` and `chirpfix usage`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from chirpfix.cli.options import SiteOption, parse_time
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()

Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as 2027-01-31 14:05. UTC, or add +01:00.")
]


@app.command()
def history(
    device: str,
    after: Time = None,
    before: Time = None,
    fixes: Annotated[bool, typer.Option("--fixes", help="Print each message's smoothed position.")] = False,
    site: SiteOption = Path(),
) -> None:
    """Print where a device has stayed, as CSV."""
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.service.history.offline import fixes_tables, locate_imported, stays_table
    from chirpfix.site import Site

    start, end = parse_time("--after", after), parse_time("--before", before)
    with Site.open(site) as opened:
        opened.devices.get(device)  # a mistyped name need not wait for the locating
        locate_imported(opened)
        asked = opened, device, start, end
        for number, table in enumerate(fixes_tables(*asked) if fixes else [stays_table(*asked)]):
            write_csv(table, sys.stdout.buffer, header=number == 0)


@app.command()
def usage(
    after: Time = None,
    before: Time = None,
    by: Annotated[Literal["device", "type"] | None, typer.Option(help="By default, device.")] = None,
    device_type: Annotated[str | None, typer.Option("--type", help="Only devices of this type.")] = None,
    idle: Annotated[bool, typer.Option("--idle", help="Print what has not moved for longest.")] = False,
    now: Annotated[bool, typer.Option("--now", help="Print how many of each type are in each zone.")] = False,
    site: SiteOption = Path(),
) -> None:
    """Print the hours spent in each zone and room, as CSV."""
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.service.history.offline import locate_imported, stored_usage
    from chirpfix.site import Site

    if idle + now + bool(after or before or by) > 1:
        raise ChirpfixError("--idle and --now are reports of their own, and take no option but --type.")
    start, end = parse_time("--after", after), parse_time("--before", before)
    with Site.open(site) as opened:
        locate_imported(opened)
        reports = stored_usage(opened, device_type)
        if idle or now:
            table = reports.idle() if idle else reports.counts()
        else:
            table = reports.hours(start, end, by or "device")
    write_csv(table, sys.stdout.buffer)
