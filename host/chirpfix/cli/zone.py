"""`chirpfix zone`."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chirpfix.cli.options import JsonOption, SiteOption
from chirpfix.cli.tables import print_rows
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed

if TYPE_CHECKING:
    from chirpfix.site.registers.zones import Area, Zones

app = typer.Typer()
zone = typer.Typer(help="Mark out areas whose entering and leaving raise events.", no_args_is_help=True)
app.add_typer(zone, name="zone")

log = logging.getLogger(__name__)

_MAX_GEOJSON_BYTES = 20 * 1024**2

PlaceOption = Annotated[str | None, typer.Option(metavar="PATH", help="A place and all below it.")]
GeoJsonOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Polygons in degrees.")]


@zone.command()
def add(
    name: Annotated[str | None, typer.Argument(help="Without it, each named polygon becomes a zone.")] = None,
    place: PlaceOption = None,
    geojson: GeoJsonOption = None,
    site: SiteOption = Path(),
) -> None:
    """Add a zone. One on a floor plan is drawn on the page."""
    from chirpfix.formats.geojson import by_name
    from chirpfix.site import Site

    with Site.open(site) as opened:
        zones = opened.zones
        if name is None and place is None and geojson:
            areas = {each: zones.area_of_polygon(text) for each, text in by_name(_read(geojson)).items()}
        else:
            areas = {name or place or "": _area(zones, place, geojson)}
        added = [each.name for each in zones.add(areas)]
    log.info("Added zone%s %s.", "s" if len(added) > 1 else "", listed(added, 10))


@zone.command()
def edit(
    name: str,
    new_name: Annotated[str | None, typer.Option("--name", metavar="NEW", help="Another name.")] = None,
    place: PlaceOption = None,
    geojson: GeoJsonOption = None,
    site: SiteOption = Path(),
) -> None:
    """Rename a zone, or give it another area. It keeps its rules and its events."""
    from chirpfix.site import Site

    if (new_name, place, geojson) == (None, None, None):
        raise ChirpfixError("Say what to change, with --name, --place or --geojson.")
    with Site.open(site) as opened:
        old = opened.zones.get(name)
        area = None if (place, geojson) == (None, None) else _area(opened.zones, place, geojson)
        edited = opened.zones.edit(old.number, old.name if new_name is None else new_name, area)
    log.info("Changed zone %s.", edited.name)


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
        removed = opened.zones.get(name)
        rules = opened.zones.remove(removed.number)
    log.info("Removed zone %s.", removed.name)
    if rules:
        log.warning(
            "These rules are limited to it, and send no device's events until it is added again or they "
            "are edited: %s.",
            ", ".join(rules),
        )


def _area(zones: "Zones", place: str | None, geojson: Path | None) -> "Area":
    if place is not None and geojson is None:
        return zones.area_of_place(place)
    if geojson is not None and place is None:
        return zones.area_of_polygon(_read(geojson))
    raise ChirpfixError("A zone needs either --place or --geojson.")


def _read(geojson: Path) -> str:
    from chirpfix.formats.text import read_text

    return read_text(geojson, _MAX_GEOJSON_BYTES)
