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
        list[str] | None,
        typer.Option(metavar="ID", help="Repeat it for several. For chirpstack, all by default."),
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
    For several applications of ttn, give their keys in order, one to a line, or one key for all.
    """
    from chirpfix.networks.setup import checked_options, set_network
    from chirpfix.provision.gateway.setup import update_gateways
    from chirpfix.site import Site

    given = {"server": server, "application": application, "user": user, "mqtt": mqtt, "api": api}
    options = checked_options(
        name, {**given, "ca_file": ca_file and str(ca_file.absolute()), "webhook_only": webhook_only}
    )
    with Site.open(site) as opened:
        key = None
        if name == "ttn" and options:
            key = _read_secrets("API key", [f"API key of {each}" for each in options.applications])
        elif user:
            key = _read_secrets("password", ["password"])
        print(set_network(opened, name, options, key, check))
        for line in update_gateways(opened):
            print(line)


def _read_secrets(kind: str, prompts: list[str]) -> str:
    """Returns them joined by spaces. They are never arguments, which other users could see."""
    lines = os.environ.get(KEY_VARIABLE, "").splitlines()
    if not lines and sys.stdin.isatty():
        lines = [typer.prompt(prompt, hide_input=True, err=True) for prompt in prompts]
    elif not lines:
        lines = [sys.stdin.buffer.readline(4096).decode("utf-8-sig", "replace") for _ in prompts]
    if not (secrets := " ".join(line.strip() for line in lines if line.strip())):
        raise ChirpfixError(f"no {kind} was given: set {KEY_VARIABLE}, or pipe it in")
    return secrets
