"""MicroPython runs this at every start, and after every deep sleep."""

import sys

import vfs
from flashbdev import bdev

# MicroPython mounts its files for reads of 32 bytes, and loading the firmware would take tens of thousands.
files = vfs.VfsLfs2(bdev, readsize=256)  # type: ignore[abstract]
vfs.umount("/")
vfs.mount(files, "/")


class Modules:
    """A view of the files for imports. It tells a module from a package by its name alone.

    MicroPython looks for a folder, a .py and a .mpy before it opens a module, even a built-in one. Each time
    littlefs would read and check every folder on the way, which took half of the time of a start.
    """

    def mount(self, readonly: bool, make: bool) -> None:
        pass

    def stat(self, path: str) -> "tuple[int, ...]":
        names = path.split("/")
        if names[1] in ("beacon", "chirpfix_core", "drivers"):
            if len(names) == 2 or names[-1] in ("boot", "listen", "lorawan", "scan", "screen", "update"):
                return (0x4000,) * 10  # a folder; only the first field is read
            if path.endswith(".mpy"):
                return (0x8000,) * 10
        raise OSError

    open = files.open


vfs.mount(Modules(), "/modules")
sys.path[:] = ["/modules", ".frozen"]

from beacon.start import start  # noqa: E402

start()
