"""`chirpfix zone`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from chirpfix.cli.options import JsonOption, SiteOption
from chirpfix.cli.tables import print_rows
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()
zone = typer.Typer(help="Mark out areas whose entering and leaving raise events.", no_args_is_help=True)
app.add_typer(zone, name="zone")

log = logging.getLogger(__name__)

_MAX_GEOJSON_BYTES = 20 * 1024**2


@zone.command()
def add(
    name: str,
    place: Annotated[str | None, typer.Option(metavar="PATH", help="A place and all below it.")] = None,
    geojson: Annotated[Path | None, typer.Option(metavar="FILE", help="Polygons in degrees.")] = None,
    site: SiteOption = Path(),
) -> None:
    """Add a zone. One on a floor plan is drawn on the page."""
    from chirpfix.formats.text import read_text
    from chirpfix.site import Site

    with Site.open(site) as opened:
        zones = opened.zones
        if place is not None and geojson is None:
            added = zones.add_place(name, place)
        elif geojson is not None and place is None:
            added = zones.add_polygon(name, read_text(geojson, _MAX_GEOJSON_BYTES))
        else:
            raise ChirpfixError("A zone needs either --place or --geojson.")
    log.info("Added zone %s.", added.name)


@zone.command("list")
def list_(as_json: JsonOption = False, site: SiteOption = Path()) -> None:
    """Show the zones."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        zones = opened.zones.all()
    if as_json:
        print(json.dumps([each.describe() for each in zones]))
        return
    shapes = {True: "a polygon on the map", False: "a polygon on a plan"}
    print_rows(
        ["name", "covers"], [[each.name, each.place or shapes[each.geographic]] for each in zones], False
    )


@zone.command()
def remove(name: str, site: SiteOption = Path()) -> None:
    """Remove a zone. Its past events stay."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        zones = opened.zones
        removed = zones.get(name)
        zones.remove(removed.number)
    log.info("Removed zone %s.", removed.name)
