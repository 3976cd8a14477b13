"""Rows of the table that `make bench` prints."""

from collections.abc import Iterable

HEADER = "| Work | Measured | Target | Met |\n|---|---|---|---|"


def row(work: str, measured: str, target: str = "", met: bool | None = None) -> None:
    print(
        f"| {work} | {measured} | {target} | {'' if met is None else 'yes' if met else '**no**'} |",
        flush=True,
    )


def rows_by_size(small: Iterable[tuple[str, object]], large: Iterable[tuple[str, object]]) -> None:
    """Each work with its figure on small input and, if it has one, on large."""
    smaller, larger = dict(small), dict(large)
    for work, figure in smaller.items():
        row(work, f"{figure}; {larger[work]}" if work in larger else str(figure))


def ratio_row(work: str, ours: float, peer: tuple[str, float], unit: str, limit: float | None = None) -> None:
    """Ours against a named peer, where less is better."""
    name, theirs = peer
    measured = f"{_figure(ours)}{unit} against {_figure(theirs)}{unit} ({name}): {ours / theirs:.3f}"
    row(work, measured, *((f"at most {limit:g}", ours / theirs <= limit) if limit else ()))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
