"""GeoJSON that a GIS opens as it is. It has degrees only."""

from collections.abc import Iterable
from typing import IO, Any

import orjson
import polars as pl

_ROWS_PER_WRITE = 50_000

Json = dict[str, Any]


def feature(geometry: Json | None, properties: Json) -> Json:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def point_feature(at: Json) -> Json:
    """Of anything with a latitude and longitude. A position that is only a guess is not drawn."""
    is_drawn = at.get("status", "located") == "located" and at["latitude"] is not None
    return feature(
        {"type": "Point", "coordinates": [at["longitude"], at["latitude"]]} if is_drawn else None, at
    )


def write_geojson(tables: Iterable[pl.DataFrame], stream: IO[bytes]) -> None:
    """One collection, with a point for each row."""
    stream.write(b'{"type":"FeatureCollection","features":[')
    separator = b"\n"
    for table in tables:
        for rows in table.iter_slices(_ROWS_PER_WRITE):
            features = (orjson.dumps(point_feature(row), option=orjson.OPT_UTC_Z) for row in rows.to_dicts())
            stream.write(separator + b",\n".join(features))
            separator = b",\n"
    stream.write(b"\n]}\n")
