"""The output of the `list` commands: a table, or JSON."""

import json
from collections.abc import Sequence

from chirpfix.core.text_table import format_table


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[object]], as_json: bool) -> None:
    if as_json:
        print(json.dumps([dict(zip(columns, row, strict=True)) for row in rows]))
    else:
        print(format_table([columns, *rows]))
