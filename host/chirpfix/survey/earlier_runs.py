"""The options with which a file last labelled the site, so that a corrected zone or offset replaces them."""

import hashlib
from pathlib import Path
from typing import Any

from chirpfix.site import Site


class EarlierRun:
    """`options` is None unless a file with the same content has labelled the site, or its `device`."""

    def __init__(self, site: Site, path: Path, device: int = 0) -> None:
        self._state = site.state
        self._key = f"label:{device}:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        self.options: dict[str, Any] | None = site.state.load(self._key)

    def replace(self, **options: object) -> None:
        self._state.save(self._key, options)
