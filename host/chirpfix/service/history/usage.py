"""Reports on how things are used: their hours in each zone and room, which lie idle, and where they are now.

They are made from stays, so they hold for zones that were added later, and outlive pruned messages.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from itertools import takewhile
from typing import Any, Literal

import numpy as np
import polars as pl

from chirpfix.core.times import DAY_S, from_micros, micros
from chirpfix.service.history.queries import period_in_micros
from chirpfix.service.history.stay_finder import same_spot
from chirpfix.service.live_site import LiveSite
from chirpfix.service.positions.device_state import DeviceState
from chirpfix.site.history.stays import SilenceSearch, Span, Stay
from chirpfix.site.messages.live import StoredPosition

Grouping = Literal["device", "type"]
Area = tuple[str, str | None]  # one of _KINDS, and the name of a zone or a room

_MICROS_PER_HOUR = 3_600_000_000
_DECIMALS = 3  # of an hour, which is a few seconds
_KINDS = ("zone", "room", "elsewhere", "unheard")
_TEXT = pl.String()
_HOURS = pl.Schema({"device": _TEXT, "type": _TEXT, "kind": _TEXT, "name": _TEXT, "hours": pl.Float64()})
_IDLE = pl.Schema(
    {
        "device": _TEXT,
        "type": _TEXT,
        "room": _TEXT,
        "latitude": pl.Float64(),
        "longitude": pl.Float64(),
        "since": pl.Datetime("us", "UTC"),
        "hours": pl.Float64(),
    }
)
_COUNTS = pl.Schema({"type": _TEXT, "kind": _TEXT, "name": _TEXT, "devices": pl.Int64()})


class Usage:
    """The reports of one moment, for all devices or those of a type.

    Make it where the service runs. Its methods wait for the database, and may be called in a thread.
    """

    def __init__(self, live: LiveSite, device_type: str | None = None) -> None:
        registry, wanted = live.registry, live.registry.type_named(device_type)
        self._site, self._now, self._pace = live.site, micros(live.clock.now()), live.roster.pace
        self._geofences, self._places = registry.geofences, registry.places
        self._devices = {number: each for number, each in registry.devices.items() if each.is_of_type(wanted)}
        self._states = {
            each.number: each for each in live.roster.states.values() if each.number in self._devices
        }
        self._has_polygons = any(zone.polygon for zone in self._geofences.by_number.values())
        self._areas_of = cache(self._find_areas)

    def hours(self, after: datetime | None, before: datetime | None, by: Grouping) -> pl.DataFrame:
        """Rooms, `elsewhere` and `unheard` add up to a device's time. Zones may overlap, and come on top.

        A device's time begins when it is first heard, and ends with its last stay if it has been removed.
        """
        start, end = period_in_micros(after, before)
        stays = dict(self._site.stays.by_device(start, end))
        days = self._site.settings.retention_days
        first_heard = self._site.stays.first_heard(self._now - micros(days * DAY_S) if days else 0)
        periods, searches = {}, {}
        for number in self._devices.keys() & (self._states.keys() | stays.keys()):
            first, own = first_heard[number], stays.setdefault(number, [])
            last = max(self._now if number in self._states else 0, *map(_known_until, own[-1:]), 0)
            period = periods[number] = max(first.time, start or 0), min(last, last if end is None else end)
            # A silence may begin before the period, or end after it.
            margin = self._longest_gap(number)
            around = max(period[0] - margin, first.unpruned), min(period[1] + margin, last)
            searches[number] = SilenceSearch(*around, margin)
        totals: dict[tuple[str | None, str | None], Counter[Area]] = defaultdict(Counter)
        for number, silences in self._site.stays.silences(searches).items():
            device, period = self._devices[number], periods[number]
            pruned = _gaps(stays[number], (period[0], min(searches[number].after, period[1])))
            long = [(a, b) for a, b in pruned if b - a > searches[number].longer_than]
            group = (device.name if by == "device" else None), device.type
            totals[group].update(self._time_spent(stays[number], [*long, *silences], period))
        rows = [
            (*group, *area, round(length / _MICROS_PER_HOUR, _DECIMALS))
            for group, lengths in totals.items()
            for area, length in lengths.items()
            if length > 0
        ]
        table = _in_order(pl.DataFrame(rows, _HOURS, orient="row"), ["device", "type"], "hours")
        return table if by == "device" else table.drop("device")

    def idle(self) -> pl.DataFrame:
        """How long each device has been where it is, the longest first. One that is away is left out."""
        rows = []
        for number, stays in self._site.stays.by_device(None, None):
            state = self._states.get(number)
            if state and state.presence != "away" and stays[-1].is_open:
                device, here, since = self._devices[number], stays[-1], self._unmoved_since(stays)
                spot = self._places.by_number.get(here.place or 0, here)
                hours = round(max(self._now - since, 0) / _MICROS_PER_HOUR, _DECIMALS)
                where = self._places.room_paths.get(here.place), spot.latitude, spot.longitude
                rows.append((device.name, device.type, *where, from_micros(since), hours))
        return pl.DataFrame(rows, _IDLE, orient="row").sort("since", "device")

    def counts(self) -> pl.DataFrame:
        """How many of each type are in each zone, in none, and away. Call it where the service runs."""
        counts: Counter[tuple[str | None, str, str | None]] = Counter()
        for number, state in self._states.items():
            counts.update((self._devices[number or 0].type, *area) for area in self._areas_now(state))
        rows = [(*key, count) for key, count in counts.items()]
        return _in_order(pl.DataFrame(rows, _COUNTS, orient="row"), ["type"], "devices")

    def _areas_now(self, state: DeviceState) -> list[Area]:
        if state.presence == "away":
            return [("unheard", None)]
        return self._named(state.zones(self._geofences)) or [("elsewhere", None)]

    def _unmoved_since(self, stays: Sequence[Stay]) -> int:
        """A silence ends a stay, but a device that is then heard in the same spot has not moved."""
        here = _position(stays[-1][3:])
        rooms = self._places.rooms
        same = takewhile(lambda stay: same_spot(here, _position(stay[3:]), rooms), reversed(stays[:-1]))
        return min((stay.start for stay in same), default=stays[-1].start)

    def _longest_gap(self, number: int) -> int:
        """A device that is silent for longer than this is away, and unheard from its last message on."""
        state = self._states.get(number)
        return micros(self._pace.until_away_s(state) if state else self._site.settings.away_after_s)

    def _time_spent(self, stays: Sequence[Stay], silences: Sequence[Span], period: Span) -> Counter[Area]:
        """In microseconds. A stay lasts through an outage of the service, but that time is unheard too."""
        spent: Counter[Area] = Counter()
        if period[1] <= period[0]:
            return spent
        whole, *lengths = _time_heard([period, *((stay.start, stay.end) for stay in stays)], silences, period)
        for stay, length in zip(stays, lengths, strict=True):
            for area in self._areas_of(stay[3:]):
                spent[area] += length
        spent["elsewhere", None] = whole - sum(
            length for (kind, _), length in spent.items() if kind == "room"
        )
        spent["unheard", None] = period[1] - period[0] - whole
        return spent

    def _find_areas(self, where: tuple[Any, ...]) -> list[Area]:
        position = _position(where)
        place = self._places.by_number.get(position.place or 0)
        if self._has_polygons and place and place.x is None and place.latitude is None:
            position = _position((place.number, *self._site.stays.mean_coordinates(place.number)))
        zones = self._named(self._geofences.containing(position))
        return [*zones, ("room", self._places.room_paths[position.place])] if position.place else zones

    def _named(self, zones: Iterable[int]) -> list[Area]:
        return [("zone", self._geofences.by_number[zone].name) for zone in zones]


def _position(where: tuple[Any, ...]) -> StoredPosition:
    """From the fields of a stay that say where it is."""
    place, *coordinates = where
    return StoredPosition("located", place, None, *coordinates)


def _known_until(stay: Stay) -> int:
    return stay.start if stay.is_open else stay.end


def _gaps(stays: Sequence[Stay], span: Span) -> list[Span]:
    """The parts of `span` that lie in no stay. Where messages were pruned, only they tell of silences."""
    ends, starts = [span[0], *(stay.end for stay in stays)], [*(stay.start for stay in stays), span[1]]
    return [(end, min(start, span[1])) for end, start in zip(ends, starts, strict=True) if end < span[1]]


def _time_heard(spans: Sequence[Span], silences: Sequence[Span], period: Span) -> list[int]:
    """How much of each span lies in the period, and in none of the silences, which are in order."""
    times = np.clip(spans, *period)
    if silences:
        edges = np.array(silences)
        lengths = edges[:, 1] - edges[:, 0]
        silent_so_far = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
        times -= np.interp(times, edges.ravel(), silent_so_far.ravel()).round().astype(np.int64)
    heard: list[int] = (times[:, 1] - times[:, 0]).tolist()
    return heard


def _in_order(table: pl.DataFrame, groups: list[str], amount: str) -> pl.DataFrame:
    """Group by group and kind by kind, the largest amount first."""
    return table.sort(*groups, pl.col("kind").cast(pl.Enum(_KINDS)), -pl.col(amount), "name", nulls_last=True)
