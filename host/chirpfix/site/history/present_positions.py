"""Tables of positions, converted to the paths and the scale that the site's places and plans have now."""

from collections.abc import Callable

import polars as pl

from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.registers.rescalings import Rescaling


def in_present_terms(
    positions: pl.DataFrame, places: PlaceIndex, applies: Callable[[Rescaling], pl.Expr]
) -> pl.DataFrame:
    """Turn `place` from a number into a path, and rescale the rows that each change `applies` to."""
    for change in places.rescalings:
        on_plan = [number for number in places.by_number if places.plan_of(number) == change.plan]
        affected = applies(change) & pl.col("place").is_in(on_plan)
        rescaled = {
            "x": (change.x + (pl.col("x") - change.x) * change.factor).round(3),
            "y": (change.y + (pl.col("y") - change.y) * change.factor).round(3),
            "radius_m": (pl.col("radius_m") * change.factor).round(1),
        }
        positions = positions.with_columns(
            pl.when(affected).then(value).otherwise(name).alias(name) for name, value in rescaled.items()
        )
    return positions.with_columns(
        pl.col("place").replace_strict(places.paths, default=None, return_dtype=pl.String)
    )
