"""The site's record of what each device carries, as `chirpfix beacon list` shows it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from chirpfix.provision.beacon.push import beacon_states
from chirpfix.site import Site
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.roles import Role, note_role, ping_key_id, roles_of
from chirpfix_core.settings import DEFAULTS


class InventoryRow(NamedTuple):
    name: str
    dev_eui: str | None
    board: str | None
    role: str | None
    model: str | None
    state: str
    battery_percent: int | None
    type: str | None


def record_flashing(
    site: Site,
    name: str,
    *,
    chip_id: str,
    board: str,
    model: str | None,
    places: bytes,
    settings: Mapping[str, Any],
    chosen: Iterable[str] = (),
) -> Device:
    """Note what a board now holds. `chosen` names the settings that the user gave for this flashing."""
    device = site.devices.flashed(name, chip_id=chip_id, board=board, model=model)
    note_role(site, device, settings.get("role", DEFAULTS["role"]))
    site.updates.note_flashed(device.number, places, settings, chosen)
    return device


def inventory(site: Site) -> list[InventoryRow]:
    """Every device. A beacon has the state of its updates, unless it lacks the ping key, which needs USB."""
    roles, batteries = roles_of(site), site.device_states.battery_levels()
    update_states = {beacon.name: beacon.state for beacon in beacon_states(site)}
    key_id = ping_key_id(site) if site.secret("ping_key") else None

    def state_of(device: Device, role: Role) -> str:
        if device.removed:
            return "removed"
        if not device.board:
            return "registered" if device.join_eui else "heard"
        if role.role != "echo" and role.key_id != key_id:
            return "needs flashing"
        return "up to date" if role.role == "anchor" else update_states[device.name]

    rows = []
    for device in site.devices.all(removed=True):
        role = roles.get(device.number, Role())
        rows.append(
            InventoryRow(
                device.name,
                device.dev_eui,
                device.board,
                f"anchor {role.anchor}" if role.role == "anchor" else device.board and role.role,
                device.model,
                state_of(device, role),
                batteries.get(device.number),
                device.type,
            )
        )
    return rows
