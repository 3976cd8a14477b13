"""A new 32 kB model for 50 simulated beacons, with 20% of frames lost and ten power cuts for each beacon."""

import argparse
import asyncio
import os
import random
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rows import HEADER, row

sys.path.append(str(Path(__file__).parents[1]))
from benchmarks.fleet_update import DEMO_TABLE, update_fleet
from tests.firmware.beacon.tables import padded

_LOOKUP_BYTES = 32 * 1024
_LOSS = 0.2
_POWER_CUTS = 10
_LONGEST_ECHO_BYTES = 67  # as a frame


def main(beacons: int = 50, region: str = "EU868") -> None:
    table = padded(DEMO_TABLE, _LOOKUP_BYTES, random.Random(0).randbytes)  # these compress less than weights
    started_s, started_cpu_s = time.perf_counter(), sum(os.times()[:4])
    with TemporaryDirectory() as folder:
        outcome = asyncio.run(update_fleet(Path(folder), table, beacons, _LOSS, _POWER_CUTS, region))
    hours = [seconds / 3600 for seconds in outcome.finished_s]
    uplinks = [uplink for own in outcome.uplinks.values() for uplink in own]
    uplink_s = sum(uplink.end_s - uplink.start_s for uplink in uplinks)
    downlink_s = sum(downlink.end - downlink.start for downlink in outcome.downlinks)
    fragments = [downlink for downlink in outcome.downlinks if len(downlink.frame) > _LONGEST_ECHO_BYTES]
    fragment_s = sum(fragment.end - fragment.start for fragment in fragments)
    gateway_share, beacon_share = outcome.gateway_duty_share(region), outcome.beacon_duty_share(region)

    work = f"Beacons that run a new lookup of {len(table):,} bytes, sent as {outcome.package_bytes:,}"
    row(work, f"{len(hours)} of {beacons}")
    row(
        f"Starts with a partial or mixed model, in {outcome.power_cuts} power cuts during writes to flash",
        f"{outcome.mixed_starts} of {outcome.starts}",
    )
    row("Models that the beacons reported", str(len(outcome.reported_models)))
    row(
        "Hours until the first, median and last",
        f"{hours[0]:.1f}; {statistics.median(hours):.1f}; {hours[-1]:.1f}",
    )
    row("Fragments for each beacon", f"{len(fragments) / beacons:.0f}, {fragment_s / beacons:.0f} s")
    row(
        "All its downlinks, with echoes",
        f"{len(outcome.downlinks) / beacons:.0f}, {downlink_s / beacons:.0f} s",
    )
    row("Downlinks dropped for the duty cycle", str(outcome.drops["downlink_duty_cycle"]))
    row("Uplinks of each, routine ones included", f"{len(uplinks) / beacons:.0f}, {uplink_s / beacons:.0f} s")
    row(
        "Share of a duty cycle used in the busiest hour: gateway; beacon",
        f"{gateway_share:.0%}; {beacon_share:.0%}",
    )
    wall_s, cpu_s = time.perf_counter() - started_s, sum(os.times()[:4]) - started_cpu_s
    row("Running this simulation", f"{wall_s:.0f} s, {cpu_s:.0f} s of processor time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beacons", type=int, default=50)
    parser.add_argument("--region", default="EU868")
    print(HEADER)
    main(**vars(parser.parse_args()))
