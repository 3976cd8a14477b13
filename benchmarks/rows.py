"""Rows of the table that `make bench` prints."""

from collections.abc import Iterable

HEADER = "| Work | Measured |\n|---|---|"


def row(work: str, measured: str) -> None:
    print(f"| {work} | {measured} |", flush=True)


def rows_by_size(small: Iterable[tuple[str, object]], large: Iterable[tuple[str, object]]) -> None:
    """Each work with its figure on small input and, if it has one, on large."""
    smaller, larger = dict(small), dict(large)
    for work, figure in smaller.items():
        row(work, f"{figure}; {larger[work]}" if work in larger else str(figure))


def ratio_row(work: str, ours: float, peer: tuple[str, float], unit: str) -> None:
    """Ours against a named peer, where less is better."""
    name, theirs = peer
    row(work, f"{_figure(ours)}{unit} against {_figure(theirs)}{unit} ({name}): {ours / theirs:.3f}")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
