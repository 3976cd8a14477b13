"""The values in a file of JSON: one to a line, indented, or in an array."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

import orjson

from chirpfix.core.errors import ChirpfixError

# Notes or a Markdown fence may stand above the JSON, as when it is copied from a terminal or a chat.
_JSON_START = re.compile(r'^[ \t]*(\{\s*["}]|\[\s*[{\]])', re.MULTILINE)
_MAX_CHARACTERS_ABOVE = 2000
_VALUE_START = re.compile(r"[^\s,\ufeff]")  # files joined with `cat` keep their byte order marks
_AFTER_A_WORD = re.compile(r"[,\]}]")
_WHOLE_ARRAY_CHARACTERS = 1 << 24

log = logging.getLogger(__name__)


def is_json(text: str) -> bool:
    return bool(_JSON_START.search(text, 0, _MAX_CHARACTERS_ABOVE))


def json_values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each top-level JSON value, with its offset. A large array comes item by item, to save memory."""
    decoder = json.JSONDecoder()
    opening = _JSON_START.search(text, 0, _MAX_CHARACTERS_ABOVE)
    first = end = opening.start() if opening else 0
    if notes := text[:first].strip():
        log.warning("%s: skipped %d line(s) above the log", source, len(notes.splitlines()))
    line_end = 0
    while found := _VALUE_START.search(text, end):
        start = found.start()
        if text[start] == "`" and text[start:].strip() == "```":
            return
        if text[start] in "[]" and len(text) > _WHOLE_ARRAY_CHARACTERS:
            end = start + 1
            if start >= line_end:
                line_end = text.find("\n", start) + 1 or len(text)
            continue
        if start >= line_end:  # most logs have a value to a line, which orjson reads three times as fast
            line_end = text.find("\n", start) + 1 or len(text)
            try:
                value, end = orjson.loads(text[start:line_end]), line_end
            except orjson.JSONDecodeError:
                pass
            else:
                yield start, value
                continue
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            in_last_word = not _AFTER_A_WORD.search(text, error.pos) or error.msg.startswith("Unterminated")
            in_last_line = end > first and text[start] == "{" and "\n" not in text[start:].rstrip()
            if in_last_word and in_last_line:
                # The program that writes the log may still be running.
                log.warning("%s: skipped line %d, the last, which is cut short", source, error.lineno)
                return
            line = line_at(text, start if text.startswith('{"', start) else error.pos)
            raise ChirpfixError(
                f"{source}, line {line}: not valid JSON: {error.msg.removesuffix(' at')}"
            ) from None
        except (RecursionError, ValueError):
            line = line_at(text, start)
            raise ChirpfixError(
                f"{source}, line {line}: the JSON is nested too deeply, or a number is too long"
            ) from None
        yield start, value


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
