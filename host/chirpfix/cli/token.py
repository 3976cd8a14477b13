"""`chirpfix token`."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from chirpfix.cli.options import JsonOption, SiteOption
from chirpfix.cli.serve import HTTP_PORT
from chirpfix.cli.tables import print_rows
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()
token = typer.Typer(help="Give each person a link of their own, and take it back.", no_args_is_help=True)
app.add_typer(token, name="token")

log = logging.getLogger(__name__)


@token.command()
def add(
    name: str,
    role: Annotated[
        Literal["read", "survey", "admin"],
        typer.Option(case_sensitive=False, help="Only look; also set up and survey; or do everything."),
    ],
    url: Annotated[
        str | None, typer.Option(help="The page's address, if it is not where `serve` last listened.")
    ] = None,
    site: SiteOption = Path(),
) -> None:
    """Print a new link to the page, which carries a token."""
    from chirpfix.site import Site
    from chirpfix.web.invitation import last_served_url, link, qr_code

    if url is not None and not url.startswith(("http://", "https://")):
        raise ChirpfixError(f"--url takes an address such as https://depot.example.com, not {url!r}")
    with Site.open(site) as opened:
        page = url or last_served_url(opened) or f"http://127.0.0.1:{HTTP_PORT}"
        personal = link(page, opened.tokens.add(name, role))
    if sys.stdout.isatty():
        print(qr_code(personal))
    print(personal, flush=True)
    log.info("This link is shown only once. Programs send what follows #token= as their token.")


@token.command("list")
def list_(as_json: JsonOption = False, site: SiteOption = Path()) -> None:
    """Show who has a token."""
    from chirpfix.site import Site
    from chirpfix.site.folder import SECRETS_FILE

    with Site.open(site) as opened:
        holders = opened.tokens.all()
    rows = [[each.name, each.role, f"{each.added:%F}" if each.added else None] for each in holders]
    print_rows(["name", "role", "added"], rows, as_json)
    log.info("The shared http_token and read_token in %s work too.", SECRETS_FILE)


@token.command()
def remove(name: str, site: SiteOption = Path()) -> None:
    """Take a token back. It stops working at once, also on pages that are open."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        removed = opened.tokens.remove(name)
    log.info("Removed the token of %s.", removed.name)
