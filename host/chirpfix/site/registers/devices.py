"""The register of beacons and other devices."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.times import to_micros
from chirpfix.site.database import Database, insert_rows, next_number
from chirpfix.site.history.stays import close_at_last_message
from chirpfix.site.registers.names import MAX_NAME_LENGTH, as_eui, checked_hex, checked_name, made_up_eui
from chirpfix.site.registers.sessions import delete_sessions
from chirpfix.site.schema import device_states, devices, former_names

NO_JOIN_EUI = "0" * 16
_MAX_VALUES_PER_QUERY = 5000

T = TypeVar("T")


@dataclass(frozen=True)
class Device:
    """EUIs and the key are lower-case hex. A device whose key only its network server knows has none.

    Flashing recognises a board by `chip_id`, and notes in `model` which model it put there.
    `network_name` is what the network server last called it. `home_assistant` is None unless a user chose.
    `type` says what kind of thing carries it, such as "Pump".
    """

    number: int
    name: str
    dev_eui: str | None
    join_eui: str | None
    app_key: str | None = field(repr=False)
    chip_id: str | None
    board: str | None
    model: str | None
    removed: bool
    network_name: str | None = None
    home_assistant: bool | None = None
    type: str | None = None

    @property
    def id(self) -> str:
        """What identifies the device in uplinks and topics. A rename does not change it."""
        return self.dev_eui or self.network_name or self.name

    def is_of_type(self, wanted: str | None) -> bool:
        """Letter case does not count. With None, any type will do."""
        return wanted is None or wanted.casefold() == (self.type or "").casefold()


_DEVICES = sa.select(*devices.c[*(each.name for each in fields(Device))])


class Devices:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, *, removed: bool = False) -> list[Device]:
        """In order of number. With `removed`, the removed devices are included."""
        rows = self._database.rows(_DEVICES.order_by(devices.c.number))
        return [Device(*row) for row in rows if removed or not row.removed]

    def in_brief(self) -> Sequence[tuple[int, str, str | None, str | None, str | None]]:
        """Each one's number, name, chip, model and type. `all` is slow on a large site."""
        query = sa.select(*devices.c["number", "name", "chip_id", "model", "type"]).filter_by(removed=False)
        return self._database.rows(query.order_by(devices.c.number))

    def changed_since(self, edits: int) -> list[Device]:
        """Those that were added, changed or removed after `database.edits("registry")` gave `edits`."""
        return [Device(*row) for row in self._database.rows(_DEVICES.where(devices.c.edit > edits))]

    def get(self, name_or_eui: str) -> Device:
        with self._database.reading() as connection:
            return _get(connection, name_or_eui)

    def with_chip(self, chip_id: str) -> Device | None:
        rows = self._database.rows(_DEVICES.filter_by(chip_id=chip_id))
        return Device(*rows[0]) if rows else None

    def add(
        self,
        name: str,
        *,
        dev_eui: str | None = None,
        join_eui: str | None = None,
        app_key: str | None = None,
        chip_id: str | None = None,
        board: str | None = None,
    ) -> Device:
        """Register a device, making up its EUI and key unless given. One already heard keeps its history."""
        wanted = _checked(name, dev_eui, join_eui, app_key or _made_up_key(), chip_id, board)
        with self._database.writing("registry") as connection:
            registration = _Registration(connection, [wanted])
            device = registration.add(wanted)
            registration.store()
        return device

    def add_many(self, rows: Mapping[str, Mapping[str, Any]]) -> list[Device]:
        """Register all of these devices or none. Each row's key says where it came from, for an error.

        A device that has a DevEUI already has a key too, so a key is made up only together with a DevEUI.
        """
        wanted = _for_each(rows, lambda row: _checked(**row))
        with self._database.writing("registry") as connection:
            registration = _Registration(connection, wanted.values())
            added = _for_each(wanted, registration.add)
            registration.store()
        return list(added.values())

    def rename(self, name: str, new_name: str, now: datetime | None = None) -> Device:
        """Give a device another name. It keeps its history, in which earlier stays show the old name too."""
        new_name = checked_name(new_name, "device")
        with self._database.writing("registry") as connection:
            device = _get(connection, name)
            for other in _Names(connection).rivals(device, new_name):
                if not other.removed or other.name.casefold() != new_name.casefold():
                    raise ChirpfixError(f"{other.name} names another device already; choose another name")
                _rename(connection, other, _numbered_name(other.name, other), now)
            _rename(connection, device, new_name, now)
            return _get(connection, new_name)

    def follow_network(self, reported: Mapping[int, str], now: datetime) -> None:
        """Note what the network server calls these devices, and follow it where it has renamed one."""
        with self._database.writing("registry") as connection:
            names = _Names(connection)
            for number, name in reported.items():
                device = Device(*connection.execute(_DEVICES.filter_by(number=number)).one())
                connection.execute(devices.update().filter_by(number=number).values(network_name=name))
                renamed = device.network_name not in (None, name) or device.name == device.dev_eui
                if renamed and name != device.name and not as_eui(name):
                    free = _numbered_name(name, device) if names.rivals(device, name) else name
                    _rename(connection, device, free, now)
                    names.give(number, free, device.name)

    def former_names(self, numbers: Iterable[int]) -> dict[int, list[tuple[int, str]]]:
        """For each device that was renamed: until when it had each name, oldest first."""
        found: dict[int, list[tuple[int, str]]] = {}
        for some in chunks(list(numbers)):
            query = former_names.select().where(former_names.c.device.in_(some))
            for row in self._database.rows(query.order_by(former_names.c.until)):
                found.setdefault(row.device, []).append((row.until, row.name))
        return found

    def choose_for_home_assistant(self, names: Iterable[str], chosen: bool) -> None:
        with self._database.writing("registry") as connection:
            for name in names:
                number = _get(connection, name).number
                connection.execute(devices.update().filter_by(number=number).values(home_assistant=chosen))

    def set_types(self, types: Mapping[int, str | None]) -> None:
        """By device number. A type that other devices have already keeps their letter case."""
        with self._database.writing("registry") as connection:
            typed = sa.select(*devices.c["number", "type"]).where(devices.c.type.is_not(None))
            old = {row.number: row.type for row in connection.execute(typed.filter_by(removed=False))}
            spellings = {name.casefold(): name for number, name in old.items() if number not in types}
            rows = []
            for number, text in types.items():
                name = checked_type(text)
                name = name and spellings.setdefault(name.casefold(), name)
                if name != old.get(number):
                    rows.append({"known": number, "type": name})
            if rows:
                connection.execute(devices.update().filter_by(number=sa.bindparam("known")), rows)

    def flashed(self, name: str, *, chip_id: str, board: str, model: str | None) -> Device:
        """Note which chip now carries this identity, and with which model. A chip carries only one."""
        with self._database.writing("registry") as connection:
            number = _get(connection, name).number
            connection.execute(devices.update().filter_by(chip_id=chip_id).values(chip_id=None))
            carried = {"chip_id": chip_id, "board": board, "model": model}
            connection.execute(devices.update().filter_by(number=number).values(carried))
            return _get(connection, name)

    def remove(self, name: str) -> Device:
        """Ignore a device's uplinks from now on, and forget its keys. Its history stays."""
        with self._database.writing("registry") as connection:
            device = _get(connection, name)
            forgotten = {"removed": True, "app_key": None, "chip_id": None}
            connection.execute(devices.update().filter_by(number=device.number).values(forgotten))
            delete_sessions(connection, device.dev_eui)
            connection.execute(device_states.delete().filter_by(device=device.number))
            close_at_last_message(connection, device.number)
            return _get(connection, name)


