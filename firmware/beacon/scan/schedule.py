"""The schedule of a beacon that adds a Wi-Fi scan to each uplink, and locates itself by its scans.

A scan blocks for longer than a receive window can wait. So it is a job of its own, or comes before an uplink.
"""

from micropython import const

from chirpfix_core.access_points import scan_readings
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.scans import ENTRY_BYTES, MAX_ACCESS_POINTS, with_scan

from .. import schedule
from ..sender import SF
from . import wifi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..job import Job

_POSITION = const(0)
# The button is not read during a scan. So scans leave long gaps, and spare someone who is leafing through.
_FOLLOW_MS = const(10_000)
_LINGER_MS = const(1500)
# Above SF7, some region allows only 51 bytes, of which a link check may take two.
_SLOW_PAYLOAD_BYTES = const(49)


class Schedule(schedule.Schedule):
    """With a model that knows no access points, its position comes from echoes."""

    scan_bytes = MAX_ACCESS_POINTS * ENTRY_BYTES
    has_failed = False  # the latest scan
    _follow_at_ms = 0
    _was_watched = False

    def next(self, now_ms: int, page: "int | None") -> "Job":
        job, watched = super().next(now_ms, page), page == _POSITION and self._locates_by_scan()
        if watched and not self._was_watched:
            self._follow_at_ms = max(self._follow_at_ms, now_ms + _LINGER_MS)
        self._was_watched = watched
        if watched and max(self._follow_at_ms, now_ms) < job[0]:
            return self._follow_at_ms, self._follow
        return job

    def act(self, page: int) -> None:
        if page == _POSITION and self._locates_by_scan():
            self._follow_at_ms = 0
        else:
            super().act(page)

    def _locates_by_scan(self) -> bool:
        return bool(self.position.lookup and self.position.lookup.has_access_points)

    def _echo_job(self, now_ms: int, watched: bool) -> "Job | None":
        return None if self._locates_by_scan() else super()._echo_job(now_ms, watched)

    def _transmit(self, payload: bytes, sf: int, check: bool) -> None:
        assert self.mac.session
        room = _SLOW_PAYLOAD_BYTES - len(payload) - len(self.mac.session.answers)
        scan = self._scan()
        super()._transmit(with_scan(payload, scan if sf == SF else scan[: room // ENTRY_BYTES]), sf, check)

    def _follow(self) -> None:
        self._scan()

    def _scan(self) -> "list[tuple[bytes, int]]":
        """A scan that fails or finds nothing says nothing about the position, which stays as it was."""
        try:
            scan = wifi.scan()
        except (OSError, RuntimeError, MemoryError) as error:
            print("The scan failed:", repr(error))
            scan = []
        now_ms, lookup = self.store.now_ms(), self.position.lookup
        self.has_failed, self._follow_at_ms = not scan, now_ms + _FOLLOW_MS
        if scan and lookup and lookup.has_access_points:
            self.position.update(Fingerprint(scan_readings(lookup.rows, scan)), now_ms)
        return scan
