"""The site's place names. They stay in flash, so that a large site costs no heap.

The file is searched in chunks: splitting a thousand lines in Python would take half a second.
"""

from micropython import const

from chirpfix_core.settings import PLACES_FILE

_CHUNK_BYTES = const(1024)


def count_places() -> int:
    count = 0
    try:
        with open(PLACES_FILE, "rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                count += chunk.count(b"\n")
    except OSError:
        pass  # the file is optional
    return count


def read_place(offset: int) -> "tuple[int, str, int]":
    """The number and path on the line that starts at `offset`, and the offset of the next line."""
    with open(PLACES_FILE, "rb") as file:
        file.seek(offset)
        line = file.readline()
    number, _, path = line.decode().strip().partition("\t")
    return int(number), path, offset + len(line)


def path_of(number: int) -> str:
    offset = _find_line(f"{number}\t".encode())
    return f"Place {number}" if offset is None else read_place(offset)[1]


def _find_line(start: bytes) -> "int | None":
    """The offset of the line that begins with `start`."""
    try:
        with open(PLACES_FILE, "rb") as file:
            offset = 0
            while lines := file.read(_CHUNK_BYTES) + file.readline():
                if lines.startswith(start):
                    return offset
                at: int = lines.find(b"\n" + start)
                if at >= 0:
                    return offset + at + 1
                offset += len(lines)
    except OSError:
        pass  # the file is optional
    return None
