"""Registering the devices that a user adds, one at a time or from a table."""

import secrets
from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import next_number
from chirpfix.site.registers.devices.device import Device, devices_called
from chirpfix.site.registers.devices.naming import Names
from chirpfix.site.registers.names import as_eui, checked_hex, checked_name, made_up_eui
from chirpfix.site.schema import devices

NO_JOIN_EUI = "0" * 16


def checked_device(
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


def made_up_key() -> str:
    return secrets.token_hex(16)


class Registration:
    """Adds devices in memory and stores them together, so that a long table locks the database briefly."""

    def __init__(self, connection: sa.Connection, wanted: Iterable[Device]) -> None:
        texts = {text for each in wanted for text in (each.name, as_eui(each.name), each.dev_eui) if text}
        known = devices_called(connection, list(texts))
        self._connection = connection
        self._names = Names(connection)
        self._by_name = {device.name: device for device in known}
        self._by_eui = {device.dev_eui: device for device in known if device.dev_eui}
        self._first_number = next_number(connection, devices.c.number)
        self._changed: list[Device] = []
        self._new: list[Device] = []
        self._added: set[int] = set()

    def add(self, wanted: Device) -> Device:
        known = self._known_as(wanted)
        former_name = known.name if known else None
        if wanted.name != former_name and (taken := self._names.like(wanted.name, former_name)):
            raise ChirpfixError(
                f"device {taken} is already registered; letter case does not tell names apart"
            )
        dev_eui = wanted.dev_eui or (known and known.dev_eui)
        if not dev_eui:
            dev_eui, wanted = made_up_eui(), replace(wanted, app_key=wanted.app_key or made_up_key())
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
        self._names.note(device.name, former_name)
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
