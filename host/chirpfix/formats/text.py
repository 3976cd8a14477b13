"""A user's file as text, plain or gzipped."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.formats.errors import NoMessages

# This is seven million rows of Antwerp's table.
MAX_BYTES = 2 * 1024**3
MAX_LINE_BYTES = 256 * 1024**2  # a JSON array may stand on one line
_CHUNK_BYTES = 1 << 23
_SMALL_ARCHIVE_BYTES = 32 * 1024  # gzip packs at most about a thousand bytes into one
_GZIP = b"\x1f\x8b"


def bare_name(path: Path) -> str:
    """The file's name without its extension, and without `.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The file's text, with every line ending turned into a line feed."""
    return _as_utf_8(b"".join(_measured_chunks(path, max_bytes)), path).decode()


def read_blocks(path: Path) -> Iterator[bytes]:
    """The same as UTF-8 in pieces of whole lines, so that a large table is never in memory all at once."""
    chunks = _measured_chunks(path, MAX_BYTES)
    first = next(chunks, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # in which a byte is not a character
        yield _as_utf_8(b"".join([first, *chunks]), path)
        return
    unfinished: list[bytes | memoryview] = []
    chunk = first
    for following in chunks:
        # A carriage return at the very end may be the first half of a line ending.
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield _as_utf_8(b"".join([*unfinished, memoryview(chunk)[:end]]), path)
            unfinished = []
        unfinished.append(chunk[end:])
        chunk = following
    yield _as_utf_8(b"".join([*unfinished, chunk]), path)


def _as_utf_8(content: bytes, path: Path) -> bytes:
    if not content.isascii():  # most tables are, and need not wait for the library's import
        from bs4.dammit import UnicodeDammit

        # With its byte order marks, this covers what spreadsheets and shells write.
        content = (UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or "").encode()
    if b"\0" in content:
        raise NoMessages(f"{path}: this is not a text file. Save it as UTF-8 text, a table as CSV.")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _measured_chunks(path: Path, max_bytes: int) -> Iterator[bytes]:
    """A small archive may unpack to any size, so it is checked against the limits before it is used."""
    if path.is_file() and path.stat().st_size > _SMALL_ARCHIVE_BYTES:
        with path.open("rb") as file:
            is_gzipped = file.read(len(_GZIP)) == _GZIP
        if is_gzipped:
            for _ in _chunks(path, max_bytes):
                pass
    return _chunks(path, max_bytes)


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
