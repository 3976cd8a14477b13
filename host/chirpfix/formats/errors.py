"""The errors about a file that the reader has to tell from the others."""

from chirpfix.core.errors import ChirpfixError


class NoMessages(ChirpfixError):
    """The file is empty, or holds something other than messages."""


class NoHeader(ChirpfixError):
    """No row of a text names columns. What would help depends on the `rows`, and on what they should hold."""

    def __init__(self, source: str, rows: list[str]) -> None:
        super().__init__(
            f"{source}: found no header row. If the table has none, name its columns with --header."
        )
        self.source, self.rows = source, rows
