"""`chirpfix evaluate`."""

import json
import logging
from enum import StrEnum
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
from chirpfix.core.errors import ChirpfixError
from chirpfix.survey.site_files import read_in

app = typer.Typer()

log = logging.getLogger(__name__)


class SplitName(StrEnum):
    VISIT = "visit"
    TIME = "time"
    DEVICE = "device"
    BLOCK = "block"
    RANDOM = "random"


@app.command()
def evaluate(
    files: Survey = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score on this file, not on a split.")
    ] = None,
    split: Annotated[
        SplitName | None, typer.Option(help="Default: visit, else time, else random and block.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Score other methods on the same split.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="X.html", help="Write a verdict and its analyses as one page.")
    ] = None,
    as_json: JsonOption = False,
    recipe: RecipeOption = "default",
    max_kb: BudgetOption = None,
    seed: SeedOption = 0,
    site: SiteOption = Path(),
    mode: ModeOption = None,
    gateways: GatewaysOption = None,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
) -> None:
    """Train on part of a survey and score on the rest."""
    from chirpfix.core.output import check_output
    from chirpfix.core.progress import progress_bar
    from chirpfix.core.text_table import format_table
    from chirpfix.evaluation.holdout import evaluate as run
    from chirpfix.formats.reader import read_files
    from chirpfix.training.scoring.score_text import comparison_rows, describe

    if report:
        check_output(report, ".html", ".htm")
    reading = read_options(column, header, place_from_name, has_files=bool(files or test))
    messages, survey_options, _ = read_survey(files, site, mode, reading, gateways)
    max_kb = lookup_budget(max_kb, files, site, messages)
    held_out = None
    if test:
        held_out = (
            read_files([test], reading) if files else read_in(site, [test], reading, list(messages.gateways))
        )
    with progress_bar("Evaluating") as progress:
        evaluations = run(
            messages,
            held_out,
            split=split and split.value,
            progress=progress,
            recipe=recipe,
            max_kb=max_kb,
            seed=seed,
            **survey_options,
        )
    first, compared = evaluations[0], []
    if (compare or report) and not first.model.table:
        raise ChirpfixError("--compare and --report need labelled messages with an RSSI. Leave them out.")
    if compare:
        from chirpfix.evaluation.comparison import compare as run_peers

        with progress_bar("Comparing") as progress:
            results = run_peers(
                first.trained_on, first.held_out, model=first.model, seed=seed, progress=progress
            )
        compared = [result.summary() for result in results]

    summaries = [evaluation.summary() for evaluation in evaluations]
    if as_json:
        extras = {"beside": summaries[1:]} | ({"compare": compared} if compare else {})
        typer.echo(json.dumps(summaries[0] | extras, indent=2))
    else:
        parts = [describe(summary["held_out"], summary) for summary in summaries]
        if compare:
            parts.insert(1, format_table(comparison_rows(compared), numeric=True))
        typer.echo("\n\n".join(parts))

    if report:
        from chirpfix.evaluation.report.page import write_report

        title = ", ".join(file.name for file in files) if files else site.resolve().name
        with progress_bar("Writing the report") as progress:
            write_report(
                report, evaluations, title, compared=compared, recipe=recipe, max_kb=max_kb, progress=progress
            )
        log.info("Wrote %s", report)
