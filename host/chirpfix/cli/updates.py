"""`chirpfix beacon push`, `set` and `updates`."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chirpfix.cli.beacon import beacon
from chirpfix.cli.options import JsonOption, SiteOption
from chirpfix.cli.tables import print_rows

if TYPE_CHECKING:
    from chirpfix.provision.beacon.push import BeaconState

log = logging.getLogger(__name__)

Names = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")]


@beacon.command()
def push(
    names: Names = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop sending instead.")] = False,
    as_json: JsonOption = False,
    site: SiteOption = Path(),
) -> None:
    """Send the site's model and places to beacons over the air."""
    from chirpfix.provision.beacon import push as job
    from chirpfix.site import Site

    with Site.open(site) as opened:
        _print_states((job.cancel_push if cancel else job.push)(opened, names or ()), as_json)


@beacon.command("set")
def set_(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")],
    interval: Annotated[int | None, typer.Option(metavar="SECONDS", help="Time between uplinks.")] = None,
    mode: Annotated[str | None, typer.Option(help="handheld, or tracker to sleep between uplinks.")] = None,
    report: Annotated[
        bool | None, typer.Option(help="In listen mode, send the position every interval.")
    ] = None,
    burst: Annotated[int | None, typer.Option(metavar="COUNT", help="Uplinks in a survey burst.")] = None,
    as_json: JsonOption = False,
    site: SiteOption = Path(),
) -> None:
    """Change beacons' settings over the air."""
    from chirpfix.provision.beacon.push import change_settings
    from chirpfix.site import Site

    given = {"interval_s": interval, "mode": mode, "report": report, "burst": burst}
    changes = {name: value for name, value in given.items() if value is not None}
    with Site.open(site) as opened:
        _print_states(change_settings(opened, names, changes), as_json)


@beacon.command()
def updates(names: Names = None, as_json: JsonOption = False, site: SiteOption = Path()) -> None:
    """Show the model that each beacon runs, and how far its update has come."""
    from chirpfix.provision.beacon.push import beacon_states
    from chirpfix.site import Site

    with Site.open(site) as opened:
        _print_states(beacon_states(opened, names or ()), as_json)


def _print_states(states: list[BeaconState], as_json: bool) -> None:
    if as_json:
        print(json.dumps([asdict(state) for state in states]))
        return
    rows = [
        [
            state.name,
            state.model,
            state.state,
            f"{state.received_bytes:,} of {state.total_bytes:,} bytes" if state.total_bytes else None,
            " ".join(f"{name}={value}" for name, value in state.pending_settings.items()) or None,
        ]
        for state in states
    ]
    print_rows(["name", "model", "state", "received", "pending_settings"], rows, as_json=False)
    for state in states:
        if state.note:
            log.warning("%s: %s", state.name, state.note)
    if any(state.total_bytes or state.pending_settings for state in states):
        log.info(
            "`chirpfix serve` sends this as each beacon is heard. `chirpfix beacon updates` shows progress."
        )
