"""A user's file as text, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import UnicodeDammit

from chirpfix.core.errors import ChirpfixError

# Seven million rows of Antwerp's table. Memory is a few times this at the most.
MAX_BYTES = 2 * 1024**3
MAX_LINE_BYTES = 256 * 1024**2  # a JSON array may stand on one line
_CHUNK_BYTES = 1 << 22
_UNPACKED_ON_TRUST_BYTES = 256 * 1024**2
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    """Every line ends in a line feed alone."""
    # With its byte order marks, this covers what spreadsheets and shells write.
    text = UnicodeDammit(_content(path, most_bytes), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise ChirpfixError(f"{path}: this is not a text file. Save it as UTF-8 text, a table as CSV.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _content(path: Path, most_bytes: int) -> bytes:
    content = io.BytesIO()
    for chunk in _chunks(path, most_bytes):
        if not content.tell() and chunk.startswith(_WORKBOOKS):
            raise ChirpfixError(f"{path}: this is a workbook or a zip archive. Save the table as CSV.")
        content.write(chunk)
        if content.tell() == _UNPACKED_ON_TRUST_BYTES > path.stat().st_size and path.is_file():
            # A small archive may unpack to any size, so measure it before it fills the memory.
            for _ in _chunks(path, most_bytes):
                pass
    return content.getvalue()


def _chunks(path: Path, most_bytes: int) -> Iterator[bytes]:
    too_large = ChirpfixError(f"{path}: more than {most_bytes >> 20:,} MB of text. Split the file.")
    if path.stat().st_size > most_bytes:
        raise too_large
    total = line = 0
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                total += len(chunk)
                line = 0 if b"\n" in chunk or b"\r" in chunk else line + len(chunk)
                if total > most_bytes:
                    raise too_large
                if line > MAX_LINE_BYTES:
                    raise ChirpfixError(
                        f"{path}: a line is longer than {MAX_LINE_BYTES >> 20} MB. "
                        "Save the file with one message to a line."
                    )
                yield chunk
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ChirpfixError(f"{path}: the gzip file is cut short or damaged ({error}).") from error
