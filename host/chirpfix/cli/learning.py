"""Commands that choose what a site's model learns from, and retrain it."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from chirpfix.cli.options import JsonOption, SiteOption, parse_time
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()
learning = typer.Typer(no_args_is_help=True)
app.add_typer(learning, name="learning", help="Choose which devices teach the model, and retrain it.")
log = logging.getLogger(__name__)

Devices = Annotated[list[str], typer.Argument(metavar="DEVICE...", help="Names or DevEUIs.")]


@learning.command()
def exclude(names: Devices, folder: SiteOption = Path()) -> None:
    """Leave devices out of training. Their messages and labels stay."""
    _set_included(folder, names, included=False)


@learning.command()
def include(names: Devices, folder: SiteOption = Path()) -> None:
    """Train on these devices again, even if they were removed."""
    _set_included(folder, names, included=True)


def _set_included(folder: Path, names: list[str], included: bool) -> None:
    from chirpfix.site import Site
    from chirpfix.site.labels.sources import set_included

    with Site.open(folder) as site:
        set_included(site, names, included)
    log.info("The next training %s %s.", "uses" if included else "leaves out", ", ".join(names))


@learning.command()
def sensor(
    name: Annotated[str, typer.Argument(metavar="DEVICE", help="A name or DevEUI.")],
    at: Annotated[str | None, typer.Option(metavar="LAT,LON", help="Where it stands.")] = None,
    place: Annotated[str | None, typer.Option(metavar="PATH", help="The place where it stands.")] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When it was put there. Default: all its messages count."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Stop using its position as a label.")] = False,
    folder: SiteOption = Path(),
) -> None:
    """Use a device that never moves as a source of labels."""
    from chirpfix.provision.gateway.setup import parse_coordinates
    from chirpfix.site import Site
    from chirpfix.site.labels.sources import remove_sensor, set_sensor

    if [bool(at), bool(place), remove].count(True) != 1:
        raise ChirpfixError("Give one of --at, --place and --remove.")
    with Site.open(folder) as site:
        if remove:
            remove_sensor(site, name)
        else:
            degrees = parse_coordinates(at) if at else None
            set_sensor(site, name, place=place, degrees=degrees, since=parse_time("--since", since))
    log.info("The next training %s the position of %s.", "ignores" if remove else "uses", name)


@learning.command("list")
def list_sources(folder: SiteOption = Path(), as_json: JsonOption = False) -> None:
    """List the sensors, and the devices that are left out of training."""
    from chirpfix.cli.tables import print_rows
    from chirpfix.site import Site
    from chirpfix.site.labels.sources import LabelSource, label_sources

    with Site.open(folder) as site:
        rows = [(*source[:-1], source.since and source.since.isoformat()) for source in label_sources(site)]
    print_rows(LabelSource._fields, rows, as_json)


@learning.command()
def retrain(
    window_days: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS", min=0.01, max=36500, help="Default: the setting retraining.window_days."
        ),
    ] = None,
    folder: SiteOption = Path(),
) -> None:
    """Train on recent labels, and use the new model only if it is better."""
    from chirpfix.core.progress import progress_bar
    from chirpfix.site import Site
    from chirpfix.site.settings import Retraining
    from chirpfix.survey import retraining

    with Site.open(folder) as site, progress_bar("Training") as progress:
        days = window_days or (site.settings.retraining or Retraining()).window_days
        verdict = retraining.retrain(site, days, progress=progress)
    print(verdict.reason)
