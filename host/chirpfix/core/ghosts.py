"""Ghosts: a gateway very near a device hears its uplink on a neighbouring channel too, far more weakly.

A network server that tells uplinks apart by their frequency reports that as a second one.
"""

from collections.abc import Mapping
from typing import NamedTuple

# Reported ghosts came from signals of -35 to -63 dBm, were 34 to 65 dB weaker, and lay up to 1 MHz away.
MIN_ORIGINAL_DBM = -70
_MIN_WEAKER_DB = 20
_MAX_MHZ_APART = 2
MAX_SECONDS_APART = 1.0  # a device repeats an uplink only after both receive windows
MAX_UNCOUNTED_SECONDS_APART = 0.025  # without a frame counter: no next uplink can have ended yet


class Report(NamedTuple):
    """An uplink as one report describes it. `rssi` is by gateway."""

    device: str | None
    f_cnt: int | None
    time: float
    frequency_mhz: float
    rssi: Mapping[str, float]


def is_ghost(report: Report, original: Report) -> bool:
    seconds = MAX_UNCOUNTED_SECONDS_APART if report.f_cnt is None else MAX_SECONDS_APART
    return (
        (report.device, report.f_cnt) == (original.device, original.f_cnt) != (None, None)
        and abs(report.time - original.time) <= seconds
        and 0 < round(abs(report.frequency_mhz - original.frequency_mhz), 1) <= _MAX_MHZ_APART
        and is_far_weaker(report, original)
    )


def is_far_weaker(report: Report, original: Report) -> bool:
    """Whether the report's best gateway heard the original strongly enough to have made this ghost of it."""
    if not report.rssi:
        return False
    gateway = max(report.rssi, key=report.rssi.__getitem__)
    needed_dbm = max(MIN_ORIGINAL_DBM, report.rssi[gateway] + _MIN_WEAKER_DB)
    return gateway in original.rssi and original.rssi[gateway] >= needed_dbm
