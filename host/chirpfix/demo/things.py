"""A morning on the simulated floor with several tagged things, a zone and the events that they raise.

To keep the demo short these tags do not run the firmware. They send the same LoRaWAN frames.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np

from chirpfix.demo.story import Story
from chirpfix.demo.world import Day, World
from chirpfix.service.history.queries import device_stays
from chirpfix.simulation.floor import CHANNELS_MHZ
from chirpfix.site import Site
from chirpfix.site.registers.sessions import Session
from chirpfix_core import payloads
from chirpfix_core.lorawan import frames

HOURS = 4
INTERVAL_S = 300
ZONE, ZONE_PLACE = "Store", "A/A501"
_SF = 7
_MAX_EVENTS = 100


class Routine(NamedTuple):
    places: tuple[str, ...]  # where the thing is in each hour
    battery_percent: tuple[int, ...]


ROUTINES = {
    "Infusion pump 7": Routine(("A/A501/2", "B/B502/1", "B/B502/1", "B/B503/4"), (81, 81, 80, 80)),
    "Wheelchair 2": Routine(("A/A503/2", "A/A502/3", "A/A503/2", "A/A503/2"), (64, 64, 64, 63)),
    "Ladder": Routine(("B/B501/3",) * HOURS, (22, 21, 20, 19)),
    "Tool trolley": Routine(("B/B501/1", "B/B501/1", "A/A501/1", "A/A501/1"), (97,) * HOURS),
}


class Tag:
    """A registered device that has joined already."""

    def __init__(self, site: Site, name: str) -> None:
        self.name = name
        device = site.devices.add(name)
        assert device.dev_eui and device.app_key
        network_key = bytes.fromhex(device.app_key)
        application_key = network_key[::-1]
        site.sessions.save([Session(device.dev_eui, 0, 1, device.number, network_key, application_key)])
        self._keys = frames.SessionKeys(device.number, network_key, application_key)
        self._f_cnt = 0
        self._rng = np.random.default_rng(zlib.crc32(name.encode()))

    def send(self, day: Day, hour: int = HOURS - 1) -> None:
        routine, floor = ROUTINES[self.name], day.world.floor
        payload = payloads.encode_uplink(payloads.Uplink(payloads.PLAIN, routine.battery_percent[hour]))
        frame = frames.build_data(self._keys, frames.UP, frames.Data(self._f_cnt, payloads.PORT, payload))
        self._f_cnt += 1
        mhz = CHANNELS_MHZ[self._rng.integers(len(CHANNELS_MHZ))]
        x, y = floor.points[routine.places[hour]]
        heard = floor.hear(x, y, frequency_mhz=mhz, sf=_SF, day=day.number, beacon=self.name, rng=self._rng)
        day.portal.call(day.gateways.exchange, frame, round(mhz * 1e6), _SF, heard)


def play_morning(world: World, story: Story, day_number: int, first_hour: int) -> dict[str, Any]:
    story.step(f"Run the site for {HOURS} hours")
    story.say(
        f"{len(ROUTINES)} things carry simulated tags that send every {INTERVAL_S // 60} minutes. "
        f"Room {ZONE_PLACE} is made the zone {ZONE}."
    )
    site = world.site
    site.zones.add_place(ZONE, ZONE_PLACE)
    tags = [Tag(site, name) for name in ROUTINES]
    world.background += [tag.send for tag in tags]
    with world.day(day_number, first_hour) as day:
        service, start = day.service, day.service.clock.now()
        for elapsed_s in range(0, HOURS * 3600, INTERVAL_S):
            day.portal.call(day.gateways.idle_until, start + elapsed_s)
            for tag in tags:
                tag.send(day, elapsed_s // 3600)
        day.portal.call(service.settle)
    found = site.events.read(limit=_MAX_EVENTS, kinds=("zone_entered", "zone_left", "battery_low"))
    alerts = [alert for alert in map(service.events.describe, found) if alert["device"] in ROUTINES]
    stays = device_stays(
        site, service.registry.places, site.devices.get(tags[0].name), None, None, service.clock.now()
    )
    story.say(f"Where {tags[0].name} was:")
    for stay in stays:
        end = f"{stay['end']:%H:%M}" if stay["end"] else "now"
        story.say(f"  {stay['place']}, {stay['start']:%H:%M} to {end}")
    story.say("The alerts:")
    for alert in alerts:
        story.say(f"  {alert['time']:%H:%M} {alert['text']}")
    return {
        "devices": list(ROUTINES),
        "stays": [stay["place"] for stay in stays],
        "alerts": [alert["text"] for alert in alerts],
    }
