"""Warning before the site's disk is full."""

import logging
import shutil
from contextlib import suppress

from chirpfix.site import Site
from chirpfix.site.folder import DATABASE_FILE

MIN_FREE_BYTES = 10**9  # 50 beacons store this much in about ten months

log = logging.getLogger(__name__)


class DiskWatch:
    def __init__(self, site: Site) -> None:
        self.warning: str | None = None
        self.free_bytes = 0
        self.database_bytes = 0  # stays 0 if the site uses PostgreSQL
        self._folder = site.folder
        self.check()

    def check(self) -> None:
        """A backup needs room for a copy of the database and its archive, so a large site warns earlier."""
        with suppress(OSError):  # the recorder reports a disk that has gone
            self.free_bytes = shutil.disk_usage(self._folder).free
            self.database_bytes = (self._folder / DATABASE_FILE).stat().st_size
        if self.free_bytes >= MIN_FREE_BYTES + 2 * self.database_bytes:
            self.warning = None
            return
        is_new = self.warning is None
        self.warning = (
            f"The site's disk has only {self.free_bytes / 10**9:.1f} GB free. Make room, keep fewer backups, "
            "or set retention_days."
        )
        if is_new:
            log.warning("%s", self.warning)
