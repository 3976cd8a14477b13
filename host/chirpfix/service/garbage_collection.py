"""Keeping Python's garbage collector from pausing the service for so long that echoes are late."""

import gc
import time

_MAX_PAUSE_S = 0.03
_OLDEST_GENERATION = 2
# More than the objects that come and go between two commits, so that steady traffic starts few
# collections. The older generations follow closely, which keeps each of them small.
_THRESHOLDS = (10_000, 1, 1)


def limit_pauses() -> None:
    """Exempt what is alive now from collection, and again whenever a full collection has become slow.

    That happens only while a site grows: 100,000 devices are millions of objects that live on anyway.
    Exempt objects are still freed when the last reference to them goes.
    """
    began = 0.0

    def on_collection(phase: str, info: dict[str, int]) -> None:
        nonlocal began
        if phase == "start":
            began = time.thread_time()
        elif info["generation"] == _OLDEST_GENERATION and time.thread_time() - began > _MAX_PAUSE_S:
            gc.freeze()

    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(on_collection)
