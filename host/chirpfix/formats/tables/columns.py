"""Which column of a table plays which role, and which columns may each hold one gateway."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field, replace

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import RECEPTION_COLUMNS, gateway_key
from chirpfix.formats.errors import NoMessages
from chirpfix.formats.headings import (
    ROLES,
    SEQUENCE_NUMBERS,
    chosen_positions,
    describes_message,
    heading_word,
    last_word,
    without_unit,
)
from chirpfix.formats.options import PLACE_LEVELS, ReadOptions
from chirpfix.formats.tables.sheet import Sheet
from chirpfix.formats.times import is_counter
from chirpfix.formats.values import parse_numbers

_MEASURE = re.compile(r"(rssi|snr)[\s_.:(\[-]*(.+?)[)\]]?|(.+?)[\s_.:(\[-]*(rssi|snr)[)\]]?", re.IGNORECASE)
_STAMP = r"(?:arrival[\s_]?ns|fine[\s_]?timestamp|ftime)"
_ARRIVAL = re.compile(rf"{_STAMP}[\s_.:(\[-]*(.+?)[)\]]?|(.+?)[\s_.:(\[-]*{_STAMP}[)\]]?", re.IGNORECASE)
_PUBLIC_FORMAT = re.compile(r"(bs|wap)[ _]?\d+")
_GATEWAY_NAME = re.compile(r"(bs|wap|ap|gw|gateway|anchor|mac)[ _-]?\d+|[0-9a-f]{16}|(\w\w[:-]){5}\w\w")
_NAMING = re.compile(r"gateway|gtw|gw|bssid|mac|eui|name|ids?(?![a-z])")
_COORDINATE = re.compile(r"(.* )?(lat(itude)?|lon(gitude)?|lng|coord(inate)?)( .*)?|.+ long")
# If a table has its labels in other columns, these headings may be gateways' names. Their values decide.
_ALSO_NAMES = {"device", "gateway", "class", *PLACE_LEVELS}
_DATE = r"\d[-/. ]\w+[-/., ]+\d"
_MAX_DATE_CHARACTERS = 50
_RSSI = re.compile(r"-([3-9]\d|[12]\d\d)([.,]\d+)?")
# Quantities whose values can pass for RSSI.
_LOOKALIKE = re.compile(
    r"noise|temp(erature)?|dew(point)?|windchill|alt(itude)?|elevation|height|depth|(path)?loss|offset|esp|z"
    r"|sensitivity|power|mean|avg|average|median|min|max|best|std|heading|angle"
)
_PAIRS = {"latitude": "longitude", "longitude": "latitude", "x": "y", "y": "x"}

log = logging.getLogger(__name__)


@dataclass
class GatewayColumn:
    name: str
    rssi: int
    certain: bool  # its heading alone says that it is a gateway; otherwise its values must
    snr: int | None = None
    arrival: int | None = None
    named_by: int | None = None  # a column that says, row by row, which gateway this one holds


@dataclass
class Columns:
    """The position of each role's column, and the columns that may each hold one gateway."""

    roles: dict[str, int] = field(default_factory=dict)
    gateways: list[GatewayColumn] = field(default_factory=list)

    @property
    def one_row_per_reception(self) -> bool:
        return _is_long(self.roles.keys())


def _is_long(roles: Set[str]) -> bool:
    return "gateway" in roles and not roles.isdisjoint({"rssi", "arrival_ns"})


