"""Saved logs of The Things Stack and ChirpStack: JSON values one after another, or arrays of them."""

import json
import logging
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.formats.gps import gps_label
from chirpfix.formats.uplink_json import MalformedUplink, Parser

log = logging.getLogger(__name__)

_VALUE_START = re.compile(r"[^\s,\ufeff]")  # files joined with `cat` keep their byte order marks
_AFTER_A_WORD = re.compile(r"[,\]}]")
_MAX_EVENTS_BEFORE_AN_UPLINK = 500_000
_WHOLE_ARRAY_CHARACTERS = 1 << 24
_SKIPPED = {
    "not_an_uplink": "events that are not uplinks",
    "simulated_uplink": "uplinks simulated in the console",
    "repeated_uplink": "repeats of an uplink",
    "unnamed_gateway": "receptions that name no gateway (Packet Broker hides some)",
    "impossible_signal": "receptions with a missing or impossible RSSI",
    "impossible_snr": "impossible SNRs, keeping their RSSI",
}
_COLUMNS = pl.Schema(
    {"time": pl.Float64, "device": pl.String, "f_cnt": pl.Int64, "sf": pl.Int64}
    | dict.fromkeys(("frequency_mhz", "latitude", "longitude"), pl.Float64)
)


def read_log(text: str, source: str) -> Messages:
    """The uplinks in `text`, in its order. `source` names the file in errors and notes."""
    skipped: Counter[str] = Counter()
    parser = Parser(skipped)
    rows: list[tuple[Any, ...]] = []
    gateway, rssi, snr = array("i"), array("d"), array("d")  # as objects, they would outweigh the file
    index: dict[str, int] = {}
    counts: list[int] = []
    names: dict[str, str] = {}
    seen: set[tuple[Any, ...]] = set()
    for offset, value in _values(text, source):
        if not rows and skipped["not_an_uplink"] > _MAX_EVENTS_BEFORE_AN_UPLINK:
            break
        for item, event in enumerate(value if isinstance(value, list) else [value], 1):
            try:
                uplink = parser.parse(event, received=0)
            except MalformedUplink as error:
                place = f"line {_line(text, offset)}" + (f", item {item}" if event is not value else "")
                raise ChirpfixError(f"{source}, {place}: cannot read this uplink: {error}") from None
            if uplink is None:
                continue
            identity = (uplink.device, uplink.time, uplink.f_cnt, hash(frozenset(uplink.receptions)))
            if identity in seen:
                skipped["repeated_uplink"] += 1
                continue
            seen.add(identity)
            if uplink.device_name and uplink.device_name != uplink.device:
                names[uplink.device] = uplink.device_name
            megahertz = uplink.frequency_hz and uplink.frequency_hz / 1e6
            fix = gps_label(uplink) or (None, None)
            rows.append((uplink.time or None, uplink.device, uplink.f_cnt, uplink.sf, megahertz, *fix))
            for heard in uplink.receptions:
                gateway.append(index.setdefault(heard.gateway, len(index)))
                rssi.append(heard.rssi)
                snr.append(np.nan if heard.snr is None else heard.snr)
            counts.append(len(uplink.receptions))
    for kind, count in skipped.items():
        log.warning("%s: skipped %s: %d", source, _SKIPPED[kind], count)
    if not rows:
        raise ChirpfixError(
            f"{source}: this JSON holds no uplink of The Things Stack v3 or ChirpStack v3 or v4"
        )

    table = pl.DataFrame(rows, _COLUMNS, orient="row").with_columns(
        message=pl.int_range(1, pl.len() + 1), time=(pl.col("time") * 1e6).round().cast(pl.Int64)
    )
    messages = Messages.assemble(
        table,
        [parser.gateway_euis.get(name, name) for name in index],  # an EUI may be given only further down
        np.repeat(np.arange(len(rows)), counts),
        np.asarray(gateway),
        np.asarray(rssi),
        np.asarray(snr),
    )
    return replace(messages, device_names=names)


def _values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each top-level JSON value, with its offset. A large file's arrays come item by item, to save memory."""
    decoder = json.JSONDecoder()
    end = line_end = 0
    while found := _VALUE_START.search(text, end):
        start = found.start()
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
            if end and in_last_word and text[start] == "{" and "\n" not in text[start:]:
                # Its writer may still be at it.
                log.warning("%s: skipped line %d, the last, which is cut short", source, error.lineno)
                return
            line = _line(text, start if text.startswith('{"', start) else error.pos)
            raise ChirpfixError(
                f"{source}, line {line}: not valid JSON: {error.msg.removesuffix(' at')}"
            ) from None
        except (RecursionError, ValueError):
            raise ChirpfixError(
                f"{source}, line {_line(text, start)}: the JSON is nested too deeply, or a number is too long"
            ) from None
        yield start, value


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
