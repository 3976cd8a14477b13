"""A table of gateways and their coordinates."""

import os
from pathlib import Path

import polars as pl

from chirpfix.core.coordinates import is_position
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import conform, gateway_key
from chirpfix.formats.errors import NoHeader
from chirpfix.formats.tables.fields import typed_fields
from chirpfix.formats.tables.small import read_small_table
from chirpfix.formats.values import Cells

MAX_GATEWAYS = 100_000
GATEWAY_SCHEMA = pl.Schema(
    {"gateway": pl.String} | dict.fromkeys(("latitude", "longitude", "x", "y"), pl.Float64)
)

_HEADINGS = {
    "gateway": "gateway gatewayeui eui gweui gatewayid gwid gw gatewayname name basestation bs anchor id",
    "latitude": "latitude lat gatewaylatitude gatewaylat gwlat locationlatitude",
    "longitude": "longitude lon lng long gatewaylongitude gatewaylon gwlon locationlongitude",
    "x": "x xm posx easting",
    "y": "y ym posy northing",
}


def read_gateways(path: str | os.PathLike[str]) -> pl.DataFrame:
    """Read a file with the columns `gateway,latitude,longitude` or `gateway,x,y`.

    Args:
        path: A CSV file, a workbook, or JSON records.

    Returns:
        One row for each gateway that has coordinates, with the columns gateway, latitude, longitude, x and y.
        The pair that the file lacks is null.

    Example:
        read_gateways("gateways.csv")["gateway", "latitude", "longitude"]
    """
    try:
        cells = read_small_table(Path(path), _HEADINGS, MAX_GATEWAYS)
    except NoHeader:
        cells = {}
    pairs = [pair for pair in (("latitude", "longitude"), ("x", "y")) if cells.keys() >= set(pair)]
    if "gateway" not in cells or len(pairs) != 1:
        raise ChirpfixError(
            f"{path}: a table of gateways needs either the columns gateway, latitude and longitude, "
            "or gateway, x and y. It may be CSV with a header, a workbook, or JSON records with these keys."
        )
    first, second = pairs[0]
    names = cells["gateway"].names()
    cells["gateway"].check(names.is_null(), "is not a gateway's name")
    fields = coordinate_pairs({axis: cells[axis] for axis in (first, second)})
    table = conform(fields.with_columns(gateway=names), GATEWAY_SCHEMA)
    known = table[first].is_not_null()
    table = table.with_columns(key=pl.Series(map(gateway_key, names)))
    kept = known & table.select(pl.struct("key", first, second).is_first_distinct()).to_series()
    moved = kept & ~table["key"].set(~kept, None).is_first_distinct()
    cells["gateway"].check(moved, "is listed twice, with different coordinates")
    if not kept.any():
        raise ChirpfixError(f"{path}: no gateway has coordinates.")
    return table.filter(kept).drop("key")


def coordinate_pairs(cells: dict[str, Cells]) -> pl.DataFrame:
    """Latitude and longitude, or x and y, in that order. Both are null in a row that has no position."""
    first, second = cells
    table = pl.DataFrame(typed_fields(cells)[0]).select(first, second)
    for axis, other in ((first, second), (second, first)):
        cells[axis].check(table[axis].is_not_null() & table[other].is_null(), f"has no {other} beside it")
    if first != "latitude":
        return table
    cells["latitude"].check(table["latitude"].abs() > 90, "is not a latitude")
    cells["longitude"].check(table["longitude"].abs() > 180, "is not a longitude")
    # Network servers export 0, 0 for a position that was never set.
    is_set = pl.Series([None not in at and is_position(*at) for at in table.rows()], dtype=pl.Boolean)
    return table.select(pl.when(is_set).then(pl.all()))
