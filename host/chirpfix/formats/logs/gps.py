"""Finding the GPS fix in an uplink, and deciding whether it is good enough to be a label."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from chirpfix.core.coordinates import MAX_ACCURACY_M, MAX_HDOP, MIN_SATELLITES, is_fix, is_position
from chirpfix.core.payloads import decode_uplink
from chirpfix.core.times import is_date
from chirpfix.core.uplink import Uplink
from chirpfix_core import payloads

# A tracker needs some time between its fix and its uplink, and its clock is not exact.
MAX_FIX_AGE_S = 120

# Field names in lower case, without punctuation, and without a prefix such as "gps".
_SPELLINGS = {
    "latitude": "latitude lat latitudedeg",
    "longitude": "longitude lon lng long longitudedeg",
    "hdop": "hdop",
    "accuracy": "accuracy acc hacc horizontalaccuracy",
    "satellites": "satellites sats numsats numsatellites",
    "valid": "fix valid fresh",
    "failed": "fixfailed",
    "old": "cached stale old isold isstale outdated lastknown",
    "age_s": "age ages agesec ageseconds timesincefix secondssincefix",
    "age_min": "agemin ageminutes minutessincefix",
    "age_ms": "agems",
    "time": "time timestamp utc datetime",
}
_MEANINGS = {spelling: meaning for meaning, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_PREFIX = re.compile(r"^(gps|gnss|device|position|location|lastfix)?(fix)?")
_SECONDS_PER_UNIT = {"age_s": 1, "age_min": 60, "age_ms": 0.001}
_NO = ("false", "0", "0.0", "no", "no fix", "invalid")
# Fields that describe a gateway, or where the device was registered, hold no fix of this uplink.
NOT_OF_THE_UPLINK = re.compile(
    r"(?i)gateway|^gw|gtw|hotspot|station|receiver|anchor|^rx_?(info|meta)|^locations$"
)
_MAX_DEPTH = 3  # Cayenne LPP gives {"gpsLocation": {"1": {...}}}, and a record may hold that in a field
_CONTAINERS = (dict, list)

log = logging.getLogger(__name__)


class Fix(NamedTuple):
    latitude: float
    longitude: float
    refusal: str | None = None  # why the fix cannot be a label


def gps_label(uplink: Uplink) -> tuple[float, float] | None:
    """The latitude and longitude that the uplink carries, or None if it has no fix or a poor one."""
    fix = find_fix(uplink)
    return (fix.latitude, fix.longitude) if fix and not fix.refusal else None


def find_fix(uplink: Uplink) -> Fix | None:
    """The fix in one of our survey uplinks or in a decoded payload, whether it is good or not."""
    if uplink.port == payloads.PORT:
        with suppress(payloads.PayloadError):
            gps = decode_uplink(uplink.payload).gps
            if gps is None:
                return None
            latitude, longitude = gps.latitude_e6 / 1e6, gps.longitude_e6 / 1e6
            return Fix(
                latitude, longitude, refusal(latitude, longitude, gps.hdop_tenths / 10, gps.satellites)
            )
    if not uplink.decoded:
        return None
    # A tracker may send its stored fixes along with the newest one.
    fixes = [_judge(fields, uplink.time) for fields in _fields_of_fixes(uplink.decoded, {}, 0)]
    return min(fixes, key=lambda judged: judged[0])[1] if fixes else None


def refusal(latitude: float, longitude: float, hdop: float, satellites: float) -> str | None:
    """Why a fix of this quality cannot be a label, or None if it can."""
    if not is_position(latitude, longitude):
        return "at 0, 0 or out of range"
    if not is_fix(latitude, longitude):
        return "with a latitude or longitude of 0, or at a pole"
    if not hdop <= MAX_HDOP:
        return f"with an HDOP above {MAX_HDOP}"
    return None if satellites >= MIN_SATELLITES else f"with fewer than {MIN_SATELLITES} satellites"


def report_refusals(source: str, refusals: Counter[str]) -> None:
    if refusals:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in refusals.most_common())
        log.warning("%s: refused %d GPS fix(es): %s", source, refusals.total(), reasons)


@lru_cache(maxsize=4096)
def _meaning(name: str) -> str | None:
    word = re.sub(r"[\W_]", "", name.lower())
    if word in ("gpsfix", "gnssfix"):
        return "valid"
    return _MEANINGS.get(word) or _MEANINGS.get(_PREFIX.sub("", word))


def _fields_of_fixes(
    fields: Mapping[str, Any], outer: dict[str, Any], depth: int
) -> Iterator[dict[str, Any]]:
    """The fields of each object that has coordinates, and of the objects around it, by meaning."""
    fix, nested = dict(outer), []
    for name, value in fields.items():
        if isinstance(value, _CONTAINERS):
            if depth < _MAX_DEPTH and not NOT_OF_THE_UPLINK.search(name):
                nested.extend(_objects_in(value))
        elif value is not None and (meaning := _meaning(name)):
            fix[meaning] = value
    if "latitude" in fix and "longitude" in fix:
        yield fix
    else:
        for inner in nested:
            yield from _fields_of_fixes(inner, fix, depth + 1)


def _objects_in(value: dict[str, Any] | list[Any]) -> list[dict[str, Any]]:
    """A list of named measurements, as SenseCAP's decoders give, counts as one object."""
    if isinstance(value, dict):
        return [value]
    objects = []
    for items in (value, *(item for item in value if isinstance(item, list))):
        measurements = {}
        for item in items:
            if isinstance(item, dict) and "measurementValue" in item:
                measurements[str(item.get("type"))] = item["measurementValue"]
                if "timestamp" in item:
                    measurements["timestamp"] = item["timestamp"]
            elif isinstance(item, dict):
                objects.append(item)
        if measurements:
            objects.append(measurements)
    return objects


