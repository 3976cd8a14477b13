"""Listing, adding, editing and removing devices."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, chunks
from chirpfix.site.history.stays import close_at_last_message
from chirpfix.site.registers.devices.device import DEVICES, Device, checked_type, get_device
from chirpfix.site.registers.devices.naming import Names
from chirpfix.site.registers.devices.registration import Registration, checked_device, made_up_key
from chirpfix.site.registers.names import as_eui, checked_name
from chirpfix.site.registers.sessions import delete_sessions
from chirpfix.site.schema import device_states, devices, former_names

T = TypeVar("T")


class Devices:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, *, removed: bool = False) -> list[Device]:
        """In order of number. With `removed`, the removed devices are included."""
        rows = self._database.rows(DEVICES.order_by(devices.c.number))
        return [Device(*row) for row in rows if removed or not row.removed]

    def in_brief(self) -> Sequence[tuple[int, str, str | None, str | None]]:
        """Each one's number, name, chip and model. `all` is slow on a large site."""
        query = sa.select(*devices.c["number", "name", "chip_id", "model"]).filter_by(removed=False)
        return self._database.rows(query.order_by(devices.c.number))

    def count_by_type(self) -> dict[str | None, int]:
        query = sa.select(devices.c.type, sa.func.count()).filter_by(removed=False).group_by(devices.c.type)
        return {row[0]: row[1] for row in self._database.rows(query)}

    def changed_since(self, edits: int) -> list[Device]:
        """Those that were added, changed or removed after `database.edits("registry")` gave `edits`."""
        return [Device(*row) for row in self._database.rows(DEVICES.where(devices.c.edit > edits))]

    def get(self, name_or_eui: str) -> Device:
        with self._database.reading() as connection:
            return get_device(connection, name_or_eui)

    def with_chip(self, chip_id: str) -> Device | None:
        rows = self._database.rows(DEVICES.filter_by(chip_id=chip_id))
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
        wanted = checked_device(name, dev_eui, join_eui, app_key or made_up_key(), chip_id, board)
        with self._database.writing("registry") as connection:
            registration = Registration(connection, [wanted])
            device = registration.add(wanted)
            registration.store()
        return device

    def add_many(self, rows: Mapping[str, Mapping[str, Any]]) -> list[Device]:
        """Register all of these devices or none. Each row's key says where it came from, for an error.

        A device that has a DevEUI already has a key too, so a key is made up only together with a DevEUI.
        """
        wanted = _for_each(rows, lambda row: checked_device(**row))
        with self._database.writing("registry") as connection:
            registration = Registration(connection, wanted.values())
            added = _for_each(wanted, registration.add)
            registration.store()
        return list(added.values())

    def rename(self, name: str, new_name: str, now: datetime | None = None) -> Device:
        """Give a device another name. It keeps its history, in which earlier stays show the old name too."""
        new_name = checked_name(new_name, "device")
        with self._database.writing("registry") as connection:
            device, names = get_device(connection, name), Names(connection)
            for other in names.rivals(device, new_name):
                if not other.removed or other.name.casefold() != new_name.casefold():
                    raise ChirpfixError(f"{other.name} names another device already; choose another name")
                names.rename(other, names.numbered(other.name, other.number), now)
            names.rename(device, new_name, now)
            return get_device(connection, new_name)

    def follow_network(self, reported: Mapping[int, str], now: datetime) -> None:
        """Note what the network server calls these devices, and follow it where it has renamed one."""
        with self._database.writing("registry") as connection:
            names = Names(connection)
            for number, name in reported.items():
                device = Device(*connection.execute(DEVICES.filter_by(number=number)).one())
                connection.execute(devices.update().filter_by(number=number).values(network_name=name))
                renamed = device.network_name not in (None, name) or device.name == device.dev_eui
                if renamed and name != device.name and not as_eui(name):
                    names.rename(device, names.free(name, number, device.name), now)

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
                number = get_device(connection, name).number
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
            number = get_device(connection, name).number
            connection.execute(devices.update().filter_by(chip_id=chip_id).values(chip_id=None))
            carried = {"chip_id": chip_id, "board": board, "model": model}
            connection.execute(devices.update().filter_by(number=number).values(carried))
            return get_device(connection, name)

    def remove(self, name: str) -> Device:
        """Ignore a device's uplinks from now on, and forget its keys. Its history stays."""
        with self._database.writing("registry") as connection:
            device = get_device(connection, name)
            forgotten = {"removed": True, "app_key": None, "chip_id": None}
            connection.execute(devices.update().filter_by(number=device.number).values(forgotten))
            delete_sessions(connection, device.dev_eui)
            connection.execute(device_states.delete().filter_by(device=device.number))
            close_at_last_message(connection, device.number)
            return get_device(connection, name)


def _for_each(rows: Mapping[str, T], make: Callable[[T], Device]) -> dict[str, Device]:
    made = {}
    for origin, row in rows.items():
        try:
            made[origin] = make(row)
        except ChirpfixError as error:
            raise ChirpfixError(f"{origin}: {error}. No device was added") from None
    return made
