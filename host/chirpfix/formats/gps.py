"""Which GPS fixes in uplinks are good enough to be labels."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from chirpfix.core.geometry import MAX_ACCURACY_M, MIN_SATELLITES, is_good_fix
from chirpfix.core.uplink import Uplink
from chirpfix_core import payloads

_SPELLINGS = {
    "latitude": ("latitude", "lat", "latitudedeg", "gpslat", "gpslatitude"),
    "longitude": ("longitude", "lon", "lng", "long", "longitudedeg", "gpslon", "gpslng", "gpslongitude"),
    "hdop": ("hdop", "gpshdop"),
    "accuracy": ("accuracy", "acc", "hacc", "horizontalaccuracy", "gpsaccuracy"),
    "satellites": ("satellites", "sats", "numsats", "numsatellites", "gpssats"),
    "valid": ("fix", "gpsfix", "gnssfix", "valid", "gpsvalid"),
    "invalid": ("fixfailed", "cached"),  # such trackers then repeat their last position
}
_MEANING = {spelling: meaning for meaning, spellings in _SPELLINGS.items() for spelling in spellings}
_MAX_DEPTH = 2  # Cayenne LPP gives {"gps_1": {...}} or {"gpsLocation": {"1": {...}}}


def gps_label(uplink: Uplink) -> tuple[float, float] | None:
    """The latitude and longitude that the uplink carries, unless anything in it says that the fix is poor."""
    if uplink.port == payloads.PORT:
        with suppress(payloads.PayloadError):
            gps = payloads.decode_uplink(uplink.payload).gps
            if gps is None:
                return None
            position = {"latitude": gps.latitude_e6 / 1e6, "longitude": gps.longitude_e6 / 1e6}
            return _if_good(position | {"hdop": gps.hdop_tenths / 10, "satellites": gps.satellites})
    fix = _find_fix(uplink.decoded, {}, 0) if uplink.decoded else None
    return _if_good(fix) if fix else None


def _find_fix(fields: Mapping[str, Any], outer: dict[str, Any], depth: int) -> dict[str, Any] | None:
    """The first object with coordinates, and the quality that it or the objects around it state."""
    fix, inner = dict(outer), []
    for name, value in fields.items():
        if isinstance(value, dict):
            inner.append(value)
        elif value is not None and (meaning := _MEANING.get(name.lower().replace("_", ""))):
            fix[meaning] = value
    if "latitude" in fix and "longitude" in fix:
        return fix
    if depth < _MAX_DEPTH:
        for value in inner:
            if found := _find_fix(value, fix, depth + 1):
                return found
    return None


def _if_good(fix: dict[str, Any]) -> tuple[float, float] | None:
    try:
        latitude, longitude = float(fix["latitude"]), float(fix["longitude"])
        hdop, satellites = float(fix.get("hdop", 0)), float(fix.get("satellites", MIN_SATELLITES))
        good = (
            is_good_fix(latitude, longitude, hdop, satellites)
            and float(fix.get("accuracy", 0)) <= MAX_ACCURACY_M
            and str(fix.get("valid")).lower() not in ("false", "0", "0.0", "no", "no fix", "invalid")
            and not fix.get("invalid")
        )
    except (TypeError, ValueError, OverflowError):
        return None
    return (latitude, longitude) if good else None
