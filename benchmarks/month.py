"""A simulated month of beacons with restarts: does each crossing of a zone give one event, and rest none?

The real service runs on a virtual clock, and is handed each uplink as a network would hand it over.
Things lie anywhere in their rooms, not on the surveyed points.
"""

import argparse
import asyncio
import json
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from served import add_zones, dev_eui, new_site

from chirpfix.core.uplink import Reception, Uplink
from chirpfix.networks.clock import VirtualClock
from chirpfix.service import Service
from chirpfix.simulation.floor import CHANNELS_MHZ, FIRST_DAY, ROOM_M, Floor
from chirpfix.site import Site
from chirpfix.site.history.events import StoredEvent

INTERVAL_S = 300
TURNS_PER_DAY = 86400 // INTERVAL_S
FIRST_DAY_NUMBER = 7  # the survey was made on days 0 and 1
START = FIRST_DAY.timestamp() + FIRST_DAY_NUMBER * 86400
MEAN_DAYS_BETWEEN_RESTARTS = 2
WALL_MARGIN_M = 0.5
STAY_HOURS = (2, 24)
SETTLING_S = 2 * 3600  # a thing's first zones are entered in this time, and are no crossings
MATCH_S = (-1800, 2 * 3600)  # an event this near a crossing belongs to it

# The rooms of each zone of `add_zones`.
ZONES = {"Sector A": ("A/A501", "A/A502", "A/A503"), "Lab": ("B/B502",), "Exit": ("B/B503",)}


@dataclass
class Thing:
    index: int
    moves: bool
    room: str = ""
    spot: tuple[float, float] = (0, 0)
    leaves_at: float = 0
    crossings: list[tuple[str, int, float]] = field(default_factory=list)  # kind, zone and time

    def move(self, floor: Floor, now: float, end: float, rng: np.random.Generator) -> None:
        before, self.room = self.room, str(rng.choice([room for room in floor.rooms if room != self.room]))
        offset = rng.uniform(WALL_MARGIN_M, np.array(ROOM_M) - WALL_MARGIN_M)
        self.spot = tuple(floor.rooms[self.room] + offset)
        self.leaves_at = now + 3600 * rng.uniform(*STAY_HOURS)
        if not self.moves or self.leaves_at > end - MATCH_S[1]:
            self.leaves_at = np.inf
        for zone, rooms in enumerate(ZONES.values(), 1):
            if before and (before in rooms) != (self.room in rooms):
                self.crossings.append(("zone_entered" if self.room in rooms else "zone_left", zone, now))


async def run(
    site: Site, floor: Floor, things: list[Thing], days: int, rng: np.random.Generator
) -> tuple[int, list[int]]:
    """Returns the number of restarts, and the id of the last stored event after each turn."""
    turn, runs, turns, last_ids = 0, 0, days * TURNS_PER_DAY, []
    while turn < turns:
        clock, runs = VirtualClock(START + turn * INTERVAL_S), runs + 1
        last_turn = min(turn + 1 + int(rng.exponential(MEAN_DAYS_BETWEEN_RESTARTS * TURNS_PER_DAY)), turns)
        async with Service(site, clock=clock) as service:
            await service.settle()
            for count in range(turn, last_turn):
                day = FIRST_DAY_NUMBER + count // TURNS_PER_DAY
                for thing in things:
                    if clock.now() >= thing.leaves_at:
                        thing.move(floor, clock.now(), START + days * 86400, rng)
                    mhz, device = CHANNELS_MHZ[rng.integers(len(CHANNELS_MHZ))], dev_eui(thing.index)
                    heard = floor.hear(*thing.spot, frequency_mhz=mhz, sf=7, day=day, beacon=device, rng=rng)
                    receptions = [Reception(*reception) for reception in heard]
                    if receptions:
                        uplink = Uplink(device, clock.now(), receptions, count, 7, round(mhz * 1e6))
                        service.pipeline.handle(uplink)
                await service.settle()
                last_ids.append(service.events.last_id)
                clock.advance(INTERVAL_S)
        turn = last_turn
    return runs - 1, last_ids


def score(things: list[Thing], events: list[StoredEvent], last_ids: list[int]) -> dict[str, Any]:
    by_device = defaultdict(list)
    for event in (SimpleNamespace(**stored.as_row()) for stored in events):
        if event.time / 1e6 > START + SETTLING_S:
            by_device[event.device].append(event)
    moving: Counter[str] = Counter()
    false_events, delays_s, most_unmatched = [], [], 0
    for thing in things:
        own = by_device[thing.index + 1]
        if not thing.moves:
            false_events.append(own)
            continue
        unmatched = [event for event in own if event.zone]
        for kind, zone, crossed in thing.crossings:
            near = [
                event
                for event in unmatched
                if (event.kind, event.zone) == (kind, zone)
                and MATCH_S[0] <= event.time / 1e6 - crossed < MATCH_S[1]
            ]
            moving.update(["crossings", ("missed", "with_one_event", "with_more")[min(len(near), 2)]])
            unmatched = [event for event in unmatched if event not in near]
            delays_s += [START + bisect_left(last_ids, event.id) * INTERVAL_S - crossed for event in near]
        moving["zone_events_without_a_crossing"] += len(unmatched)
        most_unmatched = max(most_unmatched, len(unmatched))
    intervals = np.divide(delays_s, INTERVAL_S)
    return {
        "moving": {**moving, "most_of_those_for_one_thing": most_unmatched},
        "intervals_until_raised_median_and_95%": np.quantile(intervals, (0.5, 0.95)).tolist(),
        "share_raised_by_the_first_message": round(float(np.mean(intervals == 0)), 2),
        "resting": {
            "things": len(false_events),
            "false_events": dict(Counter(event.kind for own in false_events for event in own)),
            "most_for_one_thing": max(map(len, false_events)),
            "things_with_any": sum(map(bool, false_events)),
        },
        "gateway_events": len(by_device[None]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--beacons", type=int, default=50, help="half of them move")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    floor, rng = Floor(), np.random.default_rng(options.seed)
    floor.mean_signal = lru_cache(maxsize=100_000)(floor.mean_signal)  # type: ignore[method-assign]
    things = [Thing(index, moves=index % 2 == 1) for index in range(options.beacons)]
    with new_site(options.beacons) as site:
        site.configure(network="chirpstack", network_options={"server": "localhost", "webhook_only": True})
        add_zones(site)
        for path, (x, y) in floor.points.items():
            site.places.add(path, x=x, y=y)
        restarts, last_ids = asyncio.run(run(site, floor, things, options.days, rng))
        figures = score(things, site.events.read(after=0, limit=10**7), last_ids)
    print(json.dumps({"restarts": restarts, **figures, "cpu_s": round(time.process_time())}, indent=2))


if __name__ == "__main__":
    main()
