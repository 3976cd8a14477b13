"""What to say about text without a header row. `--header` is advised only where it can work."""

import re
from collections.abc import Sequence

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import listed
from chirpfix.formats.errors import NoHeader, NoMessages

_NEGATIVE_NUMBER = re.compile(r"(^|[,;\t| \"'])[-\u2212]\d")
_NUMBERS = re.compile(r"[-+\d\s.,;:|eE]+")
_SEPARATOR = re.compile(r"[,;|\s]+")
# As a serial monitor prints them: "Anchor 1: -41" or "roof = -87 dBm".
_NAMED_READING = re.compile(r"\s*[^\W\d][^,;:=\t|]*[:=]\s*[-\u2212][\d.]+\s*(dBm)?\s*", re.IGNORECASE)
_SHAPE = (
    "Save one table with a header, and either a row for each message with a column of RSSI for each gateway, "
    "or a row for each reception with the columns time, gateway and rssi."
)


def check_headerless(files: Sequence[NoHeader]) -> list[NoMessages]:
    """Refuse them if any seems to hold RSSI. Otherwise they are notes, and this says why each is skipped."""
    with_rssi = next((file for file in files if any(map(_NEGATIVE_NUMBER.search, file.rows))), None)
    if with_rssi is None:
        return [NoMessages(f"{file.source}: found no header row, and no RSSI. {_SHAPE}") for file in files]
    numeric = [file for file in files if all(map(_NUMBERS.fullmatch, file.rows))]
    if len({max(len(_SEPARATOR.split(row.strip())) for row in file.rows) for file in numeric}) > 1:
        raise ChirpfixError(
            f"{listed([file.source for file in numeric], 3)}: these files have no headers and differ in "
            f"their columns, and files are not joined row by row. {_SHAPE}"
        )
    readings = [row for row in with_rssi.rows if _NEGATIVE_NUMBER.search(row)]
    if all(map(_NAMED_READING.fullmatch, readings)):
        raise ChirpfixError(
            f"{with_rssi.source}: each line is one reading, and nothing says which belong together. {_SHAPE}"
        )
    raise ChirpfixError(f"{with_rssi} An example is --header time,gateway,rssi.")
