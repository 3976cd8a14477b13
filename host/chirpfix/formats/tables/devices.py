"""A table of devices to register: a name for each, and perhaps its EUIs and key."""

from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.options import NO_OPTIONS, ReadOptions
from chirpfix.formats.tables.small import read_small_table

MAX_DEVICES = 100_000
_HEADINGS = {
    "name": "name devicename device beacon asset deviceid id",
    "dev_eui": "deveui deviceeui eui",
    "join_eui": "joineui appeui",
    "app_key": "appkey nwkkey key",
}


def read_device_table(path: Path, options: ReadOptions = NO_OPTIONS) -> dict[str, dict[str, str]]:
    """Each row's cells by role, under its file and line."""
    columns = read_small_table(path, _HEADINGS, MAX_DEVICES, options, keep_lone_cells=True)
    if "name" not in columns or columns["name"].text.is_empty():
        raise ChirpfixError(
            f"{path}: needs devices in a column headed name. It may also have dev_eui, join_eui and app_key."
        )
    names = columns["name"].names()
    columns["name"].check(names.is_null(), "is empty")
    cells = {role: column.text.str.strip_chars() for role, column in columns.items()} | {"name": names}
    return {
        f"{path}, line {line}": {role: values[row] for role, values in cells.items()}
        for row, line in enumerate(columns["name"].lines)
    }
