"""The general rule for JSON: a record that holds a list of gateways with their RSSI is a message."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from chirpfix.core.messages import RECEPTION_COLUMNS
from chirpfix.core.phrases import listed
from chirpfix.core.uplink import Uplink
from chirpfix.formats.headings import (
    LABELS,
    ROLES,
    SEQUENCE_NUMBERS,
    describes_message,
    heading_word,
    last_word,
)
from chirpfix.formats.logs.gps import seconds_since_1970
from chirpfix.formats.logs.scans import is_scan
from chirpfix.formats.logs.uplink_json import MAX_NAME, MAX_RECEPTIONS, Event, MalformedUplink, Parser
from chirpfix.formats.options import PLACE_LEVELS, ReadOptions

MAX_DEPTH = 8  # fields that are nested more deeply are not looked at
MAX_FIELDS = 10_000

_MAX_ANTENNAS = 4
# An EUI comes first, so that a gateway or device has the same name as in a network server's log.
_GATEWAY_KEYS = re.compile(
    r"(.*eui)|((?:gateway|gw|gtw)(?:id|addr)?|mac|bssid)|(.*id)|(.*name)|(receiver|anchor)"
)
_DEVICE_EUIS = ("deveui", "deviceeui", "hardwareserial")
_TOP_LEVEL_DEVICE_KEYS = ("eui", "name")
_GUESSED = ("time", "date", "device", "f_cnt", "sf", "datarate", "frequency_mhz", *LABELS)
_FROM_A_RECEPTION = ("time", "sf", "datarate", "frequency_mhz")

Keys = tuple[tuple[str, str], ...]  # roles, each with the dotted path of its field


class Fields(NamedTuple):
    """What a record says about its message, as text that is parsed like a table's cells."""

    keys: Keys
    values: list[str | None]

    def of_role(self, role: str) -> "Fields":
        kept = [i for i, key in enumerate(self.keys) if key[0] == role]
        return Fields(tuple(self.keys[i] for i in kept), [self.values[i] for i in kept])


class RecordReader:
    """Reads records of any shape. `parser` checks their receptions, and counts those that it leaves out."""

    def __init__(self, parser: Parser, options: ReadOptions) -> None:
        self._parser = parser
        self._chosen: Keys = tuple(options.columns.items())
        self._keys: dict[str, None] = {}
        self._shapes: set[int] = set()
        self.reception_keys: dict[str, str] = {}  # the key last used for each of RECEPTION_COLUMNS

    def ignored_keys(self, used: Collection[str]) -> list[str]:
        """The keys of the messages so far, other than those `used`, in order of appearance."""
        return [key for key in self._keys if key not in used]

    def chosen_fields(self, event: Event) -> Fields:
        """The fields that `--column` names, for an uplink that the network server's own rules have read."""
        values = flatten(event)[0]
        keys = _chosen_keys(tuple(values), self._chosen)
        return Fields(keys, [_text(values[path]) for _, path in keys])

    def read(self, record: Event, depth: int = 0) -> Iterator[tuple[Uplink, Fields]]:
        """The message in `record`, or those of the records that it is a collection of."""
        values, lists = flatten(record)
        found = {path: items for path, items in lists.items() if self._lists_gateways(path, items)}
        if len(found) > 1:  # beside the gateways, a scan is part of the payload
            found = {path: items for path, items in found.items() if not is_scan(path, items)} or found
        if len(found) == 1:
            yield self._message(record, values, *found.popitem())
            return
        # In a collection of records by key, each has its list at the same path below its key.
        inner_paths = {path.partition(".")[2] for path in found}
        if len(inner_paths) > 1 or "" in inner_paths:
            raise MalformedUplink(
                f"it has several lists of gateways: {listed(list(found), 3)[:MAX_NAME]}. "
                "Choose one with --column rssi=LIST.KEY"
            )
        inner = record.values() if found else (item for items in lists.values() for item in items)
        for item in inner:
            if isinstance(item, dict) and depth < MAX_DEPTH:
                yield from self.read(item, depth + 1)

    def _lists_gateways(self, path: str, items: list[Any]) -> bool:
        if flatten(items[0])[1]:
            return False  # these are messages, which may state their strongest RSSI beside their own list
        return any(
            isinstance(item, dict)
            and _reception_keys(path, tuple(flatten(item)[0]), self._chosen).keys() & {"rssi", "arrival_ns"}
            for item in items[:_MAX_ANTENNAS]
        )

    def _message(self, record: Event, values: Event, path: str, items: list[Any]) -> tuple[Uplink, Fields]:
        if len(items) > MAX_RECEPTIONS:
            raise MalformedUplink(f"it has more than {MAX_RECEPTIONS} receptions")
        receptions = [flatten(item)[0] for item in items if isinstance(item, dict)]
        heard = []
        for reception in receptions:
            keys = _reception_keys(path, tuple(reception), self._chosen)
            heard.append(
                [reception.get(keys.get(role, "")) for role in (*RECEPTION_COLUMNS, "latitude", "longitude")]
            )
        keys = _reception_keys(path, tuple(receptions[0]), self._chosen)
        self.reception_keys = {role: f"{path}.{keys[role]}" for role in RECEPTION_COLUMNS if role in keys}
        _check_one_message(path, heard, receptions)
        self._note_keys(values, path, receptions[0], keys)
        # A gateway's numeric time is its counter, so only a written one can stand in for the record's.
        for key, value in receptions[0].items():
            role = _role_of(key)[0]
            if role in _FROM_A_RECEPTION and (role != "time" or isinstance(value, str)):
                values[f"{path}[].{key}"] = value
        roles = _message_keys(tuple(values), self._chosen)
        fields = Fields(roles, [_text(values[key]) for _, key in roles])
        time = seconds_since_1970(values.get(dict(roles).get("time", "")) or "")
        uplink = Uplink("", time, self._parser.named_receptions(heard), decoded=_without(record, items))
        return uplink, fields

    def _note_keys(self, values: Event, path: str, reception: Event, used: dict[str, str]) -> None:
        shape = hash((*values, path, *reception))
        if shape not in self._shapes and len(self._keys) < MAX_FIELDS:
            self._shapes.add(shape)
            self._keys |= dict.fromkeys(values)
            self._keys |= dict.fromkeys(f"{path}[].{key}" for key in reception if key not in used.values())


