"""The command line. Each module of this package adds its commands through an `app` of its own.

A new command also needs its place in SECTIONS. Commands import their job inside the function, so that
`--help` and small jobs start quickly.
"""

import atexit
import gc
import logging
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.light_install import explaining_light_install

SECTIONS = {
    "First steps": ("demo", "prepare"),
    "Set up a site": ("init", "network", "gateway", "flash", "beacon"),
    "Run a site": ("serve", "service", "token", "history", "usage", "zone", "erase"),
    "Train and locate": ("train", "learning", "locate", "evaluate", "drift", "audit", "paper"),
    "Move data": ("import", "label", "export", "convert", "backup", "restore"),
}


class _InOrderOfUse(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{n:8}", self.commands[n].get_short_help_str(200)) for n in names])


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("chirpfix", version("chirpfix"))
        raise typer.Exit


def _main_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Locate things with LoRaWAN signal fingerprints and no GPS.",
        epilog="`chirpfix COMMAND --help` says more. A site is the current folder, or that of --site.",
        cls=_InOrderOfUse,
        callback=_main_options,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, keys among them
    )
    for module in pkgutil.iter_modules(__path__):
        commands = getattr(import_module(f"{__name__}.{module.name}"), "app", None)
        if commands is not None:
            app.add_typer(commands)
    return app


def main() -> None:
    # The libraries make many objects and little garbage, so searching them slows both start and exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # NumPy's and SciPy's idle threads otherwise spin for 2**26 cycles each, from the moment of their import.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("chirpfix").setLevel(logging.INFO)
    try:
        with explaining_light_install():
            build_app()(prog_name="chirpfix")
    except ChirpfixError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
