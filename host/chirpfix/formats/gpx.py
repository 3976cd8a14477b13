"""A GPX track, and where it was at given times."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

import numpy as np
from numpy.typing import NDArray

from chirpfix.core.coordinates import MIN_SATELLITES
from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.logs.gps import Fix, refusal, report_refusals
from chirpfix.formats.tables.workbook import is_workbook
from chirpfix.formats.text import read_text

MAX_BYTES = 100 * 1024**2  # about a week at one point a second
_CHARACTERS_AT_ONCE = 1 << 16
_POINT = [("micros", "i8"), ("latitude", "f8"), ("longitude", "f8"), ("segment", "i8")]


@dataclass(frozen=True)
class Track:
    """Points in order of time. Those with the same `segment` were recorded without a break."""

    micros: NDArray[np.int64]
    latitude: NDArray[np.float64]
    longitude: NDArray[np.float64]
    segment: NDArray[np.int64]

    def at(
        self, micros: NDArray[np.int64], max_gap_s: float
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Latitude and longitude between the nearest two points. NaN outside the track, and in its gaps."""
        before = (self.micros.searchsorted(micros, "right") - 1).clip(0)
        after = self.micros.searchsorted(micros).clip(before, len(self.micros) - 1)
        span, elapsed = self.micros[after] - self.micros[before], micros - self.micros[before]
        joined = (self.segment[before] == self.segment[after]) & (span <= max_gap_s * 1e6)
        share = np.where(joined & (elapsed >= 0) & (elapsed <= span), elapsed / span.clip(1), np.nan)
        east = (self.longitude[after] - self.longitude[before] + 180) % 360 - 180  # across the date line too
        longitude = (self.longitude[before] + share * east + 180) % 360 - 180
        latitude = self.latitude[before] + share * (self.latitude[after] - self.latitude[before])
        return latitude.round(7), longitude.round(7)


def is_gpx(path: Path) -> bool:
    if ".gpx" in map(str.lower, path.suffixes):
        return True
    return not is_workbook(path) and _text(path).startswith("<")


def _text(path: Path) -> str:
    return read_text(path, MAX_BYTES).lstrip("\ufeff \n")


def read_track(path: Path) -> Track:
    """The points that have a time and a good fix. GPX's times are UTC."""
    refusals: Counter[str] = Counter()

    def good_points() -> Iterator[tuple[int, float, float, int]]:
        for micros, fix, segment in _points(_text(path)):
            if fix.refusal:
                refusals[fix.refusal] += 1
            else:
                yield micros, fix.latitude, fix.longitude, segment

    try:
        points = np.fromiter(good_points(), _POINT)
    except (ParseError, ValueError) as error:
        raise ChirpfixError(f"{path}: this is not a readable GPX file ({str(error)[:200]}).") from None
    report_refusals(str(path), refusals)
    if not len(points):
        raise ChirpfixError(
            f"{path}: no track point has a time and a good fix. Export a recorded track, not a route."
        )
    points = points[points["micros"].argsort(kind="stable")]
    return Track(*(points[name].copy() for name, _ in _POINT))


def _points(text: str) -> Iterator[tuple[int, Fix, int]]:
    """Each point's time, fix and segment. Points are cleared once read, to save memory."""
    parser: XMLPullParser[Element] = XMLPullParser()
    segment = 0
    for start in range(0, len(text), _CHARACTERS_AT_ONCE):
        parser.feed(text[start : start + _CHARACTERS_AT_ONCE])
        for *_, element in parser.read_events():
            assert isinstance(element, Element)
            if element.tag.endswith("trkseg"):
                segment += 1
            elif element.tag.endswith("trkpt"):
                yield *_point(element), segment
                element.clear()
    parser.close()


def _point(element: Element) -> tuple[int, Fix]:
    given = {child.tag.rpartition("}")[2]: (child.text or "").strip() for child in element}
    if not given.get("time") or given.get("fix") == "none":
        return 0, Fix(0, 0, "marked as invalid" if given.get("time") else "without a time")
    time = datetime.fromisoformat(given["time"])
    latitude, longitude = float(element.get("lat", "nan")), float(element.get("lon", "nan"))
    # Some apps write 0 satellites if they do not know the number.
    hdop, satellites = float(given.get("hdop") or 0), float(given.get("sat") or 0) or MIN_SATELLITES
    micros = round((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() * 1e6)
    return micros, Fix(latitude, longitude, refusal(latitude, longitude, hdop, satellites))