def _check_one_message(path: str, heard: list[list[Any]], receptions: list[Event]) -> None:
    """A list of all the readings of a survey also holds gateways and RSSI, but is not one message."""
    copies = defaultdict(list)
    for (gateway, *_), reception in zip(heard, receptions, strict=True):
        if gateway and gateway != "packetbroker":
            copies[gateway].append(reception)
    heard_again = any(
        len(own) > _MAX_ANTENNAS or _are_seconds_apart(own) for own in copies.values() if own[1:]
    )
    about_messages = filter(_is_about_the_message, receptions[0])
    if heard_again or any(
        len({reception.get(key) for reception in receptions}) > 1 for key in about_messages
    ):
        raise MalformedUplink(
            f"its list {path[:MAX_NAME]!r} holds the receptions of several messages. "
            "Give each message its own record, or save the list as CSV"
        )


def _are_seconds_apart(receptions: list[Event]) -> bool:
    key = next((key for key in receptions[0] if _role_of(key)[0] == "time"), "")
    times = [seconds_since_1970(one[key]) for one in receptions if isinstance(one.get(key), str)]
    return bool(times) and max(times) - min(times) >= 1


@lru_cache(maxsize=4096)
def _is_about_the_message(path: str) -> bool:
    """Whether this key of a list's item is one whose value all receptions of a message would share."""
    if path.casefold() in _TOP_LEVEL_DEVICE_KEYS or heading_word(path) in SEQUENCE_NUMBERS.split():
        return False
    return _role_of(path)[0] in ("f_cnt", "device")


def flatten(record: Event) -> tuple[Event, dict[str, list[Any]]]:
    """The record's plain values and its lists of objects, by dotted path. Outer fields come first."""
    values, lists = {}, {}
    objects = [("", record, 0)]
    for prefix, fields, depth in objects:  # the list grows as nested objects are found
        for key, value in fields.items():
            if type(value) is dict:
                if depth < MAX_DEPTH:
                    objects.append((f"{prefix}{key}.", value, depth + 1))
            elif type(value) is not list:
                values[prefix + key] = value
            elif value and isinstance(value[0], dict):
                lists[prefix + key] = value
    return values, lists


