"""A table of devices to register: a name for each, and perhaps its type, EUIs, key and where it is."""

from pathlib import Path
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.options import NO_OPTIONS, ReadOptions
from chirpfix.formats.tables.gateways import coordinate_pairs
from chirpfix.formats.tables.small import read_small_table
from chirpfix.formats.values import Cells

MAX_DEVICES = 100_000
_HEADINGS = {
    "name": "name devicename device beacon asset deviceid id",
    "type": "type assettype devicetype category",
    "dev_eui": "deveui deviceeui eui",
    "join_eui": "joineui appeui",
    "app_key": "appkey nwkkey key",
    "latitude": "latitude lat locationlatitude",
    "longitude": "longitude lon lng long locationlongitude",
}


def read_device_table(path: Path, options: ReadOptions = NO_OPTIONS) -> dict[str, dict[str, Any]]:
    """Each row's cells by role, under its file and line. Coordinates are a pair under `position`."""
    columns = read_small_table(path, _HEADINGS, MAX_DEVICES, options, keep_lone_cells=True)
    if "name" not in columns and columns.keys() - {"type"} == {"dev_eui", "latitude", "longitude"}:
        columns["name"] = columns.pop("dev_eui")  # a device answers to its DevEUI too
    if "name" not in columns or columns["name"].text.is_empty():
        raise ChirpfixError(
            f"{path}: needs devices in a column headed name. "
            "It may also have type, dev_eui, join_eui, app_key, latitude and longitude."
        )
    names = columns["name"].names()
    columns["name"].check(names.is_null(), "is empty")
    degrees: dict[str, Cells] = {
        axis: columns.pop(axis) for axis in ("latitude", "longitude") if axis in columns
    }
    cells: dict[str, Any] = {role: column.text.str.strip_chars() for role, column in columns.items()}
    cells["name"] = names
    if len(degrees) == 1:
        raise ChirpfixError(f"{path}: a position needs both a latitude and a longitude column.")
    if degrees:
        cells["position"] = [None if None in at else at for at in coordinate_pairs(degrees).rows()]
    return {
        f"{path}, line {line}": {role: values[row] for role, values in cells.items()}
        for row, line in enumerate(columns["name"].lines)
    }
