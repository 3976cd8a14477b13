"""Options that several commands share."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.options import ReadOptions, header_names

SiteOption = Annotated[Path, typer.Option("--site", metavar="DIR", help="The site's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Every command that reads files takes these three, and passes them to `read_options`.
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=HEADING",
        help="Which column or JSON key has a role, such as place=true_room. Repeatable.",
    ),
]
HeaderOption = Annotated[
    str | None,
    typer.Option("--header", metavar="A,B,C", help="Name the columns of a table without a header."),
]
PlaceFromNameOption = Annotated[
    bool, typer.Option("--place-from-name", help="Label each file's messages with the file's name.")
]

log = logging.getLogger(__name__)


def read_options(
    column: list[str] | None, header: str | None, place_from_name: bool, *, has_files: bool = True
) -> ReadOptions:
    if not has_files and (column or header or place_from_name):
        log.warning("--column, --header and --place-from-name are for files, and have no effect without any.")
    columns: dict[str, str] = {}
    for choice in column or ():
        role, equals, heading = (part.strip() for part in choice.partition("="))
        if not equals:
            raise ChirpfixError(f"--column takes ROLE=HEADING, such as place=true_room, not {choice[:60]!r}.")
        if columns.setdefault(role.lower(), heading) != heading:
            raise ChirpfixError(f"--column names two headings for {role}. Choose one.")
    return ReadOptions(columns, header_names(header), place_from_name)


def parse_time(option: str, text: str | None) -> datetime | None:
    import polars as pl

    from chirpfix.formats.times import parse_times
    from chirpfix.formats.values import Cells

    if text is None:
        return None
    try:
        time: datetime | None = parse_times(Cells(option, option, pl.Series([1]), pl.Series([text])))[0]
    except ChirpfixError:
        time = None
    if time is None:
        raise ChirpfixError(f"{option} takes a time like 2027-01-31 14:05, not {text!r}.")
    return time
