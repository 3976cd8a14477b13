"""Where a register says that fixed devices are. They then count as sensors at known positions."""

from collections.abc import Mapping
from typing import Any, Literal

import sqlalchemy as sa

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import count_edit, put_rows
from chirpfix.site.folder import Site
from chirpfix.site.registers.devices import Device, checked_type, number_devices
from chirpfix.site.registers.devices.reported import Report
from chirpfix.site.registers.names import as_eui, checked_name
from chirpfix.site.schema import devices, sensors

Register = Literal["file", "network"]
Degrees = tuple[float, float]  # latitude and longitude


def import_devices(site: Site, rows: Mapping[str, Mapping[str, Any]]) -> tuple[list[Device], int]:
    """Take the rows of `read_device_table`. Returns the devices added, and how many have a position.

    A row with a position describes a device that is in the field already, so it gets no made-up key.
    A table with positions or types may be imported again to correct them. An empty cell changes nothing.
    """
    registered = site.devices.all()
    spellings = {each.name.casefold(): each.name for each in registered}
    known = {
        (name, eui): each
        for each in registered
        for name in (each.name, each.dev_eui)
        for eui in (None, each.dev_eui)
    }
    new = {}
    positions: dict[Report, Degrees] = {}
    types: dict[Report, str] = {}
    for origin, row in rows.items():
        fields = {role: value for role, value in row.items() if role not in ("position", "type") and value}
        try:
            name, eui = checked_name(row["name"], "device"), as_eui(fields.get("dev_eui", ""))
            if (name, None) not in known:  # people type the names, so their letter case does not count
                name = spellings.setdefault(name.casefold(), name)
            report = name, eui
            if (position := row.get("position")) and positions.setdefault(report, position) != position:
                raise ChirpfixError(f"{name} is listed twice, with different coordinates")
            if (kind := checked_type(row.get("type"))) and types.setdefault(report, kind) != kind:
                raise ChirpfixError(f"{name} is listed twice, with different types")
        except ChirpfixError as error:
            raise ChirpfixError(f"{origin}: {error}. No device was added") from None
        old = known.get(report) or known.get((as_eui(name) or name, eui))
        is_known = old and fields.get("app_key", "").lower() in ("", old.app_key)
        if not ((position and len(fields) == 1) or (is_known and (position or "type" in row))):
            new[origin] = fields
    added = site.devices.add_many(new) if new else []
    if positions or types:
        with site.database.writing("registry") as connection:
            numbers = number_devices(connection, [*positions, *types])
        site.devices.set_types({numbers[report]: kind for report, kind in types.items()})
        register_positions(site, {numbers[report]: at for report, at in positions.items()}, "file")
    return added, len(positions)


def register_positions(site: Site, positions: Mapping[int, Degrees], register: Register) -> None:
    """By device number. The network never overrules a file or the user.

    A changed position counts for all of the device's messages, as a correction does.
    """
    with site.database.writing() as connection:
        known = {row.device: row for row in connection.execute(sensors.select())}
        rows = []
        for device, position in positions.items():
            old = known.get(device)
            if old is None:
                rows.append((device, 0, None, *position, register))
            elif register in ("file", old.register) and (old.latitude, old.longitude) != position:
                rows.append((device, old.since, None, *position, old.register and register))
        if rows:
            put_rows(connection, sensors, rows)
            count_edit(connection, "labels")


def registered_devices(site: Site) -> list[str]:
    """The names of the sensors whose position a file or the network gave, and not the user."""
    query = sa.select(devices.c.name).join(sensors).where(sensors.c.register.is_not(None))
    return [row.name for row in site.database.rows(query)]


def has_sensors(site: Site) -> bool:
    return bool(site.database.rows(sensors.select().limit(1)))
