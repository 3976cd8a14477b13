"""Tables as aligned plain text."""

from collections.abc import Sequence

from rich.cells import cell_len


def format_table(rows: Sequence[Sequence[object]], *, numeric: bool = False) -> str:
    """Align `rows` in columns, with a dash for None. The heading is the first row.

    In a `numeric` table, every column but the first is aligned to the right. Rich's own tables are not used,
    because they wrap to the terminal's width and are slow for thousands of rows.
    """
    cells = [["-" if value is None else str(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = []
        for position, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if numeric and position else cell + padding)
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)