def interpret(sheet: Sheet, options: ReadOptions) -> Columns:
    """The user's choices come first. The other roles are found by their headings."""
    try:
        chosen = chosen_positions(sheet.header, options, sheet.source)
    except ChirpfixError as error:
        if any(cell.startswith(("-", "\u2212")) for row in sheet.sample for cell in row):
            raise
        raise NoMessages(str(error)) from None  # without an RSSI, it is a sheet of notes or the like
    words = _words(sheet, options)
    if {"wap001", "relativeposition"} <= set(words):  # UJIIndoorLoc's "degrees" are metres
        words = [{"longitude": "x", "latitude": "y"}.get(word, word) for word in words]
    claimed = {i: ROLES[word] for i, word in enumerate(words) if word in ROLES and i not in chosen.values()}
    found = {role for role, _ in claimed.values()} | chosen.keys()
    if "rssi" not in found and found & {"place", "latitude", "x"}:
        for position, (role, _) in list(claimed.items()):
            if role in _ALSO_NAMES and _holds_rssi(sheet, position):
                del claimed[position]
    is_long = _is_long(found)
    settled = _settled_roles(options)
    if not is_long and words.count("snr") > 1:  # each belongs to the gateway on its left
        settled.add("snr")
    if is_long and {"bssid", "ssid"} & set(words):  # one Wi-Fi scan spans many channels
        settled.add("frequency_mhz")
    roles = dict(chosen)
    for role in sorted(found - settled):
        ranked = sorted((rank, i) for i, (its_role, rank) in claimed.items() if its_role == role)
        if candidates := _plausible(sheet, role, [position for _, position in ranked], is_long):
            roles[role] = candidates[0]
    for role, other in _PAIRS.items():
        if role in roles and other not in roles:
            raise ChirpfixError(
                f"{sheet.source}: there is a column for {role} but none for {other}. "
                f"Name it with --column {other}=HEADING, or leave both out with --column {role}=."
            )
    columns = Columns(dict(sorted(roles.items(), key=lambda item: item[1])))
    if not columns.one_row_per_reception and "gateway" in chosen:
        raise ChirpfixError(
            f"{sheet.source}: --column gateway= needs one column of RSSI beside it. Name that with "
            "--column rssi=HEADING, or leave the option out if each gateway has a column of its own."
        )
    if not columns.one_row_per_reception and "rssi" not in chosen:
        taken = {*claimed, *chosen.values()}
        unclaimed = {i: without_unit(name) for i, name in enumerate(sheet.header) if name and i not in taken}
        columns.gateways = _named_by_rows(_gateway_columns(unclaimed), unclaimed, sheet)
        if words.count("snr") > 1:
            _pair_snr_columns(sheet, columns.gateways, words)
    is_unlabelled = not roles.keys() & {"place", "latitude", "x", *PLACE_LEVELS}
    if not columns.one_row_per_reception and "class" in roles and is_unlabelled:
        columns.roles["place"] = columns.roles.pop("class")
    return columns


def _words(sheet: Sheet, options: ReadOptions) -> list[str]:
    """Each heading's word. For a role that has no plain heading, one such as `meta.frequency` will do."""
    words = [heading_word(heading) for heading in sheet.header]
    plain = {ROLES[word][0] for word in words if word in ROLES}
    endings = [last_word(heading) for heading in sheet.header]
    counts = Counter(endings)  # where several end alike, each is about one gateway
    dotted = {
        position: ROLES[word][0]
        for position, word in enumerate(endings)
        if word in ROLES and ROLES[word][0] not in plain and counts[word] == 1
    }
    has_gateway = options.columns.get("gateway", "gateway" in {*plain, *dotted.values()})
    for position, role in dotted.items():
        if role == "gateway" or role not in RECEPTION_COLUMNS:
            fits = role in ("gateway", "time") or describes_message(sheet.header[position], role)
            fits = fits and (role in _PAIRS or not _holds_rssi(sheet, position))
        else:
            fits = bool(has_gateway)
        if fits:
            words[position] = endings[position]
    if has_gateway:  # a lone `packet_rssi` is then that gateway's, and not that of one named "packet"
        for role in {"rssi", "snr"} - {ROLES[word][0] for word in words if word in ROLES}:
            naming = [position for position, word in enumerate(words) if role in word]
            if len(naming) == 1:
                words[naming[0]] = role
    return words


def _settled_roles(options: ReadOptions) -> set[str]:
    """The roles that the user's options leave no room to guess."""
    settled = set(options.columns)
    settled |= {_PAIRS[role] for role, heading in options.columns.items() if role in _PAIRS and not heading}
    if options.place_from_name or "place" in settled:
        settled |= {"place", "class", *PLACE_LEVELS}
    elif any(options.columns.get(level) for level in PLACE_LEVELS):
        settled |= {"place", "class"}
    return settled


def _plausible(sheet: Sheet, role: str, candidates: list[int], is_long: bool) -> list[int]:
    """Those columns with a heading for `role` whose values suit it too, the best first."""
    words = [heading_word(sheet.header[position]) for position in candidates]
    if len(words) > 1 and words[0] == words[1]:
        raise ChirpfixError(
            f"{sheet.source}: two columns are headed {sheet.header[candidates[1]]!r}. "
            "Remove one, or rename the columns with --header."
        )
    if role == "time":
        return _date_columns(sheet, candidates)
    if role == "f_cnt":
        return [position for position in candidates if _counts_frames(sheet, position, is_long)]
    if role == "place" and len(candidates) > 1:
        _check_places_agree(sheet, *candidates[:2])
    return candidates


def _date_columns(sheet: Sheet, candidates: list[int]) -> list[int]:
    """A written date is preferred to a number, which may as well be a gateway's counter."""
    values = {position: pl.Series(sheet.sample_values(position), dtype=pl.String) for position in candidates}
    numeric = [position for position in candidates if parse_numbers(values[position])[0].count()]
    written = [i for i in candidates if i not in numeric and values[i].str.contains(_DATE).any()]
    if written and candidates[0] in numeric:
        return written
    dates = [position for position in candidates if not is_counter(values[position])]
    if candidates and not dates:
        counter = sheet.header[candidates[0]]
        dated = (heading for i, heading in enumerate(sheet.header) if _holds_dates(sheet, i))
        other = next(dated, None)
        log.warning(
            "%s: column %r holds a counter, not dates. If %s holds the times, say so with --column time=%s",
            *(sheet.source, counter, repr(other) if other else "it", shlex.quote(other or counter)),
        )
    return dates