def checked_type(text: str | None) -> str | None:
    """An empty text is no type."""
    return checked_name(text, "type") if text and text.strip() else None


def chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Slices that are short enough for one SQL `IN`."""
    for start in range(0, len(values), _MAX_VALUES_PER_QUERY):
        yield values[start : start + _MAX_VALUES_PER_QUERY]


def number_devices(
    connection: sa.Connection, reported: Iterable[tuple[str, str | None]], *, live: bool = False
) -> dict[tuple[str, str | None], int]:
    """The numbers of devices reported as (name, DevEUI or None), registering new ones.

    With `live`, the names are the network server's current ones.
    """
    wanted = {
        report: (checked_name(report[0], "device"), report[1] or as_eui(report[0])) for report in reported
    }
    rows = _called(connection, list({text for pair in wanted.values() for text in pair if text}))
    by_name = {row.name: row.number for row in rows}
    # A renamed device without a DevEUI goes on arriving under its old name.
    by_name |= {row.network_name: row.number for row in rows if row.network_name and not row.dev_eui}
    by_eui: dict[str | None, int] = {row.dev_eui: row.number for row in rows if row.dev_eui}
    with_eui = set(by_eui.values())
    nameless = {row.number for row in rows if row.name == row.dev_eui}
    first_new = next_number(connection, devices.c.number)
    numbers = {}
    new: list[dict[str, object]] = []
    for report, (name, eui) in wanted.items():
        number = by_eui.get(eui) or by_name.get(name)
        if number and eui and eui not in by_eui:
            if number in with_eui:  # another device has the name already
                number, name = None, eui
            elif number < first_new:
                connection.execute(devices.update().filter_by(number=number).values(dev_eui=eui))
        if number in nameless and name not in by_name and not as_eui(name):
            connection.execute(devices.update().filter_by(number=number).values(name=name))
            by_name[name] = number
            nameless.remove(number)
        if not number:
            number = by_name[name] = first_new + len(new)
            row = {"number": number, "name": name, "dev_eui": eui, "removed": False}
            new.append(row | {"network_name": report[0] if live else None})
        if eui:
            by_eui[eui] = number
            with_eui.add(number)
        numbers[report] = number
    if new:
        connection.execute(devices.insert(), new)
    return numbers


def _called(connection: sa.Connection, texts: Sequence[str]) -> list[Device]:
    """The devices that have any of `texts` as a name or DevEUI."""
    wanted = sa.bindparam("texts", type_=sa.Text, expanding=True)
    columns = devices.c["name", "dev_eui", "network_name"]
    query = _DEVICES.where(sa.or_(*(column.in_(wanted) for column in columns)))
    return [Device(*row) for some in chunks(texts) for row in connection.execute(query, {"texts": some})]


def _checked(
    name: str,
    dev_eui: str | None = None,
    join_eui: str | None = None,
    app_key: str | None = None,
    chip_id: str | None = None,
    board: str | None = None,
) -> Device:
    """A device to register. It has no number yet, and a DevEUI only if one was given."""
    return Device(
        number=0,
        name=checked_name(name, "device"),
        dev_eui=checked_hex(dev_eui, 16, "a DevEUI") if dev_eui else None,
        join_eui=checked_hex(join_eui, 16, "a JoinEUI") if join_eui else NO_JOIN_EUI,
        app_key=checked_hex(app_key, 32, "an AppKey") if app_key else None,
        chip_id=chip_id,
        board=board,
        model=None,
        removed=False,
    )


def _made_up_key() -> str:
    return secrets.token_hex(16)


def _for_each(rows: Mapping[str, T], make: Callable[[T], Device]) -> dict[str, Device]:
    made = {}
    for origin, row in rows.items():
        try:
            made[origin] = make(row)
        except ChirpfixError as error:
            raise ChirpfixError(f"{origin}: {error}. No device was added") from None
    return made


class _Names:
    """The devices' names, to keep a new one from differing from another only in its letter case.

    They are compared here, because SQLite knows the case of no letter beyond ASCII.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    @cached_property
    def _by_key(self) -> dict[str, dict[int, str]]:
        by_key: dict[str, dict[int, str]] = {}
        for number, name in self._connection.execute(sa.select(*devices.c["number", "name"])):
            by_key.setdefault(name.casefold(), {})[number] = name
        return by_key

    def give(self, number: int, name: str, former_name: str | None) -> None:
        if former_name:
            self._by_key.get(former_name.casefold(), {}).pop(number, None)
        self._by_key.setdefault(name.casefold(), {})[number] = name

    def like(self, name: str, device: Device | None) -> list[str]:
        """The names of devices other than `device` that read like `name`."""
        alike = self._by_key.get(name.casefold(), {})
        return [other for number, other in alike.items() if not device or number != device.number]

    def rivals(self, device: Device, name: str) -> list[Device]:
        """The other devices that keep `device` from taking this name."""
        if name == device.name:
            return []
        found = (_find(self._connection, each) for each in {name, *self.like(name, device)})
        return [other for other in found if other and other.number != device.number]


