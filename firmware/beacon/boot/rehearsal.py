"""Starting the application with a model and using that model, without sending or showing anything."""

import time

from machine import WDT
from micropython import const

from .loader import load_application

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..app import Beacon

_FIXES = const(5)


def rehearse(watchdog: WDT, lookup_file: str) -> "tuple[Beacon, int]":
    """The application, and the microseconds of one fix. Raises whatever a real start would run into."""
    beacon: Beacon = load_application(watchdog, lookup_file)  # type: ignore[assignment]  # anchors have no model
    from chirpfix_core.fingerprint import MAX_HEARD, Fingerprint

    position = beacon.schedule.position
    assert position.lookup
    numbers = list(position.lookup.rows)[:MAX_HEARD]
    fingerprint = Fingerprint([(number, -70 - 3 * rank, 5) for rank, number in enumerate(numbers)], 0, 7)
    position.update(fingerprint, 0)  # this one also looks the place's name up
    started_at = time.ticks_us()
    for count in range(1, _FIXES + 1):
        position.update(fingerprint, 10_000 * count)
    fix_us = time.ticks_diff(time.ticks_us(), started_at) // _FIXES
    for draw in beacon.pages:
        draw(beacon, position.heard_ms)
    return beacon, fix_us
