"""How long `convert` takes for workbooks, folders and other JSON, and to refuse them. Needs Linux."""

import json
import tempfile
import zipfile
from pathlib import Path

import xlsxwriter
from processes import run
from rows import row

from chirpfix.formats.tables import workbook

_SIZES = (1000, 100_000)  # messages, each heard by three gateways


def main(data: Path) -> None:
    """`data` is not needed: all input is made up."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for work, write in (
            ("a workbook", _write_workbook),
            ("other JSON", _write_records),
            ("a folder with a JSON file for each message", _write_folder),
        ):
            used = [run("convert", write(folder / f"{write.__name__}-{size}", size)) for size in _SIZES]
            row(f"`convert`, {work}: 1,000 messages; 100,000", "; ".join(map(str, used)))
        _refusals(folder / "refused.xlsx")


def _record(number: int) -> str:
    gateways = [{"id": f"gw{i}", "rssi": -70 - (number + 7 * i) % 50, "snr": 5} for i in range(3)]
    return json.dumps({"time": 1_800_000_000 + number, "room": "lab", "gateways": gateways}) + "\n"


def _write_records(path: Path, count: int) -> Path:
    path.write_text("".join(map(_record, range(count))))
    return path


def _write_folder(path: Path, count: int) -> Path:
    path.mkdir()
    for number in range(count):
        (path / f"{number}.json").write_text(_record(number))
    return path


def _write_workbook(path: Path, count: int) -> Path:
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["gw0", "gw1", "gw2", "room"])
        for number in range(count):
            sheet.write_row(number + 1, 0, [*(-70 - (number + 7 * i) % 50 for i in range(3)), "lab"])
    return path


def _refusals(path: Path) -> None:
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write("XFD1048576", "stray")
    row("Refusing a workbook with a cell in its far corner", str(run("convert", path, refused="stray cells")))
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/workbook.xml", "w") as member,
    ):
        for _ in range((workbook.MAX_UNPACKED_BYTES >> 20) + 1):
            member.write(bytes(1 << 20))
    row("Refusing a workbook that unpacks to over 1 GB", str(run("convert", path, refused="unpacks to")))
