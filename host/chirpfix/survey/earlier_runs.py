"""The options with which a file last labelled the site, so that a corrected zone or offset replaces them."""

import hashlib
from pathlib import Path
from typing import Any

from chirpfix.site import Site
from chirpfix.site.saved_state import load_state, save_state


class EarlierRun:
    """`options` is None unless a file with the same content has labelled the site, or its `device`."""

    def __init__(self, site: Site, path: Path, device: int = 0) -> None:
        self._database = site.database
        self._key = f"label:{device}:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        self.options: dict[str, Any] | None = load_state(site.database, self._key)

    def replace(self, **options: object) -> None:
        save_state(self._database, self._key, options)
