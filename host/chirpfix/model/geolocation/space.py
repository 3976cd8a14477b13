"""Coordinates as points in space. Arrival times need true distances: a sphere is 3 m off in each km."""

from typing import Any

import numpy as np

from chirpfix.core.geometry import Points

# WGS 84
_EQUATOR_RADIUS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 0.006_694_379_990_14


def in_space(coordinates: Points, geographic: bool) -> Points:
    """Rows of east and north as rows of three metres: from the Earth's centre, or on the plane z = 0."""
    if not geographic:
        return np.column_stack([coordinates, np.zeros(len(coordinates))])
    longitude, latitude = np.radians(coordinates).T
    normal = _EQUATOR_RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    from_axis, z = normal * np.cos(latitude), normal * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.column_stack([from_axis * np.cos(longitude), from_axis * np.sin(longitude), z])


def from_space(points: Points, geographic: bool) -> tuple[Any, Any]:
    """East and north of points near the ground."""
    x, y, z = points.T
    if not geographic:
        return x, y
    return np.degrees(np.arctan2(y, x)), np.degrees(
        np.arctan2(z, (1 - _ECCENTRICITY_SQUARED) * np.hypot(x, y))
    )
