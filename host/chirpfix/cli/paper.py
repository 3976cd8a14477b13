"""`chirpfix paper`."""

import json
import logging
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
from chirpfix.cli.survey import Survey, read_survey
from chirpfix.core.errors import ChirpfixError

app = typer.Typer()
paper = typer.Typer(help="Repeat the experiments of two published papers.", no_args_is_help=True)
app.add_typer(paper, name="paper")

log = logging.getLogger(__name__)


@paper.command()
def outdoor(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="Messages with coordinates.")] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score on this file, not on the last 20%.")
    ] = None,
    runs: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="Seeds for K-means and chirpfix.")
    ] = 10,
    plot: Annotated[Path | None, typer.Option(metavar="X.svg", help="Draw ECDFs of error and time.")] = None,
    url: Annotated[str | None, typer.Option(help="Download from here, not from Zenodo.")] = None,
    sha256: Annotated[
        str | None, typer.Option(metavar="HEX", help="Expect this checksum of the download.")
    ] = None,
    as_json: JsonOption = False,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
) -> None:
    """Run the K-means paper's protocol. Without FILE, download the whole Antwerp set (57 MB)."""
    from chirpfix.core.output import check_output
    from chirpfix.core.progress import progress_bar
    from chirpfix.evaluation import antwerp
    from chirpfix.evaluation.outdoor_paper import describe, outdoor_paper, summarise
    from chirpfix.formats.reader import read_files

    if file and (url or sha256):
        raise ChirpfixError("--url and --sha256 are for a download. Leave them out, or leave out FILE.")
    if plot:
        check_output(plot, ".svg")
    file = file or antwerp.whole_set(antwerp.URL if url is None else url, sha256 or antwerp.SHA256)
    reading = read_options(column, header, place_from_name)
    if place_from_name:
        log.warning("--place-from-name changes nothing here: this protocol uses only coordinates.")
    messages, held_out = read_files([file], reading), read_files([test], reading) if test else None
    with progress_bar("Running") as progress:
        results = outdoor_paper(messages, runs, progress=progress, test=held_out)
    summary = summarise(
        results, whole_set=not test and file.is_file() and antwerp.digest(file) == antwerp.SHA256
    )
    typer.echo(json.dumps(summary, indent=2) if as_json else describe(summary))
    if plot:
        from chirpfix.core.output import write_atomically
        from chirpfix.evaluation.report.charts import ecdfs

        errors = {name: result.errors_m for name, result in results.items()}
        times = {name: result.ms for name, result in results.items()}
        write_atomically(plot, ecdfs({"Error, m": errors, "Time per query, ms": times}))


@paper.command()
def indoor(
    files: Survey = None,
    learning_rate: Annotated[
        list[float] | None, typer.Option(metavar="RATE", help="Repeatable. Default: 0.001 and 0.01.")
    ] = None,
    epochs: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, help="Repeatable. Default: 50, 100 and 150.")
    ] = None,
    sf: Annotated[
        int | None, typer.Option(metavar="N", help="Only this spreading factor. The paper took 7.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Of the split and the networks.")] = 0,
    as_json: JsonOption = False,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
    site: SiteOption = Path(),
) -> None:
    """Run the indoor paper's split and its grid of learning rates and epochs."""
    from chirpfix.core.progress import progress_bar
    from chirpfix.evaluation.indoor_paper import EPOCHS, LEARNING_RATES, describe, indoor_paper

    reading = read_options(column, header, place_from_name, has_files=bool(files))
    messages = read_survey(files, site, reading=reading)[0]
    if sf is not None:
        messages = messages[messages.table["sf"].to_numpy() == sf]
        if not len(messages):
            raise ChirpfixError(f"No message was sent at SF{sf}.")
    with progress_bar("Running") as progress:
        summary = indoor_paper(messages, learning_rate or LEARNING_RATES, epochs or EPOCHS, seed, progress)
    typer.echo(json.dumps(summary, indent=2) if as_json else describe(summary))
