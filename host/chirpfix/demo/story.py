"""Telling the demo step by step on stdout."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel
from rich.progress import Progress
from rich.status import Status

_WIDTH = 100
_INDENT = 3
# By the dots of a cell two wide and four high, read row by row.
_BRAILLE_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_BRAILLE_BLANK = 0x2800


class Story:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        self._steps = 0

    def step(self, title: str) -> None:
        self._steps += 1
        self._console.print(f"\n{self._steps}. {title}", style="bold")

    def say(self, text: str) -> None:
        indent = " " * _INDENT if self._steps else ""
        width = min(self._console.width, _WIDTH)
        self._console.out(textwrap.fill(text, width, initial_indent=indent, subsequent_indent=indent))

    def link(self, url: str) -> None:
        """On one line however narrow the terminal, so that it can be clicked and copied."""
        self._console.out(" " * _INDENT + url)

    def status(self, text: str) -> Status:
        """A line that a terminal shows until the `with` block ends."""
        return self._console.status(text)

    @contextmanager
    def progress(self) -> Iterator[Callable[[float], None]]:
        """Yields a function to call with the share done. Only a terminal shows the bar."""
        hidden = self._console.quiet or not self._console.is_terminal
        with Progress(console=self._console, transient=True, disable=hidden) as bar:
            task = bar.add_task(" " * (_INDENT - 1), total=1)
            yield lambda share: bar.update(task, completed=share)

    def screen(self, pixels: NDArray[np.bool_]) -> None:
        """A beacon's screen, dot for dot, in 64 columns of Braille."""
        if self._console.options.ascii_only:
            return
        height, width = pixels.shape
        cells = pixels.reshape(height // 4, 4, width // 2, 2).swapaxes(1, 2)
        codes = _BRAILLE_BLANK + (cells * _BRAILLE_BITS).sum(axis=(2, 3))
        self._console.print(
            Padding.indent(Panel("\n".join("".join(map(chr, row)) for row in codes), expand=False), _INDENT)
        )
