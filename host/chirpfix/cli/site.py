"""Commands that make a site and move its data in and out."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from chirpfix.cli.options import SiteOption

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
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")], folder: SiteOption = Path()
) -> None:
    """Store the messages of tables or network logs. Those that the site has already are skipped."""
    from chirpfix import read
    from chirpfix.site import Site
    from chirpfix.site.imports import import_messages

    with Site.open(folder) as site:
        for file, messages in [(file, read(file)) for file in files]:  # one bad file stops them all
            added, labelled = import_messages(site, messages)
            log.info(
                "%s: %d messages added, %d known already, %d labelled",
                file,
                added,
                len(messages) - added,
                labelled,
            )


@app.command()
def export(
    folder: SiteOption = Path(),
    labelled: Annotated[bool, typer.Option("--labelled", help="Leave out messages without a label.")] = False,
    mode: Annotated[
        Literal["echo", "listen"], typer.Option(help="listen: the pulled fingerprints.")
    ] = "echo",
) -> None:
    """Print the site's messages as the canonical CSV."""
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.site import Site
    from chirpfix.site.export import export_csv
    from chirpfix.site.fingerprints import read_fingerprints

    with Site.open(folder) as site:
        if mode == "listen":
            write_csv(read_fingerprints(site).receptions(), sys.stdout.buffer)
        else:
            export_csv(site, sys.stdout.buffer, labelled_only=labelled)


@app.command()
def backup(file: Annotated[Path, typer.Argument(metavar="FILE")], folder: SiteOption = Path()) -> None:
    """Save the whole site in one file, even while it is being served."""
    from chirpfix.site import Site
    from chirpfix.site.backup import back_up

    with Site.open(folder) as site:
        back_up(site, file)
    log.info("Wrote %s. It holds the site's keys, so keep it private.", file)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    folder: SiteOption = Path(),
    database: DatabaseOption = None,
) -> None:
    """Make a site from a backup, in a folder that holds none."""
    from chirpfix.site import backup

    with backup.restore(file, folder, database) as site:
        log.info("Restored the site into %s, with its messages in %s.", folder, site.database.name)
