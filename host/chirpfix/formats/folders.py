"""The files of a folder that may hold messages."""

import logging
import os
import re
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed

MAX_FILES = 200_000

_SUFFIXES = {
    "",
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".log",
    ".json",
    ".jsonl",
    ".ndjson",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
}
_HIDDEN = (".", "~$", "__MACOSX")  # Excel's lock files begin with "~$"

log = logging.getLogger(__name__)


def files_in(folder: Path) -> list[Path]:
    """The files in `folder` and below it, by name, with 2 before 10. Links to folders are not followed."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=_fail):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        found.extend(Path(parent, name) for name in names if not name.startswith(_HIDDEN))
        if len(found) > MAX_FILES:
            raise ChirpfixError(f"{folder}: more than {MAX_FILES:,} files. Give a smaller folder.")
    readable, others = [], []
    for path in sorted(found, key=_natural_order):
        # Rotated logs end in a number, as in uplinks.log.1.gz.
        suffix = Path(re.sub(r"(\.\d+)?(\.gz)?$", "", path.name.lower())).suffix
        if suffix in _SUFFIXES and path.is_file():
            readable.append(path)
        else:
            others.append(path.name)
    if others:
        log.warning("%s: skipped %d file(s) of other types: %s", folder, len(others), listed(others, 5))
    if not readable:
        raise ChirpfixError(f"{folder}: this folder holds no table, workbook or log.")
    return readable


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))


def _fail(error: OSError) -> None:
    raise error
