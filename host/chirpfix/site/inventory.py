"""The site's devices as `chirpfix beacon list` shows them."""

from typing import NamedTuple

from chirpfix.model.model_file import model_id, read_model
from chirpfix.site.device_states import battery_levels
from chirpfix.site.devices import Device
from chirpfix.site.folder import Site
from chirpfix.site.roles import Role, ping_key_id, roles_of


class InventoryRow(NamedTuple):
    name: str
    dev_eui: str | None
    board: str | None
    role: str | None
    model: str | None
    state: str
    battery_percent: int | None


def inventory(site: Site) -> list[InventoryRow]:
    """Every device, with whether it carries the site's current model and ping key."""
    roles, batteries = roles_of(site), battery_levels(site.database)
    paths = {"echo": site.model_path, "listen": site.model_path_for(listen=True)}
    models = {role: model_id(read_model(path)[0]) for role, path in paths.items() if path.exists()}
    key_id = ping_key_id(site) if site.secret("ping_key") else None
    rows = []
    for device in site.devices.all(removed=True):
        role = roles.get(device.number, Role())
        is_current = device.model == models.get(role.role) and (role.role == "echo" or role.key_id == key_id)
        rows.append(
            InventoryRow(
                device.name,
                device.dev_eui,
                device.board,
                f"anchor {role.anchor}" if role.role == "anchor" else device.board and role.role,
                device.model,
                _state(device, is_current),
                batteries.get(device.number),
            )
        )
    return rows


def _state(device: Device, is_current: bool) -> str:
    if device.removed:
        return "removed"
    if not device.board:
        return "registered" if device.app_key else "heard"
    return "up to date" if is_current else "flash again"
