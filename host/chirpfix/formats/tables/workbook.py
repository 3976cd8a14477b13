"""The sheets of an Excel or OpenDocument workbook, as CSV text."""

import csv
import io
import logging
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from lzma import LZMAError
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.errors import NoMessages

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_UNPACKED_BYTES = 1024**3
MAX_SHEET_CELLS = 30_000_000  # from A1 to the last filled row and column, which the library holds in memory
MAX_SHEETS = 1000

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^>/]*><(?:\w+:)?(?:v|is|f)[ >/]')
_ERROR_CELL = b' t="e"'
# zipfile follows a damaged offset, flag or name until something fails.
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, LZMAError, EOFError, OSError, RuntimeError, UnicodeError)
_CHUNK_BYTES = 1 << 22

log = logging.getLogger(__name__)


def is_workbook(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(4) in (_ZIP, _OLD_EXCEL)


def sheets_as_csv(path: Path) -> Iterator[tuple[str, str]]:
    """The name and the text of each visible sheet that has cells. Each row is a line."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            is_open_document = False
            if file.read(4) == _ZIP:
                with zipfile.ZipFile(file) as archive:
                    _check_archive(archive, path)
                    is_open_document = "content.xml" in archive.namelist()
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
        visible = [one.name for one in workbook.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
        if len(visible) > MAX_SHEETS:
            raise ChirpfixError(f"{path}: {len(visible):,} sheets, and the limit is {MAX_SHEETS:,}.")
        for name in visible:
            # The library knows the merged cells only of Excel's formats.
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_open_document)
            if sheet.start is not None:
                text = io.StringIO()
                rows = sheet.iter_rows() if is_open_document else _unmerged_rows(sheet)
                csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
                yield name, text.getvalue()
    except (CalamineError, *_DAMAGED_ARCHIVE) as error:
        raise ChirpfixError(
            f"{path}: this workbook is damaged or has a password ({str(error)[:100]}). "
            "Copy it again, or open it and save the table as CSV."
        ) from None


def _unmerged_rows(sheet: "CalamineSheet") -> Iterator[list[Any]]:
    """A cell that is merged down several rows, as a place often is, counts for each of them."""
    first_column = sheet.start[1] if sheet.start else 0
    merges = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges[top].append((left - first_column, bottom))
    merged: dict[int, tuple[Any, int]] = {}  # by column: the value, and the last row that it covers
    for number, row in enumerate(sheet.iter_rows()):
        for column, bottom in merges.get(number, ()):
            if 0 <= column < len(row):
                merged[column] = row[column], bottom
        for column, (value, bottom) in merged.items():
            if number <= bottom:
                row[column] = value
        yield row


def _cell_text(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value  # so that gateway 3 is not named 3.0
    if isinstance(value, datetime):
        return value.isoformat()
    return value.replace("\r", "") if isinstance(value, str) else value


def _check_archive(archive: zipfile.ZipFile, path: Path) -> None:
    if not {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
        raise NoMessages(f"{path}: this is a zip archive, not a workbook. Unpack it, and give its folder.")
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ChirpfixError(
            f"{path}: this workbook unpacks to more than {MAX_UNPACKED_BYTES >> 20:,} MB. Save it as CSV."
        )
    errors = 0
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            with archive.open(name) as sheet:
                errors += _scan_sheet(sheet, path)
    if errors:
        log.warning("%s: took %d cell(s) with an error, such as #N/A or #REF!, for empty", path, errors)


def _scan_sheet(sheet: IO[bytes], path: Path) -> int:
    """Check the sheet's extent, and count its cells with errors, which the library gives as empty.

    One stray cell in a far corner would make the library ask for more memory than there is.
    """
    rows = columns = errors = 0
    tail = b""
    while chunk := sheet.read(_CHUNK_BYTES):
        if cells := _FILLED_CELL.findall(tail + chunk):
            rows = max(rows, int(cells[-1][1]))  # rows are stored in order
            columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
        if rows * columns > MAX_SHEET_CELLS:
            raise ChirpfixError(
                f"{path}: a sheet reaches row {rows:,} and column {columns:,}, and the limit is "
                f"{MAX_SHEET_CELLS:,} cells. Delete stray cells, or save the table as CSV."
            )
        errors += (tail + chunk).count(_ERROR_CELL) - tail.count(_ERROR_CELL)
        tail = chunk[-200:]
    return errors


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
