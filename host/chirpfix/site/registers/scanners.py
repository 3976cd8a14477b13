"""The beacons that scan Wi-Fi on a classic ESP32, where its driver leaves little memory for a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chirpfix_core.layout import HEAP_PER_CELL_BYTES

if TYPE_CHECKING:
    from chirpfix.site.folder import Site

# From an emulated ESP32: docs/reference/firmware.md.
_TABLE_BYTES = 11 * 1024
_HEAP_BYTES = 16 * 1024  # for a table and its cells together
SMALL_MODEL_KB = 7  # the budget that leaves room for a model's cells, and for installing it over the air


def needs_small_model(settings: Mapping[str, Any]) -> bool:
    """`settings` are a beacon's, with its `chip`."""
    return (settings.get("scan"), settings.get("chip")) == ("wifi", "esp32")


def room_beside_wifi(cells: int) -> int:
    """The most bytes that such a beacon's table may have, with this many cells."""
    return min(_TABLE_BYTES, _HEAP_BYTES - HEAP_PER_CELL_BYTES * cells)


def beacons_needing_small_model(site: Site) -> list[str]:
    numbers = {number for number, held in site.updates.all().items() if needs_small_model(held.settings)}
    return [device.name for device in site.devices.all() if device.number in numbers] if numbers else []
