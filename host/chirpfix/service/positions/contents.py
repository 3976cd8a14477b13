"""What a device says in its uplink: a request, a label, its battery level, or its own position."""

from typing import NamedTuple

from chirpfix.core.coordinates import MAX_ACCURACY_M
from chirpfix.core.payloads import decode_report, decode_uplink
from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.gps import gps_label
from chirpfix.model.model import STATUSES
from chirpfix.service.history.stay_finder import distance_m
from chirpfix.site.messages.live import Label, StoredPosition
from chirpfix_core import payloads, reports

# A field called only "battery" holds volts as often as percent, so it is not read.
_BATTERY_FIELDS = ("battery_percent", "batteryPercent", "battery_percentage", "batteryPercentage")


class Contents(NamedTuple):
    kind: int | None = None  # of a beacon's payload
    battery_percent: int | None = None
    label: Label | None = None
    reported: StoredPosition | None = None  # where a listening beacon has located itself

    @property
    def fix(self) -> tuple[float, float] | None:
        label = self.label
        if label is None or label.latitude is None or label.longitude is None:
            return None
        return label.latitude, label.longitude


def read_contents(uplink: Uplink) -> Contents:
    if uplink.port == payloads.PORT:
        try:
            request = decode_uplink(uplink.payload)
        except payloads.PayloadError:  # a report, or another maker's device on our port
            if position := _reported_position(uplink.payload):
                battery_percent = uplink.payload[1]
                return Contents(None, battery_percent if battery_percent <= 100 else None, None, position)
        else:
            if request.kind == payloads.SURVEY_PLACE:
                return Contents(request.kind, request.battery_percent, Label(request.place))
            return Contents(request.kind, request.battery_percent, _gps_fix(uplink) if request.gps else None)
    if not uplink.decoded:
        return Contents()
    levels = (uplink.decoded.get(name) for name in _BATTERY_FIELDS)
    percent = next((level for level in levels if isinstance(level, int | float) and 0 <= level <= 100), None)
    return Contents(None, None if percent is None else round(percent), _gps_fix(uplink))


def prefer_gps(estimate: StoredPosition, label: Label | None) -> StoredPosition:
    """The device's own GPS fix, if it sent a good one. It keeps the estimate's place if the two agree."""
    if label is None or label.latitude is None:
        return estimate
    fix = StoredPosition(
        "located", latitude=label.latitude, longitude=label.longitude, radius_m=MAX_ACCURACY_M, source="gps"
    )
    if (
        estimate.status == "located"
        and distance_m(estimate, fix) <= (estimate.radius_m or 0) + MAX_ACCURACY_M
    ):
        return fix._replace(place=estimate.place, confidence=estimate.confidence)
    return fix


def _gps_fix(uplink: Uplink) -> Label | None:
    fix = gps_label(uplink)
    return Label(None, *fix) if fix else None


def _reported_position(payload: bytes) -> StoredPosition | None:
    if (report := decode_report(payload)) is None:
        return None
    status, place, percent, (unit, first, second, radius_dm) = report
    source = None if STATUSES[status] == "unheard" else "survey"
    found = StoredPosition(STATUSES[status], place or None, percent / 100 if place else None, source=source)
    if unit == reports.MICRODEGREES:
        return found._replace(latitude=first / 1e6, longitude=second / 1e6, radius_m=radius_dm / 10)
    if unit == reports.CENTIMETRES:
        return found._replace(x=first / 100, y=second / 100, radius_m=radius_dm / 10)
    return found
