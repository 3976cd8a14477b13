"""`chirpfix network`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from chirpfix.cli.options import SiteOption
from chirpfix.core.errors import ChirpfixError

KEY_VARIABLE = "CHIRPFIX_NETWORK_KEY"

app = typer.Typer()
network = typer.Typer(help="Choose the network server that uplinks come from.", no_args_is_help=True)
app.add_typer(network, name="network")


@network.command("set")
def set_(
    name: Annotated[
        Literal["builtin", "ttn", "chirpstack"], typer.Argument(metavar="builtin|ttn|chirpstack")
    ],
    server: Annotated[str | None, typer.Option(metavar="HOST", help="For ttn also eu1, nam1 or au1.")] = None,
    application: Annotated[
        str | None, typer.Option(metavar="ID", help="For chirpstack, all applications by default.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="The login for ChirpStack's broker.")] = None,
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help="The broker, if not the server's.")] = None,
    api: Annotated[str | None, typer.Option(metavar="URL", help="For ttn, if not https://HOST.")] = None,
    ca_file: Annotated[Path | None, typer.Option(help="The certificate of a private authority.")] = None,
    webhook_only: Annotated[bool, typer.Option("--webhook-only", help="Use no broker.")] = False,
    check: Annotated[bool, typer.Option(help="Try the credentials before storing them.")] = True,
    site: SiteOption = Path(),
) -> None:
    """Test and store the credentials, rewrite the gateways' folders, and say what is left to register.

    The API key or the broker's password is asked for, or read from CHIRPFIX_NETWORK_KEY or a pipe.
    """
    from chirpfix.networks.setup import checked_options, set_network
    from chirpfix.provision.gateway.setup import update_gateways
    from chirpfix.site import Site

    given = {"server": server, "application": application, "user": user, "mqtt": mqtt, "api": api}
    options = checked_options(
        name, {**given, "ca_file": ca_file and str(ca_file.absolute()), "webhook_only": webhook_only}
    )
    with Site.open(site) as opened:
        key = _read_key("API key" if name == "ttn" else "password") if name == "ttn" or user else None
        print(set_network(opened, name, options, key, check))
        for line in update_gateways(opened):
            print(line)


def _read_key(title: str) -> str:
    """Never from the arguments, which other users and the shell's history can see."""
    key = os.environ.get(KEY_VARIABLE)
    if not key and sys.stdin.isatty():
        key = typer.prompt(title, hide_input=True, err=True)
    elif not key:
        key = sys.stdin.buffer.readline(4096).decode("utf-8-sig", "replace")
    if not (key := key.strip()):
        raise ChirpfixError(f"no {title} was given: set {KEY_VARIABLE}, or pipe it in")
    return key
