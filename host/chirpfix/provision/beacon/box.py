"""Flashing a box of boards one after another, naming each from a list."""

import csv
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.tables.header import header_naming
from chirpfix.formats.text import read_text
from chirpfix.provision.beacon.flash import Request, SelfTestFailed, check_request, flash
from chirpfix.site import Site
from chirpfix.site.registers.names import checked_name

_MAX_BYTES = 1024**2
_NOUNS = ("beacon", "anchor", "device")
_HEADINGS = ("name", "names", *(f"{noun} name" for noun in _NOUNS), *_NOUNS)  # the best first

log = logging.getLogger(__name__)


def read_names(path: Path) -> list[str]:
    """The names in a file that has one on each line, or in the column "name" of a table."""
    text = read_text(path, _MAX_BYTES)
    try:
        header = header_naming(text, str(path), lambda cell: _heading(cell) in _HEADINGS)
    except ChirpfixError:
        cells = [line.strip(',;\t "') for line in text.splitlines()]
        if any(separator in cell for cell in cells for separator in ",;\t"):
            raise ChirpfixError(
                f'{path} seems to have several columns. Give the one with the names the heading "name".'
            ) from None
    else:
        headings = [_heading(name) for name in header.names]
        column = headings.index(next(heading for heading in _HEADINGS if heading in headings))
        rows = csv.reader(
            text[header.size :].splitlines(), delimiter=header.separator, quotechar=header.quote
        )
        cells = [row[column] for row in rows if len(row) > column]
    names = [checked_name(cell, "beacon") for cell in cells if cell.strip()]
    if not names:
        raise ChirpfixError(f"{path} has no names.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ChirpfixError(f"{path} has the name {name!r} {count} times.")
    return names


def flash_box(
    site: Site, request: Request, names: Sequence[str], wait_for_board: Callable[[str], None]
) -> None:
    """Flash a new board for each name that has none yet, so that running it again resumes.

    `wait_for_board` is given the next name, and returns once the user has plugged that board in.
    """
    if request.name or request.erase or request.replace:
        # With these, a board that was left plugged in would lose the identity that it was just given.
        raise ChirpfixError("--names cannot go with --name, --erase or --replace. Flash such boards singly.")
    check_request(site, request)
    on_boards = {device.name for device in site.devices.all() if device.board}
    waiting, failed = [name for name in names if name not in on_boards], []
    log.info("%d of the %d names still need a board.", len(waiting), len(names))
    while waiting:
        wait_for_board(waiting[0])
        try:
            flash(site, replace(request, name=waiting[0]))
        except SelfTestFailed as error:
            log.warning("%s", error)
            failed.append(waiting[0])
        except ChirpfixError as error:
            log.warning("%s", error)
            continue
        del waiting[0]
    if failed:
        raise ChirpfixError(
            f"These failed their self-test: {', '.join(failed)}. Fix the board and flash it again, "
            "or give its name to another with --name NAME --replace."
        )


def _heading(cell: str) -> str:
    return cell.strip().casefold().replace("_", " ")
