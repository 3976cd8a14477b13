"""Finding or fetching MicroPython's unix port."""

import asyncio
import logging
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.paths import cache_folder

VERSION = (1, 29)

log = logging.getLogger(__name__)


@cache
def find_micropython() -> Path:
    """The MicroPython on PATH if it is new enough, else conda-forge's, fetched once into the cache."""
    on_path = shutil.which("micropython")
    if on_path and _version_of(on_path) >= VERSION:
        return Path(on_path)
    release = ".".join(map(str, VERSION))
    prefix = cache_folder() / f"micropython-{release}"
    complete = prefix / "complete"
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            log.warning("Fetching MicroPython %s from conda-forge into %s", release, prefix)
            _fetch(release, prefix)
            complete.touch()
    return prefix / "bin" / "micropython"


def _version_of(program: str) -> tuple[int, ...]:
    script = "import sys; print(sys.implementation.version[:2])"
    printed = subprocess.run([program, "-c", script], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", printed)))


def _fetch(release: str, prefix: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"], [f"micropython {release}.*"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's exceptions share no base class
        raise ChirpfixError(
            f"Could not fetch MicroPython {release} from conda-forge ({error}). "
            f"Connect to the internet once, or put micropython {release} or newer on PATH."
        ) from error
