"""What one message says about where its device is. Live and stored messages both come this way."""

from chirpfix.model.geolocation.positions import Arrivals
from chirpfix.service.history.debounce import Sighting, weight_of
from chirpfix.service.positions.contents import Contents, prefer_gps
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.service.positions.locator import SiteLocator
from chirpfix_core.fingerprint import Fingerprint


def sight(
    locator: SiteLocator,
    state: DeviceState,
    time: float,
    seconds_since_last: float | None,
    fingerprint: Fingerprint,
    arrivals: Arrivals,
    contents: Contents,
) -> Sighting:
    """Locate the device's next message. `seconds_since_last` is None for its first."""
    if position := contents.reported:
        return Sighting(time, position, weight_of(position, seconds_since_last))
    position = locator.track(state.id, fingerprint, seconds_since_last or 0, arrivals)
    if (fix := contents.fix) and state.history.fixes.believes((time, *fix)):
        position = prefer_gps(position, contents.label)
    # A move to another room needs confidence only in the room, which is often far above the point's.
    stay, rooms = state.history.stay, locator.registry.places.rooms
    room, known_room = rooms.get(position.place), stay.at and rooms.get(stay.at.place)
    if position.status == "located" and room and room != known_room:
        room_confidence = locator.room_confidence(state.id, room)
        return Sighting(time, position, weight_of(position, seconds_since_last, room_confidence))
    return Sighting(time, position, weight_of(position, seconds_since_last))
