"""The areas in a GeoJSON geometry, feature or collection."""

import json
import logging
from collections import defaultdict
from typing import Any

import numpy as np
import shapely
from shapely import affinity
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from chirpfix.core.errors import ChirpfixError

MAX_CORNERS = 50_000

log = logging.getLogger(__name__)


def read_area(geojson: str, *, geographic: bool) -> BaseGeometry:
    """All its polygons as one area."""
    parts = [_geometry(feature) for feature in _features(geojson)]
    geometry = parts[0] if len(parts) == 1 else shapely.GeometryCollection(parts)
    if shapely.get_num_coordinates(geometry) > MAX_CORNERS:
        raise ChirpfixError(f"a zone can have at most {MAX_CORNERS:,} corners; simplify the polygon")
    if not (polygons := _polygons(geometry)):
        raise ChirpfixError("the GeoJSON holds no polygon; points and lines enclose no area")
    west, south, east, north = shapely.total_bounds(polygons)
    if geographic and not (-180 <= west <= east <= 180 and -90 <= south <= north <= 90):
        raise ChirpfixError(
            "the polygon is not in degrees. GeoJSON gives longitude and then latitude, in WGS 84"
        )
    for polygon in map(_unwrapped, polygons) if geographic else polygons:
        if not polygon.is_valid:
            cause = shapely.is_valid_reason(polygon)
            raise ChirpfixError(f"the outline must enclose an area without crossing itself ({cause})")
    if geometry.geom_type == "GeometryCollection" and len(polygons) > 1:
        log.info("Merged %d polygons into one zone.", len(polygons))
    return shapely.union_all(list(map(cut_at_date_line, polygons)) if geographic else polygons)


def by_name(geojson: str) -> dict[str, str]:
    """The features that have polygons, as GeoJSON under their names. Those of one name are kept together."""
    named = defaultdict(list)
    for number, feature in enumerate(_features(geojson), 1):
        if not _polygons(_geometry(feature)):
            log.warning("Skipped feature %d, which holds no polygon.", number)
            continue
        properties = feature["properties"] if isinstance(feature.get("properties"), dict) else {}
        names = [
            name for key, name in properties.items() if key.casefold() == "name" and name not in (None, "")
        ]
        if not names:
            raise ChirpfixError(f"feature {number} has no name. Give a name to make one zone of the file")
        named[str(names[0])].append(feature)
    if not named:
        raise ChirpfixError("the GeoJSON holds no polygon; points and lines enclose no area")
    return {name: json.dumps({"type": "FeatureCollection", "features": own}) for name, own in named.items()}


def cut_at_date_line(area: BaseGeometry) -> BaseGeometry:
    """An area in degrees, with each polygon that reaches across 180° cut in two, as RFC 7946 asks."""
    west, _, east, _ = area.bounds
    if east - west <= 180:
        return area
    world = shapely.box(-180, -90, 180, 90)
    whole = [shapely.make_valid(_unwrapped(polygon)) for polygon in _polygons(area)]
    parts = (affinity.translate(each, shift).intersection(world) for each in whole for shift in (0, -360))
    return shapely.union_all([polygon for part in parts for polygon in _polygons(part)])


def _unwrapped(polygon: BaseGeometry) -> BaseGeometry:
    """With longitudes from 0 to 360 if the shorter way along one of its edges leads across 180°."""
    steps = np.abs(np.diff(shapely.get_coordinates(shapely.get_exterior_ring(polygon))[:, 0]))
    if not ((steps > 180) & (steps < 360)).any():
        return polygon
    return shapely.transform(polygon, lambda points: np.column_stack([points[:, 0] % 360, points[:, 1]]))


def _features(geojson: str) -> list[Any]:
    """Those of a collection, or else the whole document as the only one."""
    try:
        document = json.loads(geojson)
    except (ValueError, RecursionError) as error:
        raise _invalid(error) from None
    match document:
        case {"type": "FeatureCollection", "features": list(features)}:
            return features
    return [document]


def _geometry(feature: Any) -> BaseGeometry:
    match feature:
        case {"type": "Feature", "geometry": None}:  # RFC 7946 allows this, and Shapely does not
            return shapely.GeometryCollection()
    try:
        return shapely.force_2d(shapely.from_geojson(json.dumps(feature)))
    except ShapelyError as error:
        raise _invalid(error) from None


def _invalid(error: Exception) -> ChirpfixError:
    return ChirpfixError(f"this is not valid GeoJSON ({str(error).strip()[:200]})")


def _polygons(geometry: BaseGeometry) -> list[BaseGeometry]:
    parts = shapely.get_parts(shapely.get_parts(geometry))  # a collection may hold multi-polygons
    return [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]
