"""The commands that make a site start at boot."""

import logging
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chirpfix.cli.options import SiteOption
from chirpfix.cli.serve import EVERY_ADDRESS, HTTP_PORT, parse_address
from chirpfix.core.errors import ChirpfixError

if TYPE_CHECKING:
    from chirpfix.provision.systemd import Step

app = typer.Typer()
service = typer.Typer(help="Serve a site from boot under systemd, with daily backups.", no_args_is_help=True)
app.add_typer(service, name="service")

log = logging.getLogger(__name__)

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Print the changes, and make none.")]
RootOption = Annotated[
    Path, typer.Option(metavar="DIR", help="Change the system that is mounted here, such as an SD card's.")
]


@service.command()
def install(
    folder: SiteOption = Path(),
    lan: Annotated[bool, typer.Option("--lan", help="Serve the page to other computers too.")] = False,
    http: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="As for `serve`.")] = None,
    udp: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="As for `serve`.")] = None,
    backups: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where backups go. Default: backups, in the site.")
    ] = None,
    keep: Annotated[int, typer.Option(metavar="N", min=1, help="How many daily backups to keep.")] = 7,
    dry_run: DryRunOption = False,
    root: RootOption = Path("/"),
) -> None:
    """Install and start the units. Run it again to change them."""
    from chirpfix.networks.factory import DEFAULT_UDP
    from chirpfix.provision.systemd import SiteUnits

    # `serve --lan` would print the token into the journal, so the unit gets the address instead.
    options = _address_option("--http", http, (EVERY_ADDRESS if lan else "127.0.0.1", HTTP_PORT))
    options += _address_option("--udp", udp, DEFAULT_UDP)
    units = SiteUnits(folder.resolve(), root.resolve())
    backups = backups.resolve() if backups else units.folder / "backups"
    steps = units.install(options, backups, keep)
    obstacle = units.obstacle()
    if closed := units.unreachable_folder(backups):
        obstacle = f"The service's user cannot enter {closed}. Keep the site, chirpfix and Python elsewhere."
    _carry_out(steps, obstacle, dry_run)
    if not dry_run:
        log.info(
            "The site now starts at boot, as %s. `journalctl -u %s` shows its log.", units.user, units.name
        )


@service.command()
def uninstall(
    folder: SiteOption = Path(), dry_run: DryRunOption = False, root: RootOption = Path("/")
) -> None:
    """Stop and remove the units. The site and its backups stay."""
    from chirpfix.provision.systemd import SiteUnits

    units = SiteUnits(folder.resolve(), root.resolve())
    if steps := units.uninstall():
        _carry_out(steps, units.obstacle(), dry_run)
    else:
        log.info("No service is installed for %s.", units.folder)


def _address_option(option: str, text: str | None, default: tuple[str, int]) -> list[str]:
    host, port = parse_address(option, text, default)
    if port < 1024:
        raise ChirpfixError(f"{option}: the service is unprivileged, so its port must be 1024 or higher.")
    return [option, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"]


def _carry_out(steps: list["Step"], obstacle: str | None, dry_run: bool) -> None:
    if obstacle and not dry_run:
        raise ChirpfixError(obstacle)
    for step in steps:
        if dry_run:
            typer.echo(f"would {step.description}\n{textwrap.indent(step.content, '    ')}", nl=False)
        else:
            typer.echo(step.description)
            step.run()
    if obstacle:
        log.warning("Without --dry-run, this would be refused. %s", obstacle)
