"""`chirpfix beacon`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from chirpfix.cli.options import ColumnOption, HeaderOption, JsonOption, SiteOption, read_options
from chirpfix.cli.tables import print_rows

app = typer.Typer()
beacon = typer.Typer(
    help="Register, rename and update devices, export their keys, and pull their surveys.",
    no_args_is_help=True,
)
app.add_typer(beacon, name="beacon")

log = logging.getLogger(__name__)


@beacon.command()
def add(
    name: str,
    dev_eui: Annotated[str | None, typer.Option(help="For a device that came with its own.")] = None,
    join_eui: Annotated[str | None, typer.Option(help="For a device that came with its own.")] = None,
    app_key: Annotated[
        str | None, typer.Option(help="For a device that came with its own.", envvar="CHIRPFIX_APP_KEY")
    ] = None,
    as_json: JsonOption = False,
    site: SiteOption = Path(),
) -> None:
    """Register a device and print its keys. Flashing a new board does this by itself."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        device = opened.devices.add(name, dev_eui=dev_eui, join_eui=join_eui, app_key=app_key)
    fields = {key: getattr(device, key) for key in ("name", "dev_eui", "join_eui", "app_key")}
    print(json.dumps(fields) if as_json else "\n".join(f"{key:9} {value}" for key, value in fields.items()))
    if dev_eui and not app_key:
        log.warning(
            "This key was made up, so the device cannot join until it is given it. To use the device's own "
            "key instead, run `chirpfix beacon remove` and add it again with --app-key."
        )


@beacon.command("import")
def import_(
    file: Path, column: ColumnOption = None, header: HeaderOption = None, site: SiteOption = Path()
) -> None:
    """Register devices from a CSV: name, perhaps type, dev_eui, join_eui, app_key, latitude, longitude."""
    from chirpfix.formats.tables.devices import read_device_table
    from chirpfix.site import Site
    from chirpfix.site.labels.register import import_devices

    with Site.open(site) as opened:
        rows = read_device_table(file, read_options(column, header, False))
        added, placed = import_devices(opened, rows)
        is_builtin = opened.settings.network == "builtin"
    keyless = sum(not device.app_key for device in added)
    if added or not placed:
        log.info("Devices added: %d.", len(added))
    if typed := sum(bool(row.get("type")) for row in rows.values()):
        log.info("Devices given a type: %d.", typed)
    if placed:
        log.info(
            "Positions registered: %d. `chirpfix train` learns from them, and `audit` checks them.", placed
        )
    if keyless < len(added):
        log.info("`chirpfix beacon export` prints the keys of %d.", len(added) - keyless)
    if keyless and is_builtin:
        log.warning(
            "Without an app_key, %d of them cannot join the built-in server. Import those again with it.",
            keyless,
        )


@beacon.command("list")
def list_(as_json: JsonOption = False, site: SiteOption = Path()) -> None:
    """Show each device, its battery, and whether it carries the site's model, places and ping key."""
    from chirpfix.provision.beacon.inventory import InventoryRow, inventory
    from chirpfix.site import Site

    with Site.open(site) as opened:
        print_rows(InventoryRow._fields, inventory(opened), as_json)


@beacon.command()
def rename(old: str, new: str, site: SiteOption = Path()) -> None:
    """Give a device another name. It keeps its keys and its history."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        log.info("Renamed %s to %s.", old, opened.devices.rename(old, new).name)


@beacon.command("home-assistant")
def home_assistant(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")],
    show: Annotated[bool, typer.Option("--show/--hide")] = True,
    site: SiteOption = Path(),
) -> None:
    """Choose devices to show in Home Assistant, or to hide there."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        opened.devices.choose_for_home_assistant(names, show)


@beacon.command()
def export(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    network: Annotated[
        Literal["ttn", "chirpstack"] | None, typer.Option("--for", help="By default the site's, else ttn.")
    ] = None,
    application: Annotated[
        str | None, typer.Option(metavar="UUID", help="For chirpstack. By default the site's.")
    ] = None,
    device_profile: Annotated[str | None, typer.Option(metavar="UUID", help="For chirpstack.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="A file only you can read.")] = None,
    site: SiteOption = Path(),
) -> None:
    """Print the keys as The Things Stack's import file, or as ChirpStack's API takes them."""
    from chirpfix.core.output import write_atomically
    from chirpfix.provision.beacon.registration import export_devices
    from chirpfix.site import Site

    with Site.open(site) as opened:
        text = export_devices(opened, names, network, application, device_profile)
    if output:
        write_atomically(output, text.encode(), 0o600)
        log.info("%s holds keys. Delete it once the network has them.", output)
    else:
        print(text, end="")


@beacon.command()
def remove(name: str, site: SiteOption = Path()) -> None:
    """Ignore a device from now on, and forget its keys. Its history stays."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        log.info("Removed %s. Its history stays.", opened.devices.remove(name).name)
        if opened.settings.network != "builtin":
            log.info("Delete it on the network's server too.")


@beacon.command()
def pull(
    port: Annotated[str | None, typer.Option(help="The serial port, if it is not the only one.")] = None,
    as_json: JsonOption = False,
    site: SiteOption = Path(),
) -> None:
    """Move a listening beacon's survey log into the site, over USB."""
    from chirpfix.provision.beacon.pull import pull as job
    from chirpfix.site import Site

    with Site.open(site) as opened:
        stored = job(opened, port)
    if as_json:
        print(json.dumps(stored._asdict()))


@beacon.command()
def visits(as_json: JsonOption = False, site: SiteOption = Path()) -> None:
    """Show the visits that have been pulled."""
    from chirpfix.site import Site
    from chirpfix.site.messages.fingerprints import logged_visits

    with Site.open(site) as opened:
        rows = [[*visit[:-1], visit.pulled.isoformat(timespec="seconds")] for visit in logged_visits(opened)]
    print_rows(["visit", "device", "place", "fingerprints", "pulled"], rows, as_json)


@beacon.command()
def relabel(
    visit: int,
    place: Annotated[str | None, typer.Argument(help="Without one, training leaves the visit out.")] = None,
    site: SiteOption = Path(),
) -> None:
    """Say where a pulled visit really was."""
    from chirpfix.site import Site
    from chirpfix.site.messages.fingerprints import relabel as job

    with Site.open(site) as opened:
        job(opened, visit, place)


@beacon.command("new-key")
def new_key(site: SiteOption = Path()) -> None:
    """Change the key of the anchors' pings. The survey and the model stay good."""
    from chirpfix.site import Site
    from chirpfix.site.registers.roles import renew_ping_key

    with Site.open(site) as opened:
        renew_ping_key(opened)
    log.info("Flash every anchor and listening beacon again. `chirpfix beacon list` shows which are left.")
