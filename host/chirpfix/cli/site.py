"""Commands that make a site and move its data in and out."""

import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from chirpfix.cli.options import ColumnOption, HeaderOption, PlaceFromNameOption, SiteOption, read_options
from chirpfix.core.errors import ChirpfixError

if TYPE_CHECKING:
    from chirpfix.site import Site

app = typer.Typer()
log = logging.getLogger(__name__)

DatabaseOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An empty PostgreSQL database to use in place of SQLite."),
]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it does not exist.")],
    region: Annotated[
        str, typer.Option(help="EU868, US915, AU915, AS923, AS923-2, AS923-3, AS923-4 or IN865.")
    ],
    database: DatabaseOption = None,
) -> None:
    """Make a site: a folder with settings, keys and a database."""
    from chirpfix.site import Site

    with Site.create(folder, region, database) as site:
        log.info(
            "Made a site for %s in %s. Next, in that folder: `chirpfix gateway add` for your own gateways, "
            "`network set` for another network server, or `import` for saved messages.",
            *(site.settings.region, folder),
        )


@app.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    undo: Annotated[
        bool, typer.Option("--undo", help="Delete the labels that these files gave. The messages stay.")
    ] = False,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
    folder: SiteOption = Path(),
) -> None:
    """Store the messages of tables or network logs. Those that the site has already are skipped."""
    from chirpfix.formats.reader import read_each
    from chirpfix.site import Site
    from chirpfix.site.messages.imports import import_messages, undo_labels

    with Site.open(folder) as site:
        for name, messages in read_each(files, read_options(column, header, place_from_name)):
            if undo:
                log.info("%s: took back %d labels", name, undo_labels(site, messages, name))
                continue
            added, labelled = import_messages(site, messages, name)
            known = len(messages) - added
            log.info("%s: %d messages added, %d known already, %d labelled", name, added, known, labelled)
        # Without a model they wait for one, or for whoever first asks where they were.
        if site.model_path.exists() and not undo:
            _locate_imported(site)


@app.command()
def export(
    folder: SiteOption = Path(),
    labelled: Annotated[bool, typer.Option("--labelled", help="Leave out messages without a label.")] = False,
    positions: Annotated[
        bool, typer.Option("--positions", help="Add where each message was located.")
    ] = False,
    mode: Annotated[
        Literal["echo", "listen"], typer.Option(help="listen: the pulled fingerprints.")
    ] = "echo",
) -> None:
    """Print the site's messages as the canonical CSV."""
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.site import Site
    from chirpfix.site.messages.export import export_csv
    from chirpfix.site.messages.fingerprints import read_fingerprints

    with Site.open(folder) as site:
        if mode == "listen":
            if positions:
                raise ChirpfixError("Pulled fingerprints have no stored positions; leave out --positions.")
            write_csv(read_fingerprints(site).receptions(), sys.stdout.buffer)
        else:
            if positions:
                _locate_imported(site)
            export_csv(site, sys.stdout.buffer, labelled_only=labelled, positions=positions)


@app.command()
def backup(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="With --keep, a folder.")],
    keep: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Add a backup to a folder, and keep only the newest N there."),
    ] = None,
    folder: SiteOption = Path(),
) -> None:
    """Save the whole site in one file, even while it is being served."""
    from chirpfix.site import Site
    from chirpfix.site.backup import back_up, back_up_rotating

    _clean_up_when_terminated()
    with Site.open(folder) as site:
        if keep:
            path = back_up_rotating(site, path, keep)
        else:
            back_up(site, path)
    log.info("Wrote %s. It holds the site's keys, so keep it private.", path)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    folder: SiteOption = Path(),
    database: DatabaseOption = None,
    with_tokens: Annotated[
        bool, typer.Option("--with-tokens", help="Restore all tokens too, even those removed since.")
    ] = False,
) -> None:
    """Make a site from a backup, in a folder that holds none."""
    from chirpfix.site import backup

    _clean_up_when_terminated()
    with backup.restore(file, folder, database, with_tokens=with_tokens) as site:
        log.info("Restored the site into %s, with its messages in %s.", folder, site.database_name)


@app.command()
def erase(
    name: Annotated[str, typer.Argument(metavar="DEVICE", help="A name or DevEUI.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    folder: SiteOption = Path(),
) -> None:
    """Delete a device's messages, labels, stays and events for good."""
    from chirpfix.site import Site

    with Site.open(folder) as site:
        device = site.devices.get(name)
        if not yes:
            typer.confirm(f"Erase the whole history of {device.name}?", abort=True, err=True)
        erased = site.erasures.erase(device.number)
        log.info(
            "Erased %d messages and the history of %s. Older backups still hold them.", erased, device.name
        )
        if not site.empty_journal():
            log.warning(
                "Another program is reading the site. Their bytes leave the disk when it has finished."
            )
        if site.settings.mqtt:
            log.info("`chirpfix serve` clears its position from the MQTT broker, now or when it next starts.")


def _locate_imported(site: "Site") -> None:
    from chirpfix.service.history.offline import locate_imported

    locate_imported(site)


def _clean_up_when_terminated() -> None:
    """By default these signals end Python at once, which would leave half-written files with keys behind."""
    for number in signal.valid_signals():
        if (
            getattr(number, "name", None) in ("SIGTERM", "SIGHUP")
            and signal.getsignal(number) != signal.SIG_IGN
        ):
            signal.signal(number, lambda received, _frame: sys.exit(128 + received))
