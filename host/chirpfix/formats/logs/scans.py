"""Finding the scans in an uplink. The general rule: a list of addresses with signal strengths is one."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from chirpfix.core.scans import ADDRESS, BLE, WIFI, Heard, Scan, address_of
from chirpfix.core.times import is_date
from chirpfix.core.uplink import Uplink
from chirpfix.formats.logs.gps import MAX_FIX_AGE_S, NOT_OF_THE_UPLINK, seconds_since_1970
from chirpfix.formats.logs.scan_frames import Found, scans_in_frames

MAX_ENTRIES = 100  # the strongest of a longer scan are kept; an uplink has room for 34

_MAX_DEPTH = 8
_CONTAINERS = (dict, list)
_MIN_RSSI = -127
_PADDING = (bytes(6), b"\xff" * 6)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KINDS = {
    BLE: {"ble", "bt", "bluetooth", "beacon", "beacons", "ibeacon", "ibeacons"},
    WIFI: {"wifi", "wi", "wlan"},
}
_TECHNOLOGY = {"type", "tech", "technology", "method"}  # a field of this name may say which kind a scan is
# Where SenseCAP's and MOKO's decoders say it by a number.
_BLE_CODES = {"measurementId": "5002", "position_success_type_code": "1", "position_type_code": "2"}
_SIGNAL_KEY = re.compile(r"(?i)rss|signal|strength|dbm|level")
_SIGNAL = re.compile(r"(?i)\s*(-\d{1,3}(?:\.\d{1,9})?)\s*(?:dbm?)?\s*")
_NUMBERED_ADDRESS = re.compile(r"(?i)(?:mac|bssid|addr)\D*(\d{1,3})")
_TIME_KEYS = ("storage_time", "scan_time", "scanTime", "timestamp", "time")
_GROUP_KEYS = ("group", "groupId", "collectionIdentifier")  # of Milesight's and Abeeway's decoders
_MAX_PAUSE_S = 600  # between the parts of a scan. At SF12 the duty cycle asks for five minutes.
_AGE = re.compile(r"(\d{1,9}) ?s?")
_MOKO_TIME = re.compile(r"(\S+ \S+) +TZ:([-+]?\d\d?)")

Fields = Mapping[str, Any]


def with_scans(uplink: Uplink) -> list[Uplink]:
    """The uplink with its `scan`, after a message of its own for each stored scan that it brings.

    The device has moved on since a stored scan, so the gateways and the payload do not belong to that.
    """
    found = list(_scans_in(uplink.decoded, (), "", uplink.time)) if uplink.decoded else []
    found = found or scans_in_frames(uplink.port, uplink.payload)
    if not found:
        return [uplink]
    fresh: list[Heard] = []
    stored: dict[float, list[Heard]] = {}
    for entries, time, _ in found:
        is_stored = is_date(time) and uplink.time - time > MAX_FIX_AGE_S
        (stored.setdefault(time, []) if is_stored else fresh).extend(entries)
    earlier = [
        Uplink(uplink.device, time, [], scan=scan, device_name=uplink.device_name, is_stored_scan=True)
        for time in sorted(stored)
        if (scan := as_scan(stored[time]))
    ]
    return [*earlier, replace(uplink, scan=as_scan(fresh), scan_group=found[-1].group if fresh else None)]


class SplitScans:
    """Gives each part of a scan the entries of the parts before it. A model expects whole scans."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[int, float, Scan]] = {}  # by device: the group, and its last part

    def complete(self, uplink: Uplink) -> None:
        if uplink.scan_group is None:
            return
        group, time, earlier = self._latest.get(uplink.device, (None, 0, ()))
        # An address that comes again shows a new scan, whatever its group says.
        is_new = not {heard.address for heard in earlier}.isdisjoint(heard.address for heard in uplink.scan)
        if group == uplink.scan_group and abs(uplink.time - time) <= _MAX_PAUSE_S and not is_new:
            uplink.scan = as_scan([*earlier, *uplink.scan])
        self._latest[uplink.device] = uplink.scan_group, uplink.time, uplink.scan


def as_scan(entries: list[Heard]) -> Scan:
    """Strongest first, without padding, impossible levels and the weaker copies of an address."""
    strongest: dict[bytes, Heard] = {}
    for heard in sorted(entries, key=lambda heard: -heard.rssi):
        if _MIN_RSSI <= heard.rssi < 0 and heard.address not in _PADDING:
            strongest.setdefault(heard.address, heard)
    return tuple(strongest.values())[:MAX_ENTRIES]


