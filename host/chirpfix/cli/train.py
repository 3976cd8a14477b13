"""`chirpfix train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chirpfix.cli.options import ColumnOption, HeaderOption, PlaceFromNameOption, SiteOption, read_options
from chirpfix.cli.survey import (
    BudgetOption,
    GatewaysOption,
    ModeOption,
    RecipeOption,
    SeedOption,
    Survey,
    lookup_budget,
    read_survey,
)
from chirpfix.survey.site_files import check_not_for_site

if TYPE_CHECKING:
    from chirpfix.model.card import Card

app = typer.Typer()


@app.command()
def train(
    files: Survey = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Default: the site's model, or model.cfx."),
    ] = None,
    recipe: RecipeOption = "default",
    max_kb: BudgetOption = None,
    seed: SeedOption = 0,
    mode: ModeOption = None,
    site: SiteOption = Path(),
    gateways: GatewaysOption = None,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
) -> None:
    """Fit a model to a survey, and say how good it is."""
    from chirpfix.core.progress import progress_bar
    from chirpfix.model.model_file import check_replaceable
    from chirpfix.training.pipeline import run_training
    from chirpfix.training.scoring.score_text import describe

    reading = read_options(column, header, place_from_name, has_files=bool(files))
    with progress_bar("Training") as progress:
        options: dict[str, Any] = {"recipe": recipe, "seed": seed, "progress": progress}
        if files or output:
            messages, survey_options, default_output = read_survey(files, site, mode, reading, gateways)
            output = output or default_output
            if files:
                check_not_for_site(output, site)
            check_replaceable(output)
            options["max_kb"] = lookup_budget(max_kb, files, site, messages)
            model = run_training(messages, **options, **survey_options).model
            model.save(output)
        else:
            from chirpfix.site import Site
            from chirpfix.survey.models import train_site
            from chirpfix.survey.surveys import means_listen

            with Site.open(site) as opened:
                listen = means_listen(opened, mode)
                options |= {"gateways": gateways} if gateways else {}
                options |= {} if max_kb is None else {"max_kb": max_kb}
                model, output = train_site(opened, listen, **options), opened.model_path_for(listen)
    if not model.table:
        typer.echo(f"Wrote {output}: {_gateways_alone(model.card)}", err=True)
        return
    card, sources = model.card, "anchors" if model.lookup.listen else "gateways"
    if model.lookup.has_access_points:
        sources = "gateways and access points"
    typer.echo(
        f"Wrote {output}: a lookup of {len(model.table) / 1024:.1f} kB with {len(card.gateways)} {sources} "
        f"and {model.lookup.cells} cells, from {card.messages:,} messages ({', '.join(card.inputs)})\n"
        + describe(card.held_out, card.scores),
        err=True,
    )


def _gateways_alone(card: "Card") -> str:
    from chirpfix.training.scoring.score_text import describe

    text = (
        "too few messages have a label and an RSSI for a lookup, so the model is the coordinates of "
        f"{len(card.gateways)} gateways. "
    )
    if card.timing.gateways:
        text += (
            f"It has learnt the delays of {len(card.timing.gateways)}, and that an arrival time is off by "
            f"about {card.timing.message_noise_m:,.0f} m of light."
        )
    else:
        text += "Without arrival times, expect errors as large as the distances between them."
    return text + ("\n" + describe(card.held_out, card.scores) if card.scores else "")
