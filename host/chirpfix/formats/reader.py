"""The one reader behind every command."""

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.formats.tables import read_table
from chirpfix.formats.text import read_text

# Notes or a Markdown fence may stand above a log, as when it is copied from a terminal or a chat.
_JSON = re.compile(r'^[ \t]*(\{\s*"|\[\s*[{\]])', re.MULTILINE)
_JSON_WITHIN = 2000

File = str | os.PathLike[str]

log = logging.getLogger(__name__)


def read(*paths: File | Iterable[File]) -> Messages:
    """The messages of tables and network logs, plain or gzipped, in the order given.

    Whatever is skipped is reported through the `chirpfix` logger.
    """
    files = [file for path in paths for file in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not files:
        raise ChirpfixError("Name at least one file to read.")
    return Messages.concat([_read_one(Path(file)) for file in files])


def _read_one(path: Path) -> Messages:
    text = read_text(path)
    if "<gpx" in text[:_JSON_WITHIN]:
        raise ChirpfixError(
            f"{path}: this is a GPX track, which holds no messages. Store the messages in a site with "
            f"`chirpfix import`, then run `chirpfix label {path} --device NAME`."
        )
    if start := _JSON.search(text, 0, _JSON_WITHIN):
        from chirpfix.formats.logs import read_log

        above = text[: start.start()]
        if above.strip():
            log.warning("%s: skipped %d line(s) above the log", path, len(above.strip().splitlines()))
        text = "\n" * above.count("\n") + text[start.start() :]
        text = text.rstrip().removesuffix("```")  # under the old name, which frees the old copy
        return read_log(text, str(path))
    return read_table(text, str(path))
