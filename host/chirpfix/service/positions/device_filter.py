"""Finding devices by name, type, place, zone and state."""

from collections.abc import Callable
from typing import Literal

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.phrases import searchable
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.registry import Registry

State = Literal["present", "stale", "away", "battery_low", "not_located"]


def device_filter(
    registry: Registry,
    search: str,
    place: str | None,
    zone: str | None,
    state: State | None,
    device_type: str | None,
) -> Callable[[DeviceState], bool]:
    """A test that a device passes if it fits all that is given. Its place is the last known one."""
    places, geofences, wanted = registry.places, registry.geofences, searchable(search.strip())
    at_places = places.under(place) if place else None
    if place and not at_places:
        raise ChirpfixError(f"the site has no place at or below {place!r}")
    zone_number = geofences.named(zone).number if zone else None
    of_type = registry.type_named(device_type)
    if not (wanted or place or zone or state or of_type):
        return lambda _: True  # the page's first question, which must be quick on a large site

    def fits(device: DeviceState) -> bool:
        last = device.last_located
        at = last[1].place if last else None
        return (
            (not wanted or wanted in searchable(f"{device.name}\n{device.id}\n{places.paths.get(at, '')}"))
            and (of_type is None or registry.type_of(device.number) == of_type)
            and (at_places is None or at in at_places)
            and (zone_number is None or zone_number in device.zones(geofences))
            and (state is None or _is_in_state(device, state))
        )

    return fits


def _is_in_state(device: DeviceState, state: State) -> bool:
    if state == "battery_low":
        return device.history.reported_battery_low
    if state == "not_located":
        return device.position.status != "located"
    return device.presence == state
