"""Runs in MicroPython for files.py: `image_tool FOLDER format|install|read`, with more on stdin."""

import json
import sys

import vfs
from partitions import ROOT, STATE, Partition

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_littlefs: "Any" = vfs.VfsLfs2


def install(folder: str, changed: "list[str]", removed: "list[str]") -> None:
    """In flashing's steps, since the history of a littlefs folder decides how long it takes to search."""
    root = _littlefs(Partition(folder, ROOT))
    for name in changed:
        levels = name.split("/")
        for depth in range(1, len(levels)):
            try:  # noqa: SIM105
                root.mkdir("/".join(levels[:depth]))
            except OSError:
                pass  # it exists
        with open(f"{folder}/{name}", "rb") as source, root.open(name + ".new", "wb") as file:  # noqa: PTH123
            file.write(source.read())
    for name in changed:
        root.rename(name + ".new", name)
    for name in removed:
        root.remove(name)


def read(folder: str, name: str) -> str:
    extent, name = (STATE, name[len("state/") :]) if name.startswith("state/") else (ROOT, name)
    try:
        with _littlefs(Partition(folder, extent)).open(name, "rb") as file:
            return str(file.read().hex())
    except OSError:
        return "absent"


_folder, _action = sys.argv[1:]
_argument = sys.stdin.read()
if _action == "format":
    for _extent in (STATE, ROOT):
        _littlefs.mkfs(Partition(_folder, _extent))
elif _action == "install":
    install(_folder, *json.loads(_argument))
else:
    print(read(_folder, _argument))
