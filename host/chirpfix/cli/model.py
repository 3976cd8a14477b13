"""`chirpfix convert` and `chirpfix locate`, which print rows for the messages of files."""

import logging
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from chirpfix.cli.options import ColumnOption, HeaderOption, PlaceFromNameOption, read_options
from chirpfix.core.errors import ChirpfixError
from chirpfix.survey.site_files import read_for

if TYPE_CHECKING:
    from polars import DataFrame

app = typer.Typer()

log = logging.getLogger(__name__)

# Importing Numba takes as long as plain Python needs to go through this many bytes of lookup.
_WORTH_COMPILING_BYTES = 2_000_000
# Files of this size take long enough to read for the compiled kernel to load meanwhile.
_LARGE_BYTES = 20_000_000

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Tables, workbooks, logs, or folders of them.")
]


class Runner(StrEnum):
    HOST = "host"
    MICROPYTHON = "micropython"


@app.command()
def convert(
    files: Files,
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
) -> None:
    """Print any supported file as the canonical CSV."""
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.formats.reader import read_files

    messages = read_files(files, read_options(column, header, place_from_name))
    for number, part in enumerate(messages.parts()):
        write_csv(part.receptions(), sys.stdout.buffer, header=number == 0)


@app.command()
def locate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `train` wrote.")],
    files: Files,
    track: Annotated[bool, typer.Option("--track", help="Follow each device over time.")] = False,
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Like --track, but later messages count too.")
    ] = False,
    latest: Annotated[bool, typer.Option("--latest", help="Only each device's newest position.")] = False,
    down: Annotated[
        list[str] | None,
        typer.Option(metavar="GATEWAY", help="A gateway that was out of service. Repeatable."),
    ] = None,
    on: Annotated[Runner, typer.Option(help="Where the lookup runs.")] = Runner.HOST,
    output_format: Annotated[
        Literal["csv", "geojson"], typer.Option("--format", help="What is printed.")
    ] = "csv",
    column: ColumnOption = None,
    header: HeaderOption = None,
    place_from_name: PlaceFromNameOption = False,
) -> None:
    """Print the position of each message, as CSV or GeoJSON."""
    from chirpfix.core.threads import in_threads
    from chirpfix.formats.csv_out import write_csv
    from chirpfix.formats.geojson_out import write_geojson
    from chirpfix.model.model import Engine, load
    from chirpfix.model.tracks import latest_positions

    loaded = load(model)
    in_degrees = loaded.card.gateways_in_degrees or (loaded.table and loaded.lookup.geographic)
    if output_format == "geojson" and not in_degrees:
        raise ChirpfixError(
            "GeoJSON needs latitude and longitude, and this model has none. Use --format csv."
        )
    with ThreadPoolExecutor(1) as meanwhile:
        if on == Runner.HOST and sum(file.stat().st_size for file in files) > _LARGE_BYTES:
            meanwhile.submit(loaded.warm_up)
        messages = read_for(loaded, model, files, read_options(column, header, place_from_name))
    engine: Engine = on.value
    if on == Runner.HOST and not smooth and len(messages) * len(loaded.table) < _WORTH_COMPILING_BYTES:
        engine = "python"
    locate_part = partial(loaded.locate, track=track, smooth=smooth, down=down or (), on=engine)
    if track or smooth or latest or engine != "host":
        parts: Iterable[DataFrame] = [locate_part(messages)]
    else:
        parts = in_threads(locate_part, messages.parts())
    unheard = 0

    def shown() -> "Iterator[DataFrame]":
        nonlocal unheard
        for located in parts:
            unheard += int((located["status"] == "unheard").sum())
            yield latest_positions(located) if latest else located

    if output_format == "geojson":
        write_geojson(shown(), sys.stdout.buffer)
    else:
        for number, table in enumerate(shown()):
            write_csv(table, sys.stdout.buffer, header=number == 0)
    if unheard and messages.arrival_ns is not None:
        log.warning(
            "%d of %d messages have neither an RSSI nor three usable arrival times from known gateways.",
            *(unheard, len(messages)),
        )
    elif unheard:
        known, given = (", ".join(list(names)[:3]) for names in (loaded.card.gateways, messages.gateways))
        log.warning(
            "No gateway of the model heard %d of %d messages. It knows names like %s; the files have %s.",
            *(unheard, len(messages), known, given or "none"),
        )