def _judge(fields: dict[str, Any], received: float) -> tuple[float, Fix]:
    """The fix's age in seconds, which is 0 if nothing states it, and the fix."""
    try:
        latitude, longitude = float(fields["latitude"]), float(fields["longitude"])
        hdop, satellites = float(fields.get("hdop", 0)), float(fields.get("satellites", MIN_SATELLITES))
        accuracy_m = float(fields.get("accuracy", 0))
    except (TypeError, ValueError, OverflowError):
        return math.inf, Fix(math.nan, math.nan, "with a value that is not a number")
    age_s = _age_s(fields, received)
    cause: str | None
    if not _is_set(fields.get("valid", True)) or _is_set(fields.get("failed", False)):
        cause = "marked as invalid"
    elif age_s > MAX_FIX_AGE_S or _is_set(fields.get("old", False)):
        cause = f"marked as old, or taken over {MAX_FIX_AGE_S} s before the uplink"
    elif not accuracy_m <= MAX_ACCURACY_M:
        cause = f"with an accuracy worse than {MAX_ACCURACY_M} m"
    else:
        cause = refusal(latitude, longitude, hdop, satellites)
    return age_s, Fix(latitude, longitude, cause)


def _is_set(flag: object) -> bool:
    return str(flag).lower() not in _NO


def _age_s(fields: dict[str, Any], received: float) -> float:
    ages = [0.0]
    for meaning in fields.keys() & _SECONDS_PER_UNIT:
        with suppress(ValueError, OverflowError):
            ages.append(float(fields[meaning]) * _SECONDS_PER_UNIT[meaning])
    # An earlier time is a tracker's uptime, or a clock that was never set.
    if "time" in fields and is_date(taken := seconds_since_1970(fields["time"])):
        ages.append(received - taken)
    return max(ages)


def seconds_since_1970(time: str | float) -> float:
    """From seconds, milliseconds or ISO 8601, which is in UTC unless it names a zone. Otherwise NaN."""
    with suppress(ValueError, OverflowError):
        return float(time) / 1000 if float(time) > 1e11 else float(time)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(time))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return math.nan


def describes_fix(path: str) -> bool:
    """Whether `find_fix` would read the field at this dotted path."""
    return bool(_meaning(path.rpartition(".")[2])) and "[]" not in path
