"""The command that labels a site's messages afterwards."""

from pathlib import Path
from typing import Annotated

import typer

from chirpfix.cli.options import ColumnOption, HeaderOption, PlaceFromNameOption, SiteOption, read_options
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()

_MAX_GAP_S = 30  # phones log a point every few seconds, so a longer pause means that they had no fix


@app.command()
def label(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table of device, place, start and end, or a GPX track.")
    ],
    zone: Annotated[
        str | None,
        typer.Option(
            "--zone", metavar="ZONE", help="The time zone of times without one: Europe/Berlin, +01:00 or UTC."
        ),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="What was carried along the track: a name or DevEUI.")
    ] = None,
    offset: Annotated[
        float, typer.Option(metavar="SECONDS", help="Added to the track's times to get the server's.")
    ] = 0,
    max_gap: Annotated[
        float, typer.Option(metavar="SECONDS", help="Track points further apart have a gap between them.")
    ] = _MAX_GAP_S,
    undo: Annotated[bool, typer.Option("--undo", help="Take back what the same command stored.")] = False,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
    folder: SiteOption = Path(),
) -> None:
    """Label stored messages from a table of visits or a GPX track."""
    from chirpfix.formats.gpx import is_gpx
    from chirpfix.site import Site
    from chirpfix.survey.track_labels import label_track
    from chirpfix.survey.visits.from_file import label_visits

    with Site.open(folder) as site:
        if not is_gpx(file):
            if device or offset or max_gap != _MAX_GAP_S:
                raise ChirpfixError(
                    f"{file} is a table, and --device, --offset and --max-gap are for GPX tracks."
                )
            label_visits(
                site, file, zone=zone, undo=undo, options=read_options(column, header, place_from_name)
            )
        elif zone:
            raise ChirpfixError(f"{file} is a track, which takes --offset in place of --zone.")
        elif column or header or place_from_name:
            raise ChirpfixError(
                f"{file} is a track; --column, --header and --place-from-name are for tables."
            )
        else:
            label_track(site, file, device, offset_s=offset, max_gap_s=max_gap, undo=undo)
