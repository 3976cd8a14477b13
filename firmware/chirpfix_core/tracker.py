"""One device's fixes over time. The filter itself is the kernel's `follow`."""

from . import kernel, layout
from .fingerprint import Fingerprint
from .lookup import UNHEARD, Fix, Lookup


class Tracker:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self.track = layout.new_track(lookup.cells)
        self._unheard_s = kernel.FIRST

    def update(self, fingerprint: Fingerprint, seconds: float) -> Fix:
        """Locate a message sent `seconds` after the previous one. A negative time starts afresh."""
        elapsed = kernel.FIRST if seconds < 0 else min(self._unheard_s + max(int(seconds), 1), kernel.FIRST)
        fix = self._lookup.follow(fingerprint, elapsed, self.track)
        self._unheard_s = elapsed if fix.status == UNHEARD else 0
        return fix
