"""The tracked position, from fingerprints of the one kind that the model was trained on."""

from micropython import const

from .places import path_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from chirpfix_core.fingerprint import Fingerprint
    from chirpfix_core.lookup import Fix

_SPARE_HEAP_BYTES = const(4096)


class Position:
    def __init__(self, table: "bytearray | None", listen: bool) -> None:
        self.has_model = table is not None
        self.lookup = self.site_map = self._tracker = None
        if table is not None:
            from chirpfix_core.lookup import Lookup
            from chirpfix_core.tracker import Tracker

            from .sitemap import SiteMap

            try:
                lookup = Lookup(table)
                if lookup.listen == listen:
                    tracker, site_map = Tracker(lookup), SiteMap(lookup)
                    bytearray(_SPARE_HEAP_BYTES)  # a model that only just fits would crash the beacon later
                    self.lookup, self.site_map, self._tracker = lookup, site_map, tracker
            except (ValueError, MemoryError):
                pass  # the beacon can still be surveyed with
        self.fix: Fix | None = None
        self.path = ""
        self.heard_ms = 0  # when the fingerprint of that fix was measured

    def update(self, fingerprint: "Fingerprint", heard_ms: int, restart: bool = False) -> "Fix":
        assert self._tracker
        fix = self._tracker.update(fingerprint, -1 if restart else (heard_ms - self.heard_ms) // 1000)
        if not (self.fix and self.fix.place == fix.place):
            self.path = path_of(fix.place) if fix.place else ""
        self.fix, self.heard_ms = fix, heard_ms
        return fix
