"""Saved logs: the JSON of The Things Stack and ChirpStack, or any records that list gateways."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import MESSAGE_SCHEMA, RECEPTION_COLUMNS, Messages, conform
from chirpfix.core.phrases import counted
from chirpfix.core.uplink import Reception, Uplink
from chirpfix.formats.errors import NoMessages
from chirpfix.formats.headings import report_reading
from chirpfix.formats.logs.gps import describes_fix, find_fix, report_refusals
from chirpfix.formats.logs.records import Fields, Keys, RecordReader
from chirpfix.formats.logs.scans import SplitScans, with_scans
from chirpfix.formats.logs.uplink_json import MalformedUplink, Parser, is_server_event, is_server_uplink
from chirpfix.formats.options import ReadOptions
from chirpfix.formats.tables.fields import typed_fields
from chirpfix.formats.times import is_counter
from chirpfix.formats.values import Cells

MAX_SHAPES = 1000  # of records that keep their time, device or labels under different keys

_MAX_EVENTS_BEFORE_AN_UPLINK = 500_000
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
_EUI = r"^[0-9A-Fa-f]{16}$"

log = logging.getLogger(__name__)


@dataclass
class _Block:
    """The fields, still as text, of the records that have them under the same keys."""

    rows: list[int] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    values: list[list[str | None]] = field(default_factory=list)


class Log:
    """Collects the uplinks of one or more files, in their order. An uplink that comes twice counts once."""

    def __init__(self, options: ReadOptions) -> None:
        self.sources: list[str] = []  # the files that held an uplink
        self._options = options
        self._skipped: Counter[str] = Counter()
        self._refused_fixes: Counter[str] = Counter()
        self._parser = Parser(self._skipped)
        self._records = RecordReader(self._parser, options)
        self._general_rule_only = bool(options.columns.keys() & RECEPTION_COLUMNS)
        self._rows: list[tuple[Any, ...]] = []
        self._blocks: dict[Keys, _Block] = {}
        self._seen: set[tuple[Any, ...]] = set()
        self._device_names: dict[str, str] = {}
        self._device_positions: dict[str, tuple[float, float]] = {}
        self._gateways: dict[str, int] = {}
        self._split_scans = SplitScans()
        self._gateway_positions: dict[str, tuple[float, float]] = {}
        # As Python objects, the receptions would take more memory than the file.
        self._counts, self._gateway, self._rssi, self._snr = array("i"), array("i"), array("d"), array("d")
        self._stamped, self._arrival_ns = array("i"), array("i")  # which receptions have one, and its value

    def __len__(self) -> int:
        return len(self._rows)

    def add_file(self, values: Iterable[tuple[int, Any]], source: str) -> None:
        """Add the file's top-level values, each with its line number."""
        uplinks = events = 0
        for line, value in values:
            if not uplinks and events > _MAX_EVENTS_BEFORE_AN_UPLINK:
                break
            for item, event in enumerate(value if isinstance(value, list) else [value], 1):
                events += 1
                try:
                    for uplink, fields in self._messages_in(event):
                        uplinks += 1
                        if self._add(uplink, fields) and fields:
                            self._add_fields(fields, f"{line} of {source}" if self.sources else str(line))
                except MalformedUplink as error:
                    where = f"line {line}" + (f", item {item}" if event is not value else "")
                    raise ChirpfixError(f"{source}, {where}: cannot read this uplink: {error}") from None
        if not uplinks:
            raise NoMessages(
                f"{source}: this JSON holds no uplink. A record needs an RSSI, or a list of gateways with "
                "theirs. If that key has another name, give --column rssi=KEY."
            )
        self.sources.append(source)

    @property
    def name(self) -> str:
        others = len(self.sources) - 1
        return f"{self.sources[0]} and {counted(others, 'other file')}" if others else self.sources[0]

    def messages(self) -> Messages:
        """Everything that was added. It reports what was read, skipped and refused."""
        table = pl.DataFrame(self._rows, _COLUMNS, orient="row").with_columns(
            message=pl.int_range(1, pl.len() + 1), time=(pl.col("time") * 1e6).round().cast(pl.Int64)
        )
        table, keys = self._with_fields(conform(table, MESSAGE_SCHEMA))
        euis = self._parser.gateway_euis  # a gateway's EUI may be given only further down in the log
        arrival_ns = None
        if self._stamped:
            arrival_ns = np.full(len(self._rssi), np.nan)
            arrival_ns[self._stamped] = self._arrival_ns
        messages = Messages.assemble(
            table,
            [euis.get(name, name) for name in self._gateways],
            np.repeat(np.arange(len(self)), self._counts),
            np.asarray(self._gateway),
            np.asarray(self._rssi),
            np.asarray(self._snr),
            arrival_ns,
        )
        content = (
            f"{counted(len(messages), 'message')} and {counted(len(messages.rssi), 'reception')} from JSON"
        )
        if fixes := table["latitude"].count():
            content += f", {fixes:,} with a GPS fix"
        ignored = self._records.ignored_keys(keys.values())
        if fixes or self._refused_fixes:
            ignored = [key for key in ignored if not describes_fix(key)]
        report_reading(self.name, content, keys | self._records.reception_keys, ignored, "key")
        for kind, count in self._skipped.items():
            log.warning("%s: skipped %s: %d", self.name, _SKIPPED[kind], count)
        report_refusals(self.name, self._refused_fixes)
        positions = {euis.get(name, name): position for name, position in self._gateway_positions.items()}
        return replace(
            messages,
            device_names=self._device_names,
            gateway_positions=positions,
            device_positions=self._device_positions,
        )

    def _messages_in(self, event: Any) -> Iterator[tuple[Uplink, Fields | None]]:
        for uplink, fields in self._uplinks_in(event):
            *stored_scans, uplink = with_scans(uplink)
            for stored in stored_scans:
                yield stored, fields and fields.of_role("device")
            yield uplink, fields

    def _uplinks_in(self, event: Any) -> Iterator[tuple[Uplink, Fields | None]]:
        if not isinstance(event, dict):
            raise MalformedUplink("it is not a JSON object")
        from_server = is_server_uplink(event)
        if from_server and not self._general_rule_only:
            if uplink := self._parser.parse(event, received=0):
                yield uplink, self._records.chosen_fields(event) if self._options.columns else None
        elif (from_server or not is_server_event(event)) and (found := list(self._records.read(event))):
            yield from found
        else:
            self._skipped["not_an_uplink"] += 1

    def _add(self, uplink: Uplink, fields: Fields | None) -> bool:
        """Returns False for a repeat. Without a time, equal uplinks may be different messages."""
        if uplink.time > 0:
            described = hash(tuple(fields.values)) if fields else None
            identity = (
                uplink.device,
                uplink.time,
                uplink.f_cnt,
                described,
                hash((frozenset(uplink.receptions), uplink.scan)),
            )
            if identity in self._seen:
                self._skipped["repeated_uplink"] += 1
                return False
            self._seen.add(identity)
        if uplink.device_name and uplink.device_name != uplink.device:
            self._device_names[uplink.device] = uplink.device_name
        if uplink.registered:
            self._device_positions[uplink.device] = uplink.registered
        receptions = uplink.receptions
        if uplink.scan:
            if uplink.device:
                self._split_scans.complete(uplink)
            receptions = receptions + [Reception(heard.name, heard.rssi, None) for heard in uplink.scan]
        for gateway, rssi, snr, latitude, longitude, arrival_ns in receptions:
            if arrival_ns is not None:
                self._stamped.append(len(self._rssi))
                self._arrival_ns.append(arrival_ns)
            self._gateway.append(self._gateways.setdefault(gateway, len(self._gateways)))
            self._rssi.append(np.nan if rssi is None else rssi)
            self._snr.append(np.nan if snr is None else snr)
            if latitude is not None and longitude is not None:
                self._gateway_positions[gateway] = latitude, longitude
        self._counts.append(len(receptions))
        # A record's time is among its fields.
        time = uplink.time if uplink.time and (uplink.device or uplink.is_stored_scan) else None
        megahertz = uplink.frequency_hz and uplink.frequency_hz / 1e6
        self._rows.append(
            (time, uplink.device or None, uplink.f_cnt, uplink.sf, megahertz, *self._label(uplink))
        )
        return True

    def _label(self, uplink: Uplink) -> tuple[float, float] | tuple[None, None]:
        fix = None if self._options.columns.keys() & {"latitude", "longitude"} else find_fix(uplink)
        if fix is None:
            return None, None
        position, refusal = (fix.latitude, fix.longitude), fix.refusal
        if not refusal and any(position == (heard.latitude, heard.longitude) for heard in uplink.receptions):
            refusal = "equal to a gateway's own coordinates"
        if refusal:
            self._refused_fixes[refusal] += 1
            return None, None
        return position

    def _add_fields(self, fields: Fields, line: str) -> None:
        if fields.keys not in self._blocks:
            if len(self._blocks) == MAX_SHAPES:
                raise MalformedUplink(f"the records have more than {MAX_SHAPES:,} different sets of keys")
            self._blocks[fields.keys] = _Block()
        block = self._blocks[fields.keys]
        block.rows.append(len(self) - 1)
        block.lines.append(line)
        block.values.append(fields.values)

    def _with_fields(self, table: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, str]]:
        """`table` with the records' fields filled in, and the key that was used for each role."""
        chosen = self._options.columns
        table = table.with_columns(table[role].clear(len(table)) for role in chosen if role in table.columns)
        used: dict[str, str] = {}
        for keys, block in self._blocks.items():
            lines = pl.Series(block.lines)
            cells = {
                role: Cells(self.name, key, lines, pl.Series(values, dtype=pl.String))
                for (role, key), values in zip(keys, zip(*block.values, strict=True), strict=True)
            }
            if "time" in cells and "time" not in chosen and is_counter(cells["time"].text.drop_nulls()):
                log.warning("%s: %r holds a counter, not dates", self.name, cells.pop("time").heading)
            typed, unused = typed_fields(cells, chosen)
            used |= {role: column.heading for role, column in cells.items() if role not in unused}
            if "device" in typed:
                device = typed["device"]
                typed["device"] = device.str.to_lowercase().zip_with(device.str.contains(_EUI), device)
            table = table.with_columns(
                table[name].scatter(block.rows, values) for name, values in typed.items()
            )
        for role, key in chosen.items():
            if key and role not in used | self._records.reception_keys:
                raise ChirpfixError(f"{self.name}: --column {role}={key[:60]}, but no uplink has that key.")
        return table, used
