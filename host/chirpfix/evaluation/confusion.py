"""Which places get confused."""

from dataclasses import dataclass

import polars as pl

from chirpfix.training.scoring.scores import ALL_LEVELS, cut


@dataclass(frozen=True)
class Confusion:
    """`messages` sent from `place`, which is `share` of them, were put at `taken_for`."""

    place: str
    taken_for: str
    messages: int
    share: float


def answers_by_place(located: pl.DataFrame, labels: pl.DataFrame, level: int = ALL_LEVELS) -> pl.DataFrame:
    """The confusion matrix as rows of place, taken_for (null for unheard), messages and share."""
    pairs = pl.DataFrame({"place": cut(labels["place"], level), "taken_for": cut(located["place"], level)})
    # The labels of a separate test file may differ from the model's in letter case.
    spellings = {path.lower(): path for path in pairs["place"].drop_nulls().unique().sort()}
    pairs = pairs.drop_nulls("place").select(
        pl.col(name)
        .str.to_lowercase()
        .replace_strict(spellings, default=pl.col(name), return_dtype=pl.String)
        for name in pairs.columns
    )
    counts = pairs.group_by("place", "taken_for").len("messages")
    return counts.with_columns(share=pl.col("messages") / pl.col("messages").sum().over("place")).sort(
        "share", "place", "taken_for", descending=[True, False, False]
    )


def confused_places(
    located: pl.DataFrame, labels: pl.DataFrame, level: int = ALL_LEVELS, min_share: float = 0.1
) -> list[Confusion]:
    """The worst first. `located` is from `Model.locate` on held-out messages, and `labels` their table."""
    wrong = answers_by_place(located, labels, level).filter(
        pl.col("place") != pl.col("taken_for"), pl.col("share") >= min_share
    )
    return [Confusion(*row) for row in wrong.iter_rows()]
