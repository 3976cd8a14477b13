"""The register of beacons and other devices."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import Database, next_number
from chirpfix.site.names import as_eui, checked_hex, checked_name, made_up_eui
from chirpfix.site.schema import devices, sessions

NO_JOIN_EUI = "0" * 16


@dataclass(frozen=True)
class Device:
    """EUIs and the key are lower-case hex. A device that only files or a network have named has no key.

    Flashing recognises a board by `chip_id`, and notes in `model` which model it put there.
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


_DEVICES = sa.select(*devices.c[*(column.name for column in fields(Device))])


class Devices:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, *, removed: bool = False) -> list[Device]:
        """In order of number. `removed` includes those that are shut out."""
        rows = self._database.rows(_DEVICES.order_by(devices.c.number))
        return [Device(*row) for row in rows if removed or not row.removed]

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
        name = checked_name(name, "device")
        dev_eui = checked_hex(dev_eui, 16, "a DevEUI") if dev_eui else None
        with self._database.writing("registry") as connection:
            known = _find(connection, name)
            same_eui = _find(connection, dev_eui) if dev_eui else None
            if known and same_eui and known != same_eui:
                raise ChirpfixError(f"DevEUI {dev_eui} belongs to device {same_eui.name}")
            known = known or same_eui
            if known and known.app_key:
                raise ChirpfixError(f"device {known.name} is already registered, with DevEUI {known.dev_eui}")
            if known and known.removed and known != same_eui:
                raise ChirpfixError(
                    f"device {known.name} was removed, and its history keeps the name; choose another"
                )
            values = {
                "name": name,
                "dev_eui": dev_eui or (known and known.dev_eui) or made_up_eui(),
                "join_eui": checked_hex(join_eui, 16, "a JoinEUI") if join_eui else NO_JOIN_EUI,
                "app_key": checked_hex(app_key, 32, "an AppKey") if app_key else secrets.token_hex(16),
                "chip_id": chip_id,
                "board": board,
                "removed": False,
            }
            if known:
                connection.execute(devices.update().filter_by(number=known.number).values(values))
            else:
                number = next_number(connection, devices.c.number)
                connection.execute(devices.insert(), {"number": number, **values})
            return _get(connection, name)

    def flashed(self, name: str, *, chip_id: str, board: str, model: str | None) -> Device:
        """Note which chip now carries this identity, and with which model. A chip carries only one."""
        with self._database.writing("registry") as connection:
            number = _get(connection, name).number
            connection.execute(devices.update().filter_by(chip_id=chip_id).values(chip_id=None))
            carried = {"chip_id": chip_id, "board": board, "model": model}
            connection.execute(devices.update().filter_by(number=number).values(carried))
            return _get(connection, name)

    def remove(self, name: str) -> Device:
        """Shut a device out and forget its keys. Its messages stay."""
        with self._database.writing("registry") as connection:
            device = _get(connection, name)
            forgotten = {"removed": True, "app_key": None, "chip_id": None}
            connection.execute(devices.update().filter_by(number=device.number).values(forgotten))
            connection.execute(sessions.delete().filter_by(dev_eui=device.dev_eui))
            return _get(connection, name)


def number_devices(
    connection: sa.Connection, reported: Iterable[tuple[str, str | None]]
) -> dict[tuple[str, str | None], int]:
    """The numbers of devices reported as (name, DevEUI or None), registering new ones."""
    rows = connection.execute(sa.select(devices.c.number, devices.c.name, devices.c.dev_eui)).all()
    by_name = {row.name: row.number for row in rows}
    by_eui = {row.dev_eui: row.number for row in rows if row.dev_eui}
    with_eui = set(by_eui.values())
    nameless = {row.number for row in rows if row.name == row.dev_eui}
    first_new = next_number(connection, devices.c.number)
    numbers = {}
    new: list[dict[str, object]] = []
    for report in reported:
        name, eui = checked_name(report[0], "device"), report[1] or as_eui(report[0])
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
            new.append({"number": number, "name": name, "dev_eui": eui, "removed": False})
        if eui:
            by_eui[eui] = number
            with_eui.add(number)
        numbers[report] = number
    if new:
        connection.execute(devices.insert(), new)
    return numbers


def _find(connection: sa.Connection, name: str) -> Device | None:
    row = connection.execute(_DEVICES.filter_by(name=name)).first()
    if not row and (eui := as_eui(name)):
        row = connection.execute(_DEVICES.filter_by(dev_eui=eui)).first()
    return Device(*row) if row else None


def _get(connection: sa.Connection, name: str) -> Device:
    if device := _find(connection, checked_name(name, "device")):
        return device
    raise ChirpfixError(f"the site has no device {name!r}; `chirpfix beacon list` shows those it has")
