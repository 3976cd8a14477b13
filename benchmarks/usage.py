"""Do the hours of `chirpfix usage` agree with a simulation's truth, and how long does a month take?

The truth is that of month.py's things, which here are also switched off now and then.
"""

import argparse
import asyncio
import json
import time
import timeit
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import month
import numpy as np
import year
from served import SECONDS_APART, add_zones, empty_database, new_site

from chirpfix.networks.clock import VirtualClock
from chirpfix.service.history.history import History
from chirpfix.service.history.offline import stored_usage
from chirpfix.service.live_site import LiveSite
from chirpfix.simulation.floor import Floor
from chirpfix.site import Site

OUT_OF_REACH = (1e7, 1e7)
SHARE_OF_STAYS_UNHEARD = 0.1
TIMED_THINGS, TIMED_DAYS = 200, 30


@dataclass
class Thing(month.Thing):
    hours: Counter[str] = field(default_factory=Counter)  # by room, zone or "unheard"

    def move(self, floor: Floor, now: float, end: float, rng: np.random.Generator) -> None:
        is_first = not self.room
        super().move(floor, now, end, rng)
        areas = [self.room, *(zone for zone, rooms in month.ZONES.items() if self.room in rooms)]
        if not is_first and rng.random() < SHARE_OF_STAYS_UNHEARD:
            self.spot, areas = OUT_OF_REACH, ["unheard"]
        self.hours.update(dict.fromkeys(areas, (min(self.leaves_at, end) - now) / 3600))


def lay_out(site: Site, floor: Floor) -> None:
    add_zones(site)
    for path, (x, y) in floor.points.items():
        site.places.add(path, x=x, y=y)


def accuracy(count: int, days: int, seed: int) -> dict[str, Any]:
    floor, things = Floor(), [Thing(index, moves=True) for index in range(count)]
    floor.mean_signal = lru_cache(maxsize=100_000)(floor.mean_signal)  # type: ignore[method-assign]
    end = month.START + days * 86400
    with new_site(count) as site:
        site.configure(network="chirpstack", network_options={"server": "localhost", "webhook_only": True})
        lay_out(site, floor)
        asyncio.run(month.run(site, floor, list(things), days, np.random.default_rng(seed)))
        history = History(LiveSite(site, VirtualClock(end)))
        history.monitor.resume()
        table = history.usage().hours(None, None, "device")
    found = {(device, name or kind): hours for device, _, kind, name, hours in table.rows()}
    true = {(f"tag-{thing.index}", area): hours for thing in things for area, hours in thing.hours.items()}
    errors = {key: found.get(key, 0) - true.get(key, 0) for key in found | true}

    def total(hours: dict[tuple[str, str], float], area: str) -> float:
        return sum(value for key, value in hours.items() if key[1] == area)

    def misplaced(device: str) -> float:
        """A wrong hour is missing in one room, and too many in another."""
        own = [error for (name, area), error in errors.items() if name == device and area not in month.ZONES]
        return 100 * sum(map(abs, own)) / 2 / (24 * days)

    shares = [misplaced(f"tag-{thing.index}") for thing in things]
    return {
        "error_of_all_things_%": {
            area: round(100 * total(errors, area) / total(true, area), 2)
            for area in sorted({area for _, area in true})
        },
        "hours_of_a_thing_misplaced_%_mean_and_max": [round(float(f(shares)), 2) for f in (np.mean, max)],
    }


def speed(postgres: bool) -> dict[str, float]:
    """Wall-clock seconds, the best of three."""
    start, figures = datetime.now(UTC) - timedelta(days=TIMED_DAYS), {}
    with empty_database(postgres) as database, new_site(TIMED_THINGS, database) as site:
        lay_out(site, Floor())
        year.fill(site, TIMED_THINGS * TIMED_DAYS * 86400 // SECONDS_APART, start, TIMED_THINGS)
        reports = {
            "hours": lambda: stored_usage(site, None).hours(start, None, "device"),
            "idle": lambda: stored_usage(site, None).idle(),
        }
        for name, report in reports.items():
            figures[f"{name}_s"] = round(min(timeit.repeat(report, number=1, repeat=3)), 2)
            figures[f"{name}_cpu_s"] = round(timeit.timeit(report, timer=time.process_time, number=1), 2)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--things", type=int, default=20)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgres", action="store_true", help="time it on a temporary PostgreSQL server")
    options = parser.parse_args()
    if options.part == "speed":
        print(json.dumps(speed(options.postgres), indent=2))
    else:
        print(json.dumps(accuracy(options.things, options.days, options.seed), indent=2))


if __name__ == "__main__":
    main()
