"""Where devices were: their stays, their smoothed paths, and who was in a place."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Position
from chirpfix.core.times import from_micros, is_ahead, to_micros
from chirpfix.service.positions.locator import SiteModel
from chirpfix.service.registry import former_name
from chirpfix.site import Site
from chirpfix.site.history.stays import Stay
from chirpfix.site.messages.live import LocatedMessage
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.place_index import PlaceIndex
from chirpfix.site.registers.plans import FROM_GATEWAYS
from chirpfix.site.registers.roles import listening_devices
from chirpfix.survey.names import with_present_names
from chirpfix.survey.surveys import with_registered_gateways

MAX_OCCUPANTS = 100_000
_POSITIONS_PER_BATCH = 20_000
_SMOOTHING_CONTEXT = 500  # messages on either side, beyond which none has a say in a position
_COORDINATES = ("latitude", "longitude", "x", "y")
# Two stays in one room are shown as one if no more than this lies between them.
_MAX_JOINED_GAP_MICROS = 900_000_000


def device_stays(
    site: Site,
    places: PlaceIndex,
    device: Device,
    after: datetime | None,
    before: datetime | None,
    now: float,
    limit: int | None = None,
) -> list[dict[str, Any]]:
    """The device's latest `limit` stays that overlap the time between `after` and `before`, oldest first."""
    stays: list[Stay] = []
    start, end = period_in_micros(after, before)
    names = site.devices.former_names([device.number]).get(device.number)
    for stay in _lasting_until(start, now, site.stays.of_device(device.number, start, end, limit)):
        same_room = stay.place and stays and places.rooms.get(stays[-1].place) == places.rooms.get(stay.place)
        same_name = stays and former_name(names, stays[-1].end) == former_name(names, stay.end)
        if same_room and same_name and stay.start - stays[-1].end <= _MAX_JOINED_GAP_MICROS:
            stays[-1] = stays[-1]._replace(end=stay.end)
        else:
            stays.append(stay)
    return _describe(site, places, stays, {device.number: device})


def occupants(
    site: Site,
    places: PlaceIndex,
    devices: Mapping[int, Device],
    path: str,
    first: datetime,
    last: datetime,
    now: float,
    device_type: str | None,
) -> list[dict[str, Any]]:
    """The stays at or below the place `path` that overlap the time from `first` to `last`."""
    rooms = {places.rooms[number] for number in places.under(path)}
    if not rooms:
        raise ChirpfixError(f"the site has no place at or below {path!r}")
    # A stay is in a room, whichever of the room's points it is stored under.
    numbers = [number for number in places.by_number if places.rooms[number] in rooms]
    start, end = period_in_micros(first, last)
    stays = site.stays.at_places(numbers, start or 0, end or 0, MAX_OCCUPANTS + 1)
    if len(stays) > MAX_OCCUPANTS:
        raise ChirpfixError(f"that is more than {MAX_OCCUPANTS:,} stays; ask for a shorter time")
    stays = [stay for stay in stays if devices[stay.device].is_of_type(device_type)]
    return _describe(site, places, _lasting_until(start, now, stays), devices)


def _lasting_until(time: int | None, now: float, stays: list[Stay]) -> list[Stay]:
    """An open stay has lasted until `now`. Whether it will last until a later `time` is not known."""
    if time is None or not is_ahead(time / 1e6, now):
        return stays
    return [stay for stay in stays if not stay.is_open or stay.start >= time]


def device_positions(
    site: Site,
    places: PlaceIndex,
    device: Device,
    after: datetime | None,
    before: datetime | None,
    limit: int | None = None,
    smooth_with: SiteModel | None = None,
) -> list[dict[str, Any]]:
    """The positions of the device's latest `limit` messages between two times, oldest first.

    They are given as they were found at the time, unless a model is to smooth them.
    """
    messages = site.located.history(device.number, *period_in_micros(after, before), limit)
    return _describe_positions(places, _smoothed(site, places, messages, smooth_with))


def all_positions(
    site: Site,
    places: PlaceIndex,
    device: Device,
    after: datetime | None,
    before: datetime | None,
    model: SiteModel | None,
) -> Iterator[list[dict[str, Any]]]:
    """Like `device_positions` without a limit, in batches. They overlap while they are smoothed."""
    start, end = period_in_micros(after, before)
    window: list[LocatedMessage] = []
    given = 0
    while True:
        last = window[-1] if window else None
        batch = site.located.history_after(device.number, start, end, last, _POSITIONS_PER_BATCH)
        window += batch
        is_last = len(batch) < _POSITIONS_PER_BATCH
        ready = len(window) if is_last else len(window) - _SMOOTHING_CONTEXT
        yield _describe_positions(places, _smoothed(site, places, window, model)[given:ready])
        if is_last:
            return
        window, given = window[ready - _SMOOTHING_CONTEXT :], _SMOOTHING_CONTEXT


def _describe_positions(places: PlaceIndex, messages: list[LocatedMessage]) -> list[dict[str, Any]]:
    return [
        {"time": from_micros(message.time), "f_cnt": message.f_cnt, **places.describe(message.position)}
        for message in messages
    ]


def _smoothed(
    site: Site, places: PlaceIndex, messages: Sequence[LocatedMessage], model: SiteModel | None
) -> list[LocatedMessage]:
    """One device's messages, each located with the help of those before and after it.

    Without a model they are only converted to the current scale. A position that the device found itself is
    kept, and so is one from the gateways where the survey has nothing better.
    """
    found: dict[int, Position] = {}
    if model and messages and messages[0].device not in listening_devices(site):
        raw = site.located.messages_between(messages[0].device, messages[0].time, messages[-1].time)
        # A model without the gateways' coordinates lacks their timing too, so the live positions are better.
        present = with_registered_gateways(site, model.model) if model.model.card.gateway_positions else None
        located = (present or with_present_names(site, model.model)).locate(raw, smooth=True)
        rows = located.select("message", *Position._fields).rows()
        found = {int(message): Position(*fields) for message, *fields in rows}
    result = []
    for message in messages:
        new, source = found.get(message.id), message.position.source
        if model and new and source != "gps" and (source not in FROM_GATEWAYS or new.status == "located"):
            position = model.stored(new, places)
        else:
            position = places.at_current_scale(message.position, message.id)
        result.append(message._replace(position=position))
    return result


def _describe(
    site: Site, places: PlaceIndex, stays: Sequence[Stay], devices: Mapping[int, Device]
) -> list[dict[str, Any]]:
    former_names = site.devices.former_names({stay.device for stay in stays})
    rows = []
    for stay in stays:
        spot = places.by_number.get(stay.place or 0, stay)
        rows.append(
            {
                "device": devices[stay.device].name,
                "type": devices[stay.device].type,
                "start": from_micros(stay.start),
                "end": None if stay.is_open else from_micros(stay.end),
                "place": places.room_paths.get(stay.place),
                **{name: getattr(spot, name) for name in _COORDINATES},
                "radius_m": stay.radius_m,
                "plan": None if spot.x is None else places.floor_of(stay.place),
                "former_name": former_name(former_names.get(stay.device), stay.end),
            }
        )
    return rows


def period_in_micros(first: datetime | None, last: datetime | None) -> tuple[int | None, int | None]:
    start, end = _micros(first), _micros(last)
    if start is not None and end is not None and end < start:
        raise ChirpfixError(f"the period ends ({last}) before it begins ({first})")
    return start, end


def _micros(time: datetime | None) -> int | None:
    """A time without an offset is UTC."""
    return None if time is None else to_micros(time if time.tzinfo else time.replace(tzinfo=UTC))
