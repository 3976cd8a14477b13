"""A progress bar on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share done. Without a terminal, the bar is printed at the end."""
    bar = Progress(console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(title, total=1)

    def advance(share: float) -> None:
        bar.start()  # not earlier, so that warnings and errors are printed above the bar
        bar.update(task, completed=share)

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
