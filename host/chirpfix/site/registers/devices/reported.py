"""Registering the devices that files and networks report."""

from collections.abc import Iterable

import sqlalchemy as sa

from chirpfix.site.database import next_number
from chirpfix.site.registers.devices.device import devices_called
from chirpfix.site.registers.devices.naming import Names
from chirpfix.site.registers.names import as_eui, checked_name
from chirpfix.site.schema import devices

Report = tuple[str, str | None]  # a name, and perhaps a DevEUI


def number_devices(
    connection: sa.Connection, reported: Iterable[Report], *, live: bool = False
) -> dict[Report, int]:
    """The numbers of the devices, registering new ones. With `live`, the names are the network server's.

    A network may tell two devices apart by letter case alone, so such names are never merged. The later
    device gets its number added to its name, as does one with another DevEUI than its namesake.
    """
    wanted = {
        report: (checked_name(report[0], "device"), report[1] or as_eui(report[0])) for report in reported
    }
    rows = devices_called(connection, list({text for pair in wanted.values() for text in pair if text}))
    by_name = {row.name: row.number for row in rows}
    # A device without a DevEUI goes on arriving under the network's name, whatever the site calls it.
    by_name |= {row.network_name: row.number for row in rows if row.network_name and not row.dev_eui}
    by_eui: dict[str | None, int] = {row.dev_eui: row.number for row in rows if row.dev_eui}
    with_eui = set(by_eui.values())
    nameless = {row.number for row in rows if row.name == row.dev_eui}
    names, first_new = Names(connection), next_number(connection, devices.c.number)
    numbers = {}
    new: dict[int, dict[str, object]] = {}
    for report, (name, eui) in wanted.items():
        number = by_eui.get(eui) or by_name.get(name)
        if number and eui and eui not in by_eui:
            if number in with_eui:  # it is another device of that name
                number = None
            elif number in new:
                new[number]["dev_eui"] = eui
            else:
                connection.execute(devices.update().filter_by(number=number).values(dev_eui=eui))
        if number in nameless and name not in by_name and not as_eui(name):
            names.note(free := names.free(name, number))
            connection.execute(devices.update().filter_by(number=number).values(name=free))
            by_name[free] = number
            nameless.remove(number)
        if not number:
            number = first_new + len(new)
            names.note(free := names.free(name, number))
            by_name[free] = number
            is_networks = live or (free != name and not eui)
            new[number] = {"number": number, "name": free, "dev_eui": eui, "removed": False}
            new[number]["network_name"] = report[0] if is_networks else None
        if eui:
            by_eui[eui] = number
            with_eui.add(number)
        numbers[report] = number
    if new:
        connection.execute(devices.insert(), list(new.values()))
    return numbers
