"""`chirpfix audit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chirpfix.cli.options import ColumnOption, HeaderOption, SiteOption, read_options
from chirpfix.cli.survey import GatewaysOption
from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.options import ReadOptions

if TYPE_CHECKING:
    from polars import DataFrame

app = typer.Typer()


@app.command()
def audit(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help="Messages with registered positions. Default: the site's."),
    ] = None,
    site: SiteOption = Path(),
    gateways: GatewaysOption = None,
    column: ColumnOption = None,
    header: HeaderOption = None,
) -> None:
    """Print fixed devices as CSV, first those that are likeliest not where they are registered."""
    from chirpfix.formats.csv_out import write_csv

    reading = read_options(column, header, False, has_files=bool(files))
    if files:
        rows = _audit_files(files, reading, gateways)
    elif gateways:
        raise ChirpfixError("--gateways is for files. Give a site its own with `chirpfix train --gateways`.")
    else:
        from chirpfix.site import Site
        from chirpfix.survey.audits import audit_site

        with Site.open(site) as opened:
            rows = audit_site(opened)
    write_csv(rows, sys.stdout.buffer)
    counts = rows["verdict"].value_counts(sort=True).rows()
    typer.echo("Devices: " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts) + ".", err=True)


def _audit_files(files: list[Path], reading: ReadOptions, gateways: Path | None) -> "DataFrame":
    from chirpfix.drift.register.audit import audit
    from chirpfix.formats.reader import read_files
    from chirpfix.training.ground.gateway_positions import gateway_points, gateway_positions

    messages = read_files(files, reading).at_registered_positions()
    rows = audit(messages, gateway_points(gateway_positions(messages, gateways)))
    if rows.is_empty():
        raise ChirpfixError(
            "No device in these files has one position in all its messages. They need a device, and "
            "latitude and longitude, x and y, or a location in The Things Stack's registry."
        )
    return rows
