"""Asking a board what it holds, and bringing its files up to date with mpremote."""

import hashlib
import logging
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.paths import FIRMWARE
from chirpfix.provision.beacon.programs import Programs
from chirpfix_core import settings, updates

_STAGED = ".new"
_BLOCK_BYTES = 4096
_MIN_BYTES_A_SECOND = 500

# These run on the board, after lines that give their upper-case names a value.
DIGEST = """
import gc, hashlib, json, os, sys

def digest(path):
    total = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(512):
            total.update(chunk)
    gc.collect()  # or the digests lie scattered among the chunks, and no large block is left
    return total.digest().hex()
"""
_INVENTORY = """
import machine

def document(path):
    try:
        with open(path) as file:
            return dict(json.load(file))
    except (OSError, TypeError, ValueError):
        return {}

def walk(path):
    if os.stat(path)[0] & 0x4000:
        folders.append(path)
        for name in os.listdir(path):
            walk(path + "/" + name)
    else:
        files[path] = digest(path)

files, folders, held = {}, [], document(IDENTITY)
for name in os.listdir():
    if name in OURS:
        walk(name)
keys = hashlib.sha256(str(held.get("dev_eui")) + str(held.get("app_key")))
try:
    log_bytes = os.stat(LOG)[6]
except OSError:
    log_bytes = 0
volume = os.statvfs(os.getcwd())
print(json.dumps({
    "chip_id": machine.unique_id().hex(),
    "mpy": sys.implementation._mpy,
    "free_bytes": volume[0] * volume[4],
    "log_bytes": log_bytes,
    "files": files,
    "folders": folders,
    "settings": document(SETTINGS),
    "identity": {"name": str(held.get("name")), "digest": keys.digest().hex()} if held else None,
}))
"""
_PREPARE = """
import os
for path in FOLDERS:
    os.mkdir(path)
"""
_COMMIT = """
for path, expected in CHANGED:
    if digest(path + STAGED) != expected:
        raise OSError(path + " arrived damaged. Try another cable.")
for path, _ in CHANGED:
    os.rename(path + STAGED, path)
for path in STALE:
    os.remove(path)
"""

log = logging.getLogger(__name__)


class HeldIdentity(BaseModel):
    name: str
    digest: str  # of the DevEUI and key, so that the key itself is in no program's output


class Inventory(BaseModel):
    chip_id: str
    mpy: int
    free_bytes: int
    log_bytes: int = 0
    files: dict[str, str] = {}  # the SHA-256 of each file in the places that flashing owns
    folders: list[str] = []
    settings: dict[str, Any] = {}
    identity: HeldIdentity | None = None


def inventory_script(scratch: Path) -> Path:
    ours = [
        settings.BOARD_FILE,
        settings.IDENTITY_FILE,
        settings.SETTINGS_FILE,
        settings.LOOKUP_FILE,
        settings.PLACES_FILE,
        *updates.FILES,
    ]
    ours += sorted({module.relative_to(FIRMWARE).parts[0] for module in FIRMWARE.rglob("*.py")})
    ours += [name + _STAGED for name in ours]
    values = {"OURS": ours, "IDENTITY": settings.IDENTITY_FILE, "SETTINGS": settings.SETTINGS_FILE}
    return write_script(scratch / "inventory.py", DIGEST + _INVENTORY, LOG=settings.LOG_FILE, **values)


def copy_changes(programs: Programs, folder: Path, found: Inventory, scratch: Path) -> None:
    """Make the board hold `folder`. Nothing takes effect until every file has arrived whole."""
    wanted = {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    changed = [name for name, digest in wanted.items() if found.files.get(name) != digest]
    # A leftover .py would be imported in place of its .mpy.
    stale = sorted(found.files.keys() - wanted.keys() - {name + _STAGED for name in changed})
    if not changed and not stale:
        log.info("All %d files are up to date.", len(wanted))
        return
    folders = sorted(
        {str(p) for name in changed for p in PurePosixPath(name).parents} - {".", *found.folders}
    )
    size = sum((folder / name).stat().st_size for name in changed)
    needed = size + _BLOCK_BYTES * (len(changed) + 2 * len(folders))
    if needed > found.free_bytes:
        raise ChirpfixError(
            f"The board has {found.free_bytes // 1024} kB free, and {needed // 1024} kB are needed. "
            "If its file system is full or damaged, --erase starts afresh."
        )
    log.info("Copying %d of %d files (%d kB).", len(changed), len(wanted), -(-size // 1024))
    steps: list[str | Path] = ["run", write_script(scratch / "prepare.py", _PREPARE, FOLDERS=folders)]
    for name in changed:
        steps += ["+", "cp", "--force", folder / name, f":{name}{_STAGED}"]
    values = {"CHANGED": [(name, wanted[name]) for name in changed], "STALE": stale, "STAGED": _STAGED}
    steps += ["+", "run", write_script(scratch / "commit.py", DIGEST + _COMMIT, **values)]
    programs.mpremote(*steps, seconds=60 + size / _MIN_BYTES_A_SECOND)


def write_script(path: Path, body: str, **values: object) -> Path:
    path.write_text("".join(f"{name} = {value!r}\n" for name, value in values.items()) + body, "utf-8")
    return path
