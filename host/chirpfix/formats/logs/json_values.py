"""The values in a file of JSON: one to a line, indented, or in an array."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

import orjson

from chirpfix.core.errors import ChirpfixError

# Notes or a Markdown fence may stand above the JSON, as when it is copied from a terminal or a chat.
_JSON_START = re.compile(r'^[ \t]*(\{\s*["}]|\[\s*[{\[\]])', re.MULTILINE)
_MAX_CHARACTERS_ABOVE = 2000
_VALUE_START = re.compile(r"[^\s,\ufeff]")  # files joined with `cat` keep their byte order marks
_ARRAY_OF_RECORDS = re.compile(r"\[\s*(?:[{\[\]]|\Z)")
_AFTER_A_WORD = re.compile(r"[,\]}]")
_WHOLE_ARRAY_CHARACTERS = 1 << 24

log = logging.getLogger(__name__)


def is_json(text: str) -> bool:
    return bool(_JSON_START.search(text, 0, _MAX_CHARACTERS_ABOVE))


def json_values(blocks: Iterator[str], source: str) -> Iterator[tuple[int, Any]]:
    """Each top-level JSON value, with its line number. `blocks` is the text in pieces of whole lines.

    A large array comes item by item, so that a log is never in memory all at once.
    """
    decoder = json.JSONDecoder()
    text = _at_least(_WHOLE_ARRAY_CHARACTERS, blocks)
    is_large = len(text) > _WHOLE_ARRAY_CHARACTERS
    opening = _JSON_START.search(text, 0, _MAX_CHARACTERS_ABOVE)
    end = opening.start() if opening else 0
    if notes := text[:end].strip():
        log.warning("%s: skipped %d line(s) above the log", source, len(notes.splitlines()))
    line, start, line_end, is_first = 1, 0, 0, True
    while text:
        found = _VALUE_START.search(text, end)
        line += text.count("\n", start, found.start() if found else None)
        if not found:
            text, start, end, line_end = _at_least(0, blocks), 0, 0, 0
            continue
        start = found.start()
        if starts_line := start >= line_end:
            line_end = text.find("\n", start) + 1 or len(text)
        if is_large and (text[start] == "]" or _ARRAY_OF_RECORDS.match(text, start)):
            end, is_first = start + 1, False
            continue
        try:
            value, end = _value_at(text, start, line_end if starts_line else None, decoder)
        except json.JSONDecodeError as error:
            if _is_last_line(text, error.pos) and (more := _at_least(len(text) - start, blocks)):
                text, start, end, line_end = text[start:] + more, 0, 0, 0  # the value may go on there
                continue
            _check_ending(text[start:], error.pos - start, error.msg, line, source, is_first)
            return
        except (RecursionError, ValueError):
            raise ChirpfixError(
                f"{source}, line {line}: the JSON is nested too deeply, or a number is too long"
            ) from None
        is_first = False
        yield line, value


def _at_least(characters: int, blocks: Iterator[str]) -> str:
    """The next blocks, up to the one that makes them longer than `characters`."""
    taken = []
    while characters >= 0 and (block := next(blocks, None)) is not None:
        taken.append(block)
        characters -= len(block)
    return "".join(taken)


def _value_at(text: str, start: int, line_end: int | None, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """The value and its end. Most logs have a value to a line, which orjson reads three times as fast."""
    if line_end:
        try:
            return orjson.loads(text[start:line_end]), line_end
        except orjson.JSONDecodeError:
            pass
    return decoder.raw_decode(text, start)


def _is_last_line(text: str, offset: int) -> bool:
    return "\n" not in text[offset:].rstrip()


def _check_ending(rest: str, error_at: int, cause: str, line: int, source: str, is_first: bool) -> None:
    """Refuse the `rest` of a log, which is not JSON, unless it is a Markdown fence or a line cut short."""
    if rest.strip() == "```":
        return
    in_last_word = not _AFTER_A_WORD.search(rest, error_at) or cause.startswith("Unterminated")
    if in_last_word and not is_first and rest.startswith("{") and _is_last_line(rest, 0):
        # The program that writes the log may still be running.
        log.warning("%s: skipped line %d, the last, which is cut short", source, line)
        return
    if not rest.startswith('{"'):
        line += rest.count("\n", 0, error_at)
    raise ChirpfixError(f"{source}, line {line}: not valid JSON: {cause.removesuffix(' at')}") from None
