"""MicroPython runs this at every start, and after every deep sleep."""

import sys

import vfs
from flashbdev import bdev

# MicroPython mounts its files for reads of 32 bytes, and loading the firmware would take tens of thousands.
files = vfs.VfsLfs2(bdev, readsize=256)  # type: ignore[abstract]
vfs.umount("/")
vfs.mount(files, "/")

# A file could replace one of these built-in modules, so every import of them would search the flash first.
for name in ("array", "binascii", "errno", "hashlib", "json", "machine", "os", "random", "struct", "time"):
    sys.modules[name] = __import__("u" + name)

from beacon.table import read_table  # noqa: E402
from beacon.update import install_download  # noqa: E402

install_download()
table = read_table()  # before the firmware's own modules break the heap up

from beacon.start import start  # noqa: E402

start(table)
