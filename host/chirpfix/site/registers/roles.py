"""The role that each board was flashed for: echo beacon, listening beacon, or anchor with a number."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sqlalchemy as sa

from chirpfix.core.anchors import ANCHOR_PREFIX
from chirpfix.core.errors import ChirpfixError
from chirpfix.site.database import next_number, put_rows
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.names import checked_hex
from chirpfix.site.schema import devices, roles
from chirpfix_core.fingerprint import MAX_GATEWAY_NUMBER

if TYPE_CHECKING:
    from chirpfix.site.folder import Site


@dataclass(frozen=True)
class Role:
    """A device that has been an anchor keeps its number. `key_id` names the ping key that it was given."""

    role: str = "echo"
    anchor: int | None = None
    key_id: str | None = None


def roles_of(site: Site) -> dict[int, Role]:
    """By device number. A device that is not listed has the default Role."""
    return {device: Role(*values) for device, *values in site.database.rows(roles.select())}


def listening_devices(site: Site) -> set[int]:
    """The numbers of the beacons that locate themselves in listen mode."""
    return {number for number, role in roles_of(site).items() if role.role == "listen"}


def note_role(site: Site, device: Device, role: str) -> None:
    """The device has been flashed for this role, with the present ping key."""
    anchor = roles_of(site).get(device.number, Role()).anchor
    with site.database.writing("registry") as connection:
        key_id = None if role == "echo" else ping_key_id(site)
        put_rows(connection, roles, [(device.number, role, anchor, key_id)])


def number_anchor(site: Site, device: Device) -> int:
    """The device's number as an anchor, which is given out if it has none yet."""
    with site.database.writing("registry") as connection:
        number = connection.scalar(sa.select(roles.c.anchor).filter_by(device=device.number))
        number = number or next_number(connection, roles.c.anchor)
        if number > MAX_GATEWAY_NUMBER:
            raise ChirpfixError(f"a site can number at most {MAX_GATEWAY_NUMBER} anchors")
        put_rows(connection, roles, [(device.number, "anchor", number, None)])
        return number


def anchor_numbers(site: Site, *, former: bool = False) -> dict[str, int]:
    """By name in tables and models. `former` includes those that were removed or given another role."""
    query = sa.select(devices.c.name, devices.c.removed, roles).join(roles).where(roles.c.anchor.is_not(None))
    return {
        ANCHOR_PREFIX + row.name: row.anchor
        for row in site.database.rows(query.order_by(roles.c.anchor))
        if former or (row.role == "anchor" and not row.removed)
    }


def ping_key(site: Site) -> str:
    return checked_hex(site.secret("ping_key") or renew_ping_key(site), 32, "the secret ping_key")


def renew_ping_key(site: Site) -> str:
    site.set_secret("ping_key", key := secrets.token_hex(16))
    return key


def ping_key_id(site: Site) -> str:
    return hashlib.sha256(ping_key(site).encode()).hexdigest()[:12]
