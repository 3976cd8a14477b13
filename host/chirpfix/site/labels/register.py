"""Where a register says that fixed devices are. They then count as sensors at known positions."""

from collections.abc import Mapping
from typing import Any, Literal

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import count_edit, put_rows
from chirpfix.site.folder import Site
from chirpfix.site.registers.devices import Device, number_devices
from chirpfix.site.registers.names import as_eui, checked_name
from chirpfix.site.schema import sensors

Register = Literal["file", "network"]
Degrees = tuple[float, float]  # latitude and longitude


def import_devices(site: Site, rows: Mapping[str, Mapping[str, Any]]) -> tuple[list[Device], int]:
    """Take the rows of `read_device_table`. Returns the devices added, and how many have a position.

    A row with a position describes a device that is in the field already. So it gets no made-up key, and may
    be imported again with a corrected position.
    """
    known = {(each.name, each.dev_eui): each for each in site.devices.all()}
    new = {}
    positions: dict[tuple[str, str | None], Degrees] = {}
    for origin, row in rows.items():
        fields = {role: value for role, value in row.items() if role != "position" and value}
        if position := row.get("position"):
            try:
                report = checked_name(row["name"], "device"), as_eui(fields.get("dev_eui", ""))
            except ChirpfixError as error:
                raise ChirpfixError(f"{origin}: {error}") from None
            if positions.setdefault(report, position) != position:
                raise ChirpfixError(f"{origin}: {report[0]} is listed twice, with different coordinates")
            old, key = known.get(report), fields.get("app_key", "").lower()
            if len(fields) == 1 or (old and key in ("", old.app_key)):
                continue
        new[origin] = fields
    added = site.devices.add_many(new) if new else []
    if positions:
        with site.database.writing("registry") as connection:
            numbers = number_devices(connection, positions)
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


def has_sensors(site: Site) -> bool:
    return bool(site.database.rows(sensors.select().limit(1)))
