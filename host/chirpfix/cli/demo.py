"""The command that shows the whole chain without hardware."""

from enum import StrEnum
from typing import Annotated

import typer

from chirpfix.cli.options import JsonOption

app = typer.Typer()


class Mode(StrEnum):
    """Each is a module of chirpfix.demo."""

    ECHO = "echo"
    LISTEN = "listen"
    SCAN = "scan"


@app.command()
def demo(
    mode: Annotated[Mode, typer.Option(help="How the beacon gets its fingerprint.")] = Mode.ECHO,
    as_json: JsonOption = False,
) -> None:
    """Survey, train and locate on a simulated floor. On a terminal, it ends in the live page."""
    from chirpfix.demo import run

    run(mode.value, as_json)
