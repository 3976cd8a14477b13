"""The tracked position, from fingerprints of the one kind that the model was trained on."""

from .places import path_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from chirpfix_core.fingerprint import Fingerprint
    from chirpfix_core.lookup import Fix


class Position:
    """Raises ValueError for a table that it cannot run. `failure` says why a model was set aside."""

    def __init__(self, table: "bytearray | None", listen: bool, failure: int) -> None:
        self.failure = failure
        self.lookup = self.site_map = self._tracker = None
        if table is not None:
            from chirpfix_core.lookup import Lookup
            from chirpfix_core.tracker import Tracker

            from .screen.sitemap import SiteMap

            self.lookup = lookup = Lookup(table)
            if lookup.listen != listen:
                raise ValueError("a lookup of the other mode")
            self._tracker, self.site_map = Tracker(lookup), SiteMap(lookup)
        self.fix: Fix | None = None
        self.path = ""
        self.heard_ms = 0  # when the fingerprint of that fix was measured

    def update(self, fingerprint: "Fingerprint", heard_ms: int) -> "Fix":
        assert self._tracker
        fix = self._tracker.update(fingerprint, (heard_ms - self.heard_ms) / 1000)
        if not (self.fix and self.fix.place == fix.place):
            self.path = path_of(fix.place) if fix.place else ""
        self.fix, self.heard_ms = fix, heard_ms
        return fix
