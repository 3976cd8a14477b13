"""A user's file as text, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import UnicodeDammit

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.errors import NoMessages

# This is seven million rows of Antwerp's table. Reading takes at most a few times as much memory.
MAX_BYTES = 2 * 1024**3
MAX_LINE_BYTES = 256 * 1024**2  # a JSON array may stand on one line
_CHUNK_BYTES = 1 << 22
_MEASURE_AFTER_BYTES = 256 * 1024**2
_GZIP = b"\x1f\x8b"


def bare_name(path: Path) -> str:
    """The file's name without its extension, and without `.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The file's text, with every line ending turned into a line feed."""
    # With its byte order marks, this covers what spreadsheets and shells write.
    text = UnicodeDammit(_content(path, max_bytes), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise NoMessages(f"{path}: this is not a text file. Save it as UTF-8 text, a table as CSV.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _content(path: Path, max_bytes: int) -> bytes:
    content = io.BytesIO()
    for chunk in _chunks(path, max_bytes):
        content.write(chunk)
        if content.tell() == _MEASURE_AFTER_BYTES > path.stat().st_size and path.is_file():
            # A small archive may unpack to any size, so measure it before it fills the memory.
            for _ in _chunks(path, max_bytes):
                pass
    return content.getvalue()


def _chunks(path: Path, max_bytes: int) -> Iterator[bytes]:
    too_large = ChirpfixError(f"{path}: more than {max_bytes >> 20:,} MB of text. Split the file.")
    if path.stat().st_size > max_bytes:
        raise too_large
    total = line = 0
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                total += len(chunk)
                line = 0 if b"\n" in chunk or b"\r" in chunk else line + len(chunk)
                if total > max_bytes:
                    raise too_large
                if line > MAX_LINE_BYTES:
                    raise ChirpfixError(
                        f"{path}: a line is longer than {MAX_LINE_BYTES >> 20} MB. "
                        "Save the file with one message to a line."
                    )
                yield chunk
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ChirpfixError(f"{path}: the gzip file is cut short or damaged ({error}).") from error
