"""One device's fixes over time. The filters themselves are the kernel's `follow`."""

from . import kernel, layout
from .fingerprint import Fingerprint
from .lookup import UNHEARD, Fix, Lookup

FORGET_S = 1_000_000  # after this silence a track starts afresh; it is the kernel's FIRST


class Tracker:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self.track = layout.new_track(lookup.cells)
        self._unheard_s: float = FORGET_S

    def update(self, fingerprint: Fingerprint, seconds: float) -> Fix:
        """Locate a message sent `seconds` after the previous one. A negative time starts afresh."""
        elapsed_s = FORGET_S if seconds < 0 else self._unheard_s + seconds
        elapsed_ms = kernel.FIRST if elapsed_s >= FORGET_S else max(int(1000 * elapsed_s + 0.5), 1)
        fix = self._lookup.follow(fingerprint, elapsed_ms, self.track)
        self._unheard_s = elapsed_s if fix.status == UNHEARD else 0
        return fix