def _without(record: Event, items: list[Any], depth: int = 0) -> Event:
    """A copy of the record without its list of gateways, whose coordinates are not the device's."""
    return {
        key: _without(value, items, depth + 1) if isinstance(value, dict) and depth < MAX_DEPTH else value
        for key, value in record.items()
        if value is not items
    }


def _text(value: object) -> str | None:
    if value is None:
        return None
    # JSON can hold half of a surrogate pair, which is not valid in UTF-8.
    return str(value).encode(errors="replace").decode()


@lru_cache(maxsize=4096)
def _role_of(path: str) -> tuple[str, int]:
    """The role and rank of the path's last key, or of its last two, as in `device.id`."""
    words = [heading_word(key) for key in path.split(".")[-2:]]
    if words[-1] in _DEVICE_EUIS or "".join(words) in _DEVICE_EUIS:
        return "device", -1
    if path.casefold() in _TOP_LEVEL_DEVICE_KEYS:
        return "device", len(ROLES) + _TOP_LEVEL_DEVICE_KEYS.index(path.casefold())
    return ROLES.get(last_word(path), ("", 0))


def _find(paths: tuple[str, ...], wanted: str) -> str | None:
    """The first path that is `wanted` or ends with it."""
    ending = "." + wanted.casefold()
    return (
        next((path for path in paths if ("." + path.casefold()).endswith(ending)), None) if wanted else None
    )


@lru_cache(maxsize=1024)
def _chosen_keys(paths: tuple[str, ...], chosen: Keys) -> Keys:
    if len(paths) > MAX_FIELDS:
        raise MalformedUplink(f"it has more than {MAX_FIELDS:,} fields")
    found = ((role, _find(paths, wanted)) for role, wanted in chosen if role not in RECEPTION_COLUMNS)
    return tuple((role, path) for role, path in found if path)


@lru_cache(maxsize=1024)
def _message_keys(paths: tuple[str, ...], chosen: Keys) -> Keys:
    """The path for each role of a message: the user's choice, or else the outermost one with a known key."""
    keys = dict(_chosen_keys(paths, chosen))
    settled = {role for role, _ in chosen}
    if settled & {"place", *PLACE_LEVELS}:
        settled |= {"place", *PLACE_LEVELS}
    ranked = []
    for path in set(paths) - set(keys.values()):
        role, rank = _role_of(path)
        from_reception = "[]." in path
        if role not in _GUESSED or role in settled:
            continue
        if from_reception or describes_message(path, role):
            ranked.append((from_reception, rank >= 0, path.count("."), rank, path, role))
    for *_, path, role in sorted(ranked):
        keys.setdefault(role, path)
    if ("x" in keys) != ("y" in keys):
        keys = {role: path for role, path in keys.items() if role not in ("x", "y")}
    return tuple(keys.items())


@lru_cache(maxsize=1024)
def _reception_keys(list_path: str, paths: tuple[str, ...], chosen: Keys) -> dict[str, str]:
    """Which of the `paths` in an item of a list are its gateway, RSSI, SNR, arrival time and coordinates."""
    ranked = []
    for path in paths:
        word = heading_word(path.rpartition(".")[2])
        role, rank = _role_of(path)
        if role in ("rssi", "snr", "arrival_ns", "latitude", "longitude"):
            ranked.append((rank, role, path))
        elif word.endswith(("rssi", "snr")):
            ranked.append((len(ROLES), "snr" if word.endswith("snr") else "rssi", path))
        elif (
            (kind := _GATEWAY_KEYS.fullmatch(word)) and role != "message" and not _is_about_the_message(path)
        ):
            ranked.append((kind.lastindex or 0, "gateway", path))
    keys: dict[str, str] = {}
    for _, role, path in sorted(ranked, key=lambda candidate: candidate[0]):
        keys.setdefault(role, path)
    full_paths = tuple(f"{list_path}.{path}" for path in paths)
    for role, wanted in chosen:
        if role in RECEPTION_COLUMNS:
            keys.pop(role, None)
            if full_path := _find(full_paths, wanted):
                keys[role] = full_path.removeprefix(f"{list_path}.")
    return keys
