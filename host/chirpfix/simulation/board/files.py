"""Putting a device's folder on its simulated flash chip, and reading files back, through real littlefs."""

import json
import os
import subprocess
import zlib
from pathlib import Path

from chirpfix.core.micropython.runtime import find_micropython
from chirpfix.simulation.board.flash import BLOCK_BYTES, BLOCKS
from chirpfix.simulation.board.process import compiled_stub

_CODE_SUFFIXES = (".mpy", ".py")
_images_by_firmware: dict[int, bytes] = {}  # most boards have the same firmware, which is slow to install


class Files:
    """The chip is the file state/flash.img in `folder`, and state/installed.json lists what it was given."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.image = folder / "state" / "flash.img"
        self._listing = folder / "state" / "installed.json"
        if not self.image.exists():
            self._create_image()

    def install_changes(self) -> None:
        """Do what flashing would: copy the files that have changed in the folder since the last time."""
        installed, present = json.loads(self._listing.read_bytes()), self._list_folder()
        if present != installed:
            changed = [name for name, version in present.items() if installed.get(name) != version]
            self._run_tool("install", json.dumps([changed, list(installed.keys() - present.keys())]))
            self._listing.write_text(json.dumps(present))

    def read(self, name: str) -> bytes | None:
        printed = self._run_tool("read", name).strip()
        return None if printed == "absent" else bytes.fromhex(printed)

    def _create_image(self) -> None:
        code = {
            name: version for name, version in self._list_folder().items() if name.endswith(_CODE_SUFFIXES)
        }
        key = zlib.crc32(b"".join(name.encode() + (self._folder / name).read_bytes() for name in code))
        self.image.parent.mkdir(exist_ok=True)
        if key in _images_by_firmware:
            self.image.write_bytes(_images_by_firmware[key])
        else:
            self.image.write_bytes(b"\xff" * BLOCK_BYTES * BLOCKS)
            self._run_tool("format", "")
            self._run_tool("install", json.dumps([list(code), []]))
            _images_by_firmware[key] = self.image.read_bytes()
        self._listing.write_text(json.dumps(code))

    def _list_folder(self, below: str = "") -> dict[str, list[int]]:
        """The size and time of change of each file, but for the board's own state/."""
        found = {}
        for entry in sorted(os.scandir(self._folder / below), key=lambda entry: entry.name):
            if entry.is_file():
                found[below + entry.name] = [entry.stat().st_size, entry.stat().st_mtime_ns]
            elif below + entry.name != "state":
                found |= self._list_folder(f"{below}{entry.name}/")
        return found

    def _run_tool(self, action: str, argument: str) -> str:
        command: list[str | Path] = [find_micropython(), "-m", "image_tool", self._folder, action]
        return subprocess.check_output(command, input=argument, cwd=compiled_stub(), text=True)