class _Registration:
    """Adds devices in memory and stores them together, so that a long table locks the database briefly."""

    def __init__(self, connection: sa.Connection, wanted: Iterable[Device]) -> None:
        texts = {text for each in wanted for text in (each.name, as_eui(each.name), each.dev_eui) if text}
        known = _called(connection, list(texts))
        self._connection = connection
        self._names = _Names(connection)
        self._by_name = {device.name: device for device in known}
        self._by_eui = {device.dev_eui: device for device in known if device.dev_eui}
        self._first_number = next_number(connection, devices.c.number)
        self._changed: list[Device] = []
        self._new: list[Device] = []
        self._added: set[int] = set()

    def add(self, wanted: Device) -> Device:
        known = self._known_as(wanted)
        if not (known and known.name == wanted.name) and (taken := self._names.like(wanted.name, known)):
            raise ChirpfixError(
                f"device {taken[0]} is already registered; letter case does not tell names apart"
            )
        dev_eui = wanted.dev_eui or (known and known.dev_eui)
        if not dev_eui:
            dev_eui, wanted = made_up_eui(), replace(wanted, app_key=wanted.app_key or _made_up_key())
        if known:
            kept = {
                name: getattr(known, name)
                for name in ("number", "model", "network_name", "home_assistant", "type")
            }
            self._changed.append(device := replace(wanted, dev_eui=dev_eui, **kept))
            del self._by_name[known.name]
            self._by_eui.pop(known.dev_eui or "", None)
        else:
            number = self._first_number + len(self._new)
            self._new.append(device := replace(wanted, number=number, dev_eui=dev_eui))
        self._by_name[device.name] = self._by_eui[dev_eui] = device
        self._added.add(device.number)
        self._names.give(device.number, device.name, known.name if known else None)
        return device

    def store(self) -> None:
        if self._changed:
            rows = [vars(device) | {"known": device.number} for device in self._changed]
            self._connection.execute(devices.update().filter_by(number=sa.bindparam("known")), rows)
        if self._new:
            self._connection.execute(devices.insert(), [vars(device) for device in self._new])

    def _known_as(self, wanted: Device) -> Device | None:
        """The device that has no key, or was removed, and that this one becomes."""
        named = self._find(wanted.name)
        same_eui = self._find(wanted.dev_eui) if wanted.dev_eui else None
        if named and same_eui and named != same_eui:
            raise ChirpfixError(f"DevEUI {wanted.dev_eui} belongs to device {same_eui.name}")
        known = named or same_eui
        if known and (known.app_key or known.number in self._added):
            raise ChirpfixError(f"device {known.name} is already registered, with DevEUI {known.dev_eui}")
        if known and known.removed and known != same_eui:
            raise ChirpfixError(
                f"device {known.name} was removed, and its history keeps the name; choose another"
            )
        return known

    def _find(self, name: str) -> Device | None:
        return self._by_name.get(name) or self._by_eui.get(as_eui(name) or "")


def _rename(connection: sa.Connection, device: Device, name: str, now: datetime | None) -> None:
    if name == device.name:
        return
    network_name = {} if device.dev_eui else {"network_name": device.id}
    connection.execute(devices.update().filter_by(number=device.number).values(name=name, **network_name))
    if device.name != device.dev_eui:
        until = to_micros(now or datetime.now(UTC))
        insert_rows(connection, list(former_names.c), [(device.number, until, device.name)])


def _numbered_name(name: str, device: Device) -> str:
    """A name for a device that has to give way to another of the same name."""
    suffix = f" ({device.number})"
    return name[: MAX_NAME_LENGTH - len(suffix)] + suffix


def _find(connection: sa.Connection, name: str) -> Device | None:
    row = connection.execute(_DEVICES.filter_by(name=name)).first()
    if not row and (eui := as_eui(name)):
        row = connection.execute(_DEVICES.filter_by(dev_eui=eui)).first()
    return Device(*row) if row else None


def _get(connection: sa.Connection, name: str) -> Device:
    if device := _find(connection, checked_name(name, "device")):
        return device
    raise ChirpfixError(f"the site has no device {name!r}; `chirpfix beacon list` shows those it has")
