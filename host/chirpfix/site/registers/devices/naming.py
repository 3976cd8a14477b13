"""Giving devices names. No two may differ only in their letter case."""

from datetime import UTC, datetime
from functools import cached_property

import sqlalchemy as sa

from chirpfix.core.times import to_micros
from chirpfix.site.database import insert_rows
from chirpfix.site.registers.devices.device import Device, find_device
from chirpfix.site.registers.names import MAX_NAME_LENGTH
from chirpfix.site.schema import devices, former_names


class Names:
    """The names in one transaction. They are compared here, as SQLite knows only the case of ASCII."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    @cached_property
    def _by_key(self) -> dict[str, str]:
        # One long text is much quicker to read than a row for each device. No name holds a line break.
        text = self._connection.scalar(sa.select(sa.func.aggregate_strings(devices.c.name, "\n"))) or ""
        return dict(zip(text.casefold().split("\n"), text.split("\n"), strict=True))

    def note(self, name: str, former_name: str | None = None) -> None:
        """A device has taken this name."""
        if former_name and self._by_key.get(former_name.casefold()) == former_name:
            del self._by_key[former_name.casefold()]
        self._by_key[name.casefold()] = name

    def like(self, name: str, own_name: str | None = None) -> str | None:
        """The name of a device that reads like `name`, unless it is `own_name`."""
        other = self._by_key.get(name.casefold())
        return None if other == own_name else other

    def free(self, name: str, number: int, own_name: str | None = None) -> str:
        """`name`, or if another device has it, the name with the device's number added."""
        return self.numbered(name, number, own_name) if self.like(name, own_name) else name

    def numbered(self, name: str, number: int, own_name: str | None = None) -> str:
        """A name for a device that has to give way to another of the same name."""
        suffix = f" ({number})"
        while self.like(numbered := name[: MAX_NAME_LENGTH - len(suffix)] + suffix, own_name):
            suffix += f" ({number})"
        return numbered

    def rivals(self, device: Device, name: str) -> list[Device]:
        """The other devices that keep `device` from taking this name, which may also be their DevEUI."""
        if name == device.name:
            return []
        found = (find_device(self._connection, each) for each in {name, self.like(name) or name})
        return [other for other in found if other and other.number != device.number]

    def rename(self, device: Device, name: str, now: datetime | None) -> None:
        if name == device.name:
            return
        self.note(name, device.name)
        network_name = {} if device.dev_eui else {"network_name": device.id}
        renamed = devices.update().filter_by(number=device.number).values(name=name, **network_name)
        self._connection.execute(renamed)
        if device.name != device.dev_eui:
            until = to_micros(now or datetime.now(UTC))
            insert_rows(self._connection, list(former_names.c), [(device.number, until, device.name)])
