"""`chirpfix beacon`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from chirpfix.cli.options import JsonOption, SiteOption
from chirpfix.cli.tables import print_rows
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()
beacon = typer.Typer(
    help="Register devices, export their keys, and pull their surveys.",
    no_args_is_help=True,
)
app.add_typer(beacon, name="beacon")

log = logging.getLogger(__name__)


@beacon.command()
def add(
    name: str,
    dev_eui: Annotated[str | None, typer.Option(help="For a device that came with its own.")] = None,
    join_eui: Annotated[str | None, typer.Option(help="Likewise.")] = None,
    app_key: Annotated[str | None, typer.Option(help="Likewise.", envvar="CHIRPFIX_APP_KEY")] = None,
    as_json: JsonOption = False,
    site: SiteOption = Path(),
) -> None:
    """Register a device and print its keys. Flashing a new board does this by itself."""
    from chirpfix.site import Site

    with Site.open(site) as opened:
        device = opened.devices.add(name, dev_eui=dev_eui, join_eui=join_eui, app_key=app_key)
    fields = {key: getattr(device, key) for key in ("name", "dev_eui", "join_eui", "app_key")}
    print(json.dumps(fields) if as_json else "\n".join(f"{key:9} {value}" for key, value in fields.items()))


@beacon.command("list")
def list_(as_json: JsonOption = False, site: SiteOption = Path()) -> None:
    """Show each device, and whether it carries the site's present model and ping key."""
    import chirpfix
    from chirpfix.model.model_file import model_id
    from chirpfix.site import Site
    from chirpfix.site.roles import Role, ping_key_id, roles_of

    with Site.open(site) as opened:
        devices, roles = opened.devices.all(removed=True), roles_of(opened)
        paths = {"echo": opened.model_path, "listen": opened.model_path_for(True)}
        models = {role: model_id(chirpfix.load(path).table) for role, path in paths.items() if path.exists()}
        key_id = ping_key_id(opened) if opened.secret("ping_key") else None
    rows = []
    for device in devices:
        its = roles.get(device.number, Role())
        if device.removed or not device.board:
            state = "removed" if device.removed else "registered" if device.app_key else "heard"
        else:
            current = device.model == models.get(its.role) and (its.role == "echo" or its.key_id == key_id)
            state = "up to date" if current else "flash again"
        role = f"anchor {its.anchor}" if its.role == "anchor" else device.board and its.role
        rows.append([device.name, device.dev_eui, device.board, role, device.model, state])
    print_rows(["name", "dev_eui", "board", "role", "model", "state"], rows, as_json)


@beacon.command()
def export(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    network: Annotated[
        Literal["ttn", "chirpstack"] | None, typer.Option("--for", help="By default the site's, else ttn.")
    ] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="A file only you can read.")] = None,
    site: SiteOption = Path(),
) -> None:
    """Print the keys as The Things Stack's import file, or as ChirpStack's API takes them."""
    from chirpfix.core.output import write_atomically
    from chirpfix.provision.beacon.registration import for_chirpstack, for_the_things_stack
    from chirpfix.site import Site
    from chirpfix.site.roles import roles_of

    with Site.open(site) as opened:
        anchors = {number for number, its in roles_of(opened).items() if its.role == "anchor"}
        senders = [device for device in opened.devices.all() if device.number not in anchors]
        devices = [opened.devices.get(name) for name in names] if names else senders
    keyless = [device.name for device in devices if not device.app_key]
    if names and keyless:
        raise ChirpfixError(f"The site has no key for {keyless[0]}.")
    if not (devices := [device for device in devices if device.app_key]):
        raise ChirpfixError("The site has no beacons yet. Flash one, or use `chirpfix beacon add`.")
    if (network or opened.settings.network) == "chirpstack":
        text = for_chirpstack(devices)
    else:
        text = for_the_things_stack(devices, opened.settings.region)
    if output:
        write_atomically(output, text.encode(), 0o600)
        log.info("%s holds keys. Delete it once the network has them.", output)
    else:
        print(text, end="")


@beacon.command()
def remove(name: str, site: SiteOption = Path()) -> None:
    """Shut a device out and forget its keys. Its history stays."""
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
    from chirpfix.site.fingerprints import logged_visits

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
    from chirpfix.site.fingerprints import relabel as job

    with Site.open(site) as opened:
        job(opened, visit, place)


@beacon.command("new-key")
def new_key(site: SiteOption = Path()) -> None:
    """Change the key of the anchors' pings. The survey and the model stay good."""
    from chirpfix.site import Site
    from chirpfix.site.roles import renew_ping_key

    with Site.open(site) as opened:
        renew_ping_key(opened)
    log.info("Flash every anchor and listening beacon again. `chirpfix beacon list` shows which are left.")
