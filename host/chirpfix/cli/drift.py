"""`chirpfix drift`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from chirpfix.cli.options import (
    ColumnOption,
    HeaderOption,
    JsonOption,
    PlaceFromNameOption,
    SiteOption,
    read_options,
)
from chirpfix.core.errors import ChirpfixError
from chirpfix.survey.site_files import read_for

app = typer.Typer()


@app.command()
def drift(
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="Default: the site's.")] = None,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help="Recent messages, labelled or not. Default: the site's."),
    ] = None,
    site: SiteOption = Path(),
    days: Annotated[
        float | None,
        typer.Option(
            metavar="N", min=0.01, max=3650, help="How far back from the newest message. Default: 3."
        ),
    ] = None,
    as_json: JsonOption = False,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
) -> None:
    """Say which gateways have changed since the survey, or give wrong arrival times."""
    from chirpfix.drift.findings import DAYS, MAX_MESSAGES, find_drift, last_days
    from chirpfix.model.model import load
    from chirpfix.site import Site
    from chirpfix.site.labels.sources import recent_messages
    from chirpfix.survey.surveys import with_registered_gateways

    reading = read_options(column, header, place_from_name, has_files=bool(files))
    loaded = load(model) if model else None
    if model and loaded and files:
        messages = read_for(loaded, model, files, reading)
    else:
        with Site.open(site) as opened:
            if not loaded and opened.model_path.exists():
                loaded = load(opened.model_path)
            if not (loaded := with_registered_gateways(opened, loaded)):
                raise ChirpfixError("The site has no model yet: run `chirpfix train`.")
            messages = recent_messages(opened, MAX_MESSAGES)
    found = find_drift(loaded, last_days(messages, days or DAYS))
    if not (found.spots or found.timed or found.findings):
        if not loaded.table:
            raise ChirpfixError(
                "Too little to check: it takes a model of a survey, or arrival times from four gateways."
            )
        raise ChirpfixError(f"No gateway of the model heard any of the {found.messages} recent messages.")
    if as_json:
        typer.echo(json.dumps(asdict(found), indent=2))
        return
    for finding in found.findings:
        typer.echo(finding.advice)
    if not found.findings:
        is_judged = found.judged or found.timed
        typer.echo("No gateway has changed noticeably." if is_judged else "There is too little data to tell.")
    if found.timed:
        typer.echo(f"Checked the arrival times of {len(found.timed)} gateways.", err=True)
    if loaded.table:
        note = f"Checked the levels of {len(found.judged)} of {len(loaded.card.gateways)} gateways "
        note += f"on {found.messages:,} messages from {found.spots} spot(s)."
        if not found.judged:
            note += " A check needs three gateways, and messages from across the site: carry a beacon around."
        typer.echo(note, err=True)