def is_scan(path: str, items: list[Any]) -> bool:
    """Whether the list at this dotted path of a record is a scan, and not a list of gateways."""
    return not any(map(NOT_OF_THE_UPLINK.search, path.split("."))) and any(map(_entry, items))


def _scans_in(value: Any, around: tuple[Fields, ...], path: str, received: float) -> Iterator[Found]:
    """`around` holds the objects that contain `value`, innermost first."""
    if path.count(".") > _MAX_DEPTH:
        return
    if isinstance(value, list):
        entries = [entry for entry in map(_entry, value) if entry]
        inner: Iterable[tuple[str, Any]] = () if entries else (("", item) for item in value)
    else:
        around = (value, *around)
        entries, inner = _flat_entries(value), value.items()
    if entries:
        kind = _kind(path, around)
        group = _group((value[0], *around) if isinstance(value, list) else around)
        yield Found([Heard(kind, *entry) for entry in entries], _time(around, received), group)
    for name, item in inner:
        if isinstance(item, _CONTAINERS) and not NOT_OF_THE_UPLINK.search(name):
            yield from _scans_in(item, around, f"{path}.{name}", received)


def _entry(item: Any) -> tuple[bytes, float] | None:
    """The address and the RSSI in an item of a list."""
    if not isinstance(item, dict):
        return None
    addresses = (text for text in item.values() if isinstance(text, str) and ADDRESS.fullmatch(text))
    if address := next(addresses, None):
        for name, value in item.items():
            if _SIGNAL_KEY.search(name) and (rssi := _rssi(value)):
                return address_of(address), rssi
    return None


def _flat_entries(fields: Fields) -> list[tuple[bytes, float]]:
    """Those of an object that has RSSI by address, or numbered fields such as MAC1 and RSSI1."""
    entries = []
    for address_key, signal_key in _flat_keys(tuple(fields)):
        address = address_key if address_key == signal_key else str(fields[address_key])
        if ADDRESS.fullmatch(address) and (rssi := _rssi(fields[signal_key])):
            entries.append((address_of(address), rssi))
    return entries


@lru_cache(maxsize=1024)
def _flat_keys(names: tuple[str, ...]) -> list[tuple[str, str]]:
    signals = {re.sub(r"\D", "", name): name for name in names if _SIGNAL_KEY.search(name)}
    numbered = ((name, _NUMBERED_ADDRESS.fullmatch(name)) for name in names)
    pairs = [(name, signals[match[1]]) for name, match in numbered if match and match[1] in signals]
    return pairs + [(name, name) for name in names if ADDRESS.fullmatch(name)]


def _rssi(value: Any) -> float | None:
    match = _SIGNAL.fullmatch(str(value)) if isinstance(value, int | float | str) else None
    return float(match[1]) if match else None


def _kind(path: str, around: tuple[Fields, ...]) -> str:
    """What the list's name says, or else a field beside it. A scan that says nothing is of Wi-Fi."""
    hints = [path]
    for fields in around:
        hints += [BLE for name, code in _BLE_CODES.items() if str(fields.get(name)) == code]
        hints += [text for name, text in fields.items() if type(text) is str and _words(name) & _TECHNOLOGY]
    return next((kind for hint in hints for kind, words in _KINDS.items() if words & _words(hint)), WIFI)


def _group(around: tuple[Any, ...]) -> int | None:
    """By the scan's first entry, the nearest object that says so, or that object's header."""
    objects = [fields for fields in around if isinstance(fields, dict)]
    objects += [header for fields in objects if isinstance(header := fields.get("extendedHeader"), dict)]
    groups = (fields.get(name) for fields in objects for name in _GROUP_KEYS)
    return next((group for group in groups if type(group) is int), None)


def _words(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text)}


def _time(around: tuple[Fields, ...], received: float) -> float:
    """When a scan was made, by the nearest object that says so, or by that object's header."""
    for fields in around:
        if isinstance(header := fields.get("header"), dict):
            fields = {**header, **fields}
        # An age comes first, because beside it a timestamp may be the decoder's own clock.
        if "storage_time" not in fields and (age := _AGE.fullmatch(str(fields.get("age")))):
            return received - int(age[1])
        for name in _TIME_KEYS:
            if isinstance(fields.get(name), int | float | str):
                return _seconds(fields[name], received)
    return math.nan


def _seconds(time: str | float, received: float) -> float:
    if written := _MOKO_TIME.fullmatch(str(time)):
        with suppress(ValueError):
            as_utc = datetime.strptime(written[1], "%Y-%m-%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
            # The decoder does not say whether the zone has been added to the time.
            return as_utc if abs(received - as_utc) <= MAX_FIX_AGE_S else as_utc - 3600 * int(written[2])
    return seconds_since_1970(time)
