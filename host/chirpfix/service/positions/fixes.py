"""Telling a device's false GPS fixes from its true ones."""

from dataclasses import dataclass

from chirpfix.core.coordinates import is_jump
from chirpfix.service.history.stay_finder import distance_m
from chirpfix.site.messages.live import StoredPosition

TimedFix = tuple[float, float, float]  # seconds since 1970, latitude and longitude


@dataclass(slots=True)
class RecentFixes:
    """A fix that is out of reach of the last believed one is doubted, until the next one bears it out."""

    believed: TimedFix | None = None
    doubted: TimedFix | None = None

    def believes(self, fix: TimedFix) -> bool:
        """Judge the device's next fix."""
        if (
            self.believed
            and _is_jump(self.believed, fix)
            and (not self.doubted or _is_jump(self.doubted, fix))
        ):
            self.doubted = fix
            return False
        self.believed, self.doubted = fix, None
        return True


def _is_jump(one: TimedFix, other: TimedFix) -> bool:
    start, end = (
        StoredPosition("located", latitude=north, longitude=east) for _, north, east in (one, other)
    )
    return bool(is_jump(distance_m(start, end), other[0] - one[0]))
