"""The command line of gateway.py."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from .check import Check
from .forwarder import run_forwarder
from .install import Changes, install, uninstall
from .reset import pulse_inherited
from .system import Fault, Pi


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Set up this Raspberry Pi as a chirpfix gateway.")
    commands = parser.add_subparsers(dest="command", required=True)
    installing = commands.add_parser("install", help="configure the forwarder and start it at every boot")
    installing.add_argument(
        "--forwarder", metavar="PATH", type=os.path.abspath, help="lora_pkt_fwd or station"
    )
    installing.add_argument("--key-file", metavar="FILE", type=Path, help="the API key for Basics Station")
    removing = commands.add_parser("uninstall", help="undo the installation")
    for command in (installing, removing):
        command.add_argument("--dry-run", action="store_true", help="print the changes and make none")
    commands.add_parser("check", help="look for the usual faults")
    commands.add_parser("run", help="reset the concentrator and run the forwarder, as the service does")
    commands.add_parser("reset", help="reset the concentrator; the running forwarder calls this")
    for command in commands.choices.values():
        command.add_argument("--root", metavar="DIR", type=Path, default="/", help="a mounted SD card")
    return parser


def main() -> None:
    options = _parser().parse_args()
    folder, pi = Path(__file__).resolve().parents[1], Pi(options.root.resolve())
    try:
        if options.command == "reset":
            pulse_inherited()
        elif pi.running and os.geteuid() and not getattr(options, "dry_run", False):
            raise Fault("This needs root. Put sudo before the command.")
        elif options.command == "install":
            install(Changes(pi, options.dry_run), folder, options.forwarder, options.key_file)
        elif options.command == "uninstall":
            uninstall(Changes(pi, options.dry_run))
        elif options.command == "run":
            run_forwarder(pi)
        elif not Check(pi, folder).report():
            sys.exit(1)
    except (Fault, OSError) as fault:
        sys.exit(f"error: {fault}")
