"""Files and sites of a simulated city of meters, and of trackers that scan Wi-Fi."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path

from chirpfix.core.messages import Messages
from chirpfix.core.scans import is_access_point
from chirpfix.simulation.city import City
from chirpfix.simulation.floor import FIRST_DAY, Floor
from chirpfix.site import Site
from chirpfix.site.messages.imports import import_messages
from chirpfix_core.scans import MAX_ACCESS_POINTS

METERS = (200, 20_000)  # in a small city and a large one
CITY = City()
SCANNED_FLOOR = Floor(scanned=MAX_ACCESS_POINTS)

_MESSAGES_PER_METER = 6


def meters(count: int) -> Messages:
    """Their messages have arrival times, and their registered positions as labels."""
    return CITY.meters(CITY.scatter(count, 1), _MESSAGES_PER_METER, 1)


@contextmanager
def city_site(count: int) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder, Site.create(folder, "EU868") as site:
        import_messages(site, meters(count))
        site.gateways.place_known({row.pop("gateway"): row for row in CITY.gateways().rows(named=True)})
        yield site


def write_scan_log(path: Path, messages: int, devices: int) -> None:
    """ChirpStack's events, with the scans in the decoded payload. They repeat those of one walk."""
    walk = SCANNED_FLOOR.walk().receptions().partition_by("message")
    bodies = []
    for rows in (message.select("gateway", "rssi", "snr").rows() for message in walk):
        heard = [
            {"gatewayId": name, "rssi": rssi, "snr": snr}
            for name, rssi, snr in rows
            if not is_access_point(name)
        ]
        scan = [
            {"mac": name.removeprefix("wifi:"), "rssi": rssi}
            for name, rssi, _ in rows
            if is_access_point(name)
        ]
        bodies.append({"rxInfo": heard, "object": {"wifi": scan}})
    with path.open("w") as file:
        for i, body in enumerate(islice(cycle(bodies), messages)):
            sent = {
                "time": (FIRST_DAY + timedelta(seconds=i)).isoformat(),
                "deviceInfo": {"devEui": f"bb{i % devices:014x}"},
                "fCnt": i,
            }
            print(json.dumps(sent | body), file=file)
