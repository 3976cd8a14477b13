"""`chirpfix prepare`: fetching every MicroPython that is needed later, while there is internet."""

import logging
from collections.abc import Iterator
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.micropython.runtime import find_micropython
from chirpfix.provision.beacon.chips import CHIPS
from chirpfix.provision.beacon.image import official_image

log = logging.getLogger(__name__)


def fetch_all() -> Iterator[tuple[str, Path]]:
    """Each purpose and its file. Failures are raised last, since the rest may be all that the user needs."""
    failures = []
    for chip in CHIPS.values():
        try:
            yield f"flashing an {chip.title}", official_image(chip)
        except ChirpfixError as error:
            failures.append(f"Not ready for flashing an {chip.title}. {error}")
    if len(failures) < len(CHIPS):  # most sites have boards of one kind
        while failures:
            log.warning("%s", failures.pop())
    try:
        yield "demo and --on micropython", find_micropython()
    except ChirpfixError as error:
        failures.append(f"Not ready for demo and --on micropython. {error}")
    if failures:
        raise ChirpfixError("\n".join(failures))
