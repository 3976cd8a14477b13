"""Coordinates as metres on the ground."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages

EARTH_RADIUS_M = 6_371_008.8
METRES_PER_DEGREE = EARTH_RADIUS_M * math.pi / 180

Points = NDArray[np.float64]


def metres_per_degree(latitude: float) -> tuple[float, float]:
    """East and north, on ground that is small enough to count as flat."""
    return METRES_PER_DEGREE * math.cos(math.radians(latitude)), METRES_PER_DEGREE


def wrapped(degrees_east: Any) -> Any:
    """A longitude, or the difference of two, within -180 to 180. It takes NumPy arrays too."""
    return (degrees_east + 180) % 360 - 180


def axes(geographic: bool) -> tuple[str, str]:
    """The columns for east and north."""
    return ("longitude", "latitude") if geographic else ("x", "y")


def coordinates(table: pl.DataFrame, geographic: bool) -> Points:
    """East and north as (rows, 2): longitude and latitude, or x and y. NaN if either is missing."""
    points = table.select(axes(geographic)).to_numpy().astype(float)
    points[np.isnan(points).any(axis=1)] = np.nan
    return points


def is_geographic(table: pl.DataFrame) -> bool:
    """Whether degrees, not metres, are the coordinates to go by."""
    return table["latitude"].count() >= max(table["x"].count(), 1)


def metres(messages: Messages, survey: Messages | None = None) -> Points:
    """The messages' labelled positions in metres: the y of scikit-learn's estimators.

    Args:
        messages: As from `chirpfix.read`.
        survey: Degrees are counted from a corner of this, by default of `messages` themselves.

    Returns:
        (messages, 2) metres east and north, with NaN where a message has no position.

    Example:
        >>> y_train, y_test = chirpfix.metres(survey), chirpfix.metres(test, survey)
    """
    plane = Plane.around((messages if survey is None else survey).table)
    return plane.metres(messages.table) if plane.geographic else coordinates(messages.table, False)


def check_metres(y: Points) -> None:
    """Refuse degrees. As metres, they would be a site of a few steps that lies well away from its origin."""
    low, high = np.nanpercentile(y, (5, 95), axis=0)  # false fixes lie further out
    if 0 < (high - low).max() < 2 < np.abs(low).max() <= 180:
        raise ChirpfixError("y looks like degrees, and must be metres: use `chirpfix.metres(messages)`.")


def distance_m(a: Points, b: Points, geographic: bool) -> Any:
    if not geographic:
        return np.linalg.norm(a - b, axis=-1)
    (east_a, north_a), (east_b, north_b) = np.radians(a).T, np.radians(b).T
    haversine = np.sin((north_a - north_b) / 2) ** 2
    haversine += np.cos(north_a) * np.cos(north_b) * np.sin((east_a - east_b) / 2) ** 2
    return 2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(haversine.clip(0, 1)))


@dataclass(frozen=True)
class Plane:
    """A square on the ground that holds a site. Degrees map onto it linearly, so a beacon needs no floats."""

    geographic: bool
    corner: Points
    metres_per_unit: Points
    side_m: float

    @classmethod
    def around(cls, table: pl.DataFrame) -> "Plane":
        geographic = is_geographic(table)
        points = coordinates(table, geographic)
        points = points[~np.isnan(points[:, 0])]
        if not len(points):
            return cls(False, np.zeros(2), np.ones(2), 1.0)
        scale = np.ones(2)
        if geographic:
            # Counted from one of them, longitudes stay together across the date line.
            points[:, 0] = points[0, 0] + wrapped(points[:, 0] - points[0, 0])
            scale = np.array(metres_per_degree(float(np.median(points[:, 1]))))
        unit = 1e6 if geographic else 1e3
        corner = np.floor(points.min(axis=0) * unit - 1) / unit
        return cls(geographic, corner, scale, max(float(((points - corner) * scale).max()), 1.0))

    def widened(self, margin: float) -> "Plane":
        """With `margin` times its side added all around."""
        unit = 1e6 if self.geographic else 1e3
        corner = np.floor((self.corner - margin * self.side_m / self.metres_per_unit) * unit) / unit
        return Plane(self.geographic, corner, self.metres_per_unit, self.side_m * (1 + 2 * margin))

    def metres(self, table: pl.DataFrame) -> Points:
        """Where its rows lie on the plane, NaN for nowhere."""
        offsets = coordinates(table, self.geographic) - self.corner
        if self.geographic:
            offsets[:, 0] = (offsets[:, 0] + 90) % 360 - 90
        return offsets * self.metres_per_unit

    def coordinates(self, metres: Points) -> Points:
        """Points of the plane in the survey's own units."""
        return metres / self.metres_per_unit + self.corner
