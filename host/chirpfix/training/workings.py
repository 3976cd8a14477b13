"""What training sees on its way, and a model file does not keep."""

from dataclasses import dataclass, field

import polars as pl


@dataclass
class Workings:
    """`train` fills it in. `located` is what the first fit made of the held-out `labels`."""

    split: str = ""
    located: pl.DataFrame = field(default_factory=pl.DataFrame)
    labels: pl.DataFrame = field(default_factory=pl.DataFrame)
    curves: list[tuple[float, float]] = field(default_factory=list)  # the last fit's loss and accuracy