def _holds_dates(sheet: Sheet, position: int) -> bool:
    cells = sheet.sample_values(position)
    return bool(cells) and all(re.search(_DATE, cell[:_MAX_DATE_CHARACTERS]) for cell in cells)


def _counts_frames(sheet: Sheet, position: int, is_long: bool) -> bool:
    """A sequence number that is new in every reception's row counts the rows, not the device's frames."""
    if last_word(sheet.header[position]) not in SEQUENCE_NUMBERS.split():
        return True
    values = sheet.sample_values(position)
    numbers, unreadable = parse_numbers(pl.Series(values, dtype=pl.String), thousands=True)
    are_counts = not unreadable.any() and (numbers >= 0).all() and (numbers % 1 == 0).all()
    return are_counts and not (is_long and len(set(values)) == len(values))


def _check_places_agree(sheet: Sheet, first: int, second: int) -> None:
    """A place's id and its name are the same label. Two columns that group the rows differently are not."""
    pairs = {(row[first], row[second]) for row in sheet.sample if len(row) > max(first, second)}
    pairs = {pair for pair in pairs if all(pair)}
    if any(len(set(values)) < len(pairs) for values in zip(*pairs, strict=True)):
        one, other = (shlex.quote(sheet.header[position]) for position in (first, second))
        raise ChirpfixError(
            f"{sheet.source}: two columns could be the place. "
            f"Choose with --column place={one} or --column place={other}."
        )


def _holds_rssi(sheet: Sheet, position: int) -> bool:
    cells = set(sheet.sample_values(position)) - {"0", "100", "NaN"}
    return bool(cells) and all(map(_RSSI.fullmatch, cells))


def _pair_snr_columns(sheet: Sheet, gateways: list[GatewayColumn], words: list[str]) -> None:
    """Give each column that is headed only `SNR` to the gateway on its left."""
    by_position = {column.rssi: column for column in gateways}
    for position in (i for i, word in enumerate(words) if word == "snr"):
        if position - 1 not in by_position:
            raise ChirpfixError(
                f"{sheet.source}: several columns are headed {sheet.header[position]!r}, and one has no RSSI "
                "on its left. Rename the columns with --header, such as rssi_roof,snr_roof."
            )
        by_position[position - 1].snr = position


def _gateway_columns(headings: dict[int, str]) -> list[GatewayColumn]:
    marked, plain, snr, arrival = [], [], {}, {}
    for position, heading in headings.items():
        if stamp := _ARRIVAL.fullmatch(heading):
            arrival[gateway_key(stamp[1] or stamp[2])] = position
            continue
        measure = _MEASURE.fullmatch(heading)
        name = (measure[2] or measure[3]) if measure else heading
        words = re.findall("[a-z]+", name.casefold())
        axis = not measure and len(words) > 1 and bool({"x", "y"} & {words[0], words[-1]})
        lookalike = (axis or any(map(_LOOKALIKE.fullmatch, words))) and not {"gw", "gateway"} & set(words)
        if lookalike or _COORDINATE.fullmatch(" ".join(words)):
            continue
        if not measure:
            plain.append(GatewayColumn(name, position, bool(_GATEWAY_NAME.fullmatch(gateway_key(name)))))
        elif (measure[1] or measure[4]).casefold() == "snr":
            snr[gateway_key(name)] = position
        else:
            marked.append(GatewayColumn(name, position, certain=True))
    # If any headings mark their columns as gateways, no other column is one, whatever it holds.
    numbered = [column for column in plain if _PUBLIC_FORMAT.fullmatch(gateway_key(column.name))]
    gateways = marked or numbered or plain
    for column in gateways:
        column.snr = snr.get(gateway_key(column.name))
        column.arrival = arrival.get(gateway_key(column.name))
    return gateways


def _named_by_rows(
    gateways: list[GatewayColumn], headings: dict[int, str], sheet: Sheet
) -> list[GatewayColumn]:
    """In `gateway_1, rssi_1, gateway_2, rssi_2`, as in a flattened log, each row names the gateways."""

    def slot(heading: str) -> str:
        return re.sub(r"[\W_]", "", _NAMING.sub("", heading.casefold()))

    taken = {position for column in gateways for position in (column.rssi, column.snr, column.arrival)}
    naming = {
        slot(heading): i
        for i, heading in headings.items()
        if i not in taken and _NAMING.search(heading.casefold()) and not _holds_rssi(sheet, i)
    }
    naming.pop("", None)
    slots = [replace(column, named_by=naming.get(slot(column.name))) for column in gateways if column.certain]
    return [column for column in slots if column.named_by is not None] or gateways
