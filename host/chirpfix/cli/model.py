"""convert, train and locate."""

import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from chirpfix.cli.beside_site import check_not_for_site, read_for
from chirpfix.cli.options import SiteOption
from chirpfix.cli.survey import BudgetOption, ModeOption, RecipeOption, SeedOption, Survey, read_survey
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()

log = logging.getLogger(__name__)

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Tables or network logs, plain or gzipped.")
]


class Runner(StrEnum):
    HOST = "host"
    MICROPYTHON = "micropython"


@app.command()
def convert(files: Files) -> None:
    """Print any supported file as the canonical CSV."""
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.formats.reader import read

    write_csv(read(*files).receptions(), sys.stdout.buffer)


@app.command()
def train(
    files: Survey = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Default: the site's model, or model.cfx."),
    ] = None,
    recipe: RecipeOption = "default",
    max_kb: BudgetOption = 32,
    seed: SeedOption = 0,
    mode: ModeOption = None,
    site: SiteOption = Path(),
) -> None:
    """Fit a model to a survey, and say how good it is."""
    from chirpfix.core.progress import progress_bar
    from chirpfix.model.model_file import check_replaceable
    from chirpfix.training.pipeline import train as fit
    from chirpfix.training.score_text import describe

    with progress_bar("Training") as progress:
        options: dict[str, Any] = {"recipe": recipe, "max_kb": max_kb, "seed": seed, "progress": progress}
        if files or output:
            messages, numbers, default_output = read_survey(files, site, mode)
            output = output or default_output
            if files:
                check_not_for_site(output, site)
            check_replaceable(output)
            model = fit(messages, **options, **numbers)
            model.save(output)
        else:
            from chirpfix.site import Site
            from chirpfix.survey.models import train_site
            from chirpfix.survey.surveys import means_listen

            with Site.open(site) as opened:
                listen = means_listen(opened, mode)
                model, output = train_site(opened, listen, **options), opened.model_path_for(listen)
    card, sources = model.card, "anchors" if model.lookup.listen else "gateways"
    typer.echo(
        f"Wrote {output}: a lookup of {len(model.table) / 1024:.1f} kB with {len(card.gateways)} {sources} "
        f"and {model.lookup.cells} cells, from {card.messages:,} messages ({', '.join(card.inputs)})\n"
        + describe(card.held_out, card.scores),
        err=True,
    )


@app.command()
def locate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `train` wrote.")],
    files: Files,
    track: Annotated[bool, typer.Option("--track", help="Follow each device over time.")] = False,
    latest: Annotated[bool, typer.Option("--latest", help="Only each device's newest position.")] = False,
    down: Annotated[
        list[str] | None,
        typer.Option(metavar="GATEWAY", help="A gateway that was out of service. Repeatable."),
    ] = None,
    on: Annotated[Runner, typer.Option(help="Where the lookup runs.")] = Runner.HOST,
) -> None:
    """Print the position of each message as CSV."""
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.model.model import load

    messages = read_for(loaded := load(model), model, files)
    located = loaded.locate(messages, track=track, down=down or (), on=on.value)
    if unheard := (located["status"] == "unheard").sum():
        known, given = (", ".join(list(names)[:3]) for names in (loaded.card.gateways, messages.gateways))
        log.warning(
            "No gateway of the model heard %d of %d messages. It knows names like %s; the files have %s.",
            *(unheard, len(located), known, given or "none"),
        )
    if latest:
        if not located["device"].count():
            raise ChirpfixError("--latest needs messages that name their device.")
        by_age = located.sort(located["status"] != "unheard", "time", maintain_order=True)
        located = by_age.drop_nulls("device").unique("device", keep="last").sort("device")
    write_csv(located, sys.stdout.buffer)
