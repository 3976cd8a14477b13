"""How many gateways and uplinks a survey of 24 places needs, and what it costs in time and airtime.

Each simulated floor is surveyed in one day: every point twice, by different beacons. The model is tested on a
beacon that the survey never used, a week later.
"""

import argparse

import numpy as np

import chirpfix
from chirpfix.core.messages import Messages
from chirpfix.simulation.floor import Floor
from chirpfix.training.scoring.scores import score
from chirpfix_core import payloads
from chirpfix_core.lorawan import fair_use
from chirpfix_core.lorawan.airtime import airtime_us
from chirpfix_core.lorawan.frames import DATA_OVERHEAD_BYTES

VISITS = 2 * 24
# The Things Network's second receive window closes after 6 s, later than EU868's duty cycle allows an uplink.
SECONDS_APART = 6.5
WALK_S = 90  # to reach the next place, and to start the visit and the burst
ROUTINE_S = 216  # between a beacon's own uplinks, at the least
SPARED_S = 1.5  # what a burst leaves of the allowance


def figures(seed: int, length: int, gateways: int) -> list[float]:
    floor = Floor(seed)
    floor.gateways = dict(list(floor.gateways.items())[:gateways])  # the nearest come first
    survey = Messages.concat(
        [
            floor.record([(place, *xy)], length, 0, f"beacon-{turn}", minute=20 * (24 * turn + i))
            for turn in range(2)
            for i, (place, xy) in enumerate(floor.points.items())
        ]
    )
    model, walk = chirpfix.train(survey), floor.walk(stops=72)
    single, tracked = (score(model.locate(walk, track=track), walk.table) for track in (False, True))
    right = [100 * scores["levels"][level]["accuracy"] for scores in (single, tracked) for level in (1, 2)]
    return [*right, single["mean_m"]]


def cost(length: int) -> tuple[float, float]:
    """Hours for one person, and seconds on the air for each of two beacons that are on all that time."""

    def seconds(uplink: payloads.Uplink) -> float:
        return airtime_us(DATA_OVERHEAD_BYTES + len(payloads.encode_uplink(uplink)), 7) / 1e6

    total_s = VISITS * (length * SECONDS_APART + WALK_S)
    bursts = VISITS / 2 * length * seconds(payloads.Uplink(payloads.SURVEY_PLACE, place=1))
    return total_s / 3600, bursts + total_s / ROUTINE_S * seconds(payloads.Uplink(payloads.PLAIN))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[10, 20, 30, 60])
    parser.add_argument("--gateways", type=int, default=6, choices=range(1, 7))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    allowed_s = fair_use.AIRTIME_MS / 1000 - SPARED_S
    print("uplinks  room %  point %  tracked room %  tracked point %  mean m  hours  airtime s  fits")
    for length in options.lengths:
        means = np.mean([figures(seed, length, options.gateways) for seed in options.seeds], axis=0)
        hours, airtime_s = cost(length)
        fits = "yes" if hours <= 4 and airtime_s <= allowed_s else "no"
        row = "{:7}  {:6.1f}  {:7.1f}  {:14.1f}  {:15.1f}  {:6.2f}  {:5.1f}  {:9.1f}  {}"
        print(row.format(length, *means, hours, airtime_s, fits), flush=True)


if __name__ == "__main__":
    main()
