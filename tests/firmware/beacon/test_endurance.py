"""Power cuts, long runs and noise."""

import random
import re
from itertools import pairwise

import numpy as np
import pytest

from chirpfix.core.payloads import encode_echo
from chirpfix.networks.builtin import join_frames
from chirpfix.simulation.buttons import hold, shown, start_burst, turn_to
from chirpfix_core import payloads
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.lorawan import frames
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import both_radios

HOUR_S, DAY_S = 3600, 86_400

REPORTING_THE_HEAP = """
import gc, machine
def lightsleep(ms, sleep=machine.lightsleep, calls=[0]):
    calls[0] += ms > 50_000
    if ms > 50_000 and calls[0] % 20 == 0:
        gc.collect()
        print("heap", gc.mem_alloc())
    sleep(ms)
machine.lightsleep = lightsleep
import main
"""


def max_within(packets, span_s, size_of=lambda packet: packet.end_s - packet.start_s):
    starts = np.array([packet.start_s for packet in packets])
    totals = np.cumsum([0, *map(size_of, packets)])
    return (totals[np.searchsorted(starts, starts + span_s)] - totals[:-1]).max()


def assert_one_percent(packets):
    assert all(b.start_s - a.start_s >= 100 * (a.end_s - a.start_s) for a, b in pairwise(packets))
    assert max_within(packets, HOUR_S) <= 36


@both_radios
def test_hundreds_of_power_cuts(start, kind):
    board = start(board=kind, mode="tracker", interval_s=10)
    network, rng, flash = Network(board), random.Random(1), board.flash
    for cut in range(250):
        if cut % 5 == 0:
            network.forget()
        network.in_range = cut % 50 >= 5
        if cut % 2:  # writes take a thousandth of the time, so half of the cuts are aimed at them
            if board.run(60, lambda: flash.busy_until_s > board.now_s and rng.random() < 0.2):
                board.run(rng.uniform(0, 1.2) * (flash.busy_until_s - board.now_s))
        else:
            board.run(rng.expovariate(1 / 18))
        board.cut_power()
        board.run(rng.uniform(0, 2))
        board.power_on()
    board.run(120)
    assert "Bad saved state" not in board.serial_output() and "Cannot save" not in board.serial_output()
    assert network.uplinks[-1][0].start_s > board.now_s - 15
    sent = [packet.frame for packet in board.transmissions]
    nonces = [
        join_frames.parse_join_request(frame).dev_nonce for frame in sent if frame[0] == frames.JOIN_REQUEST
    ]
    counters = [frame[1:5] + frame[6:8] for frame in sent if frame[0] != frames.JOIN_REQUEST]
    print(len(nonces), "joins,", len(counters), "uplinks,", flash.torn, "torn writes")
    assert len(nonces) > 7 and nonces == sorted(set(nonces))
    assert len(counters) > 125 and len(counters) == len(set(counters))
    assert flash.torn > 62
    assert_one_percent(board.transmissions)


def test_a_week_keeps_the_duty_cycle_the_heap_and_the_flash(start, demo):
    simulation = {"program": REPORTING_THE_HEAP, "clock_error": 0.01}
    board = start(simulation, interval_s=600, **demo.files)
    network = Network(board)
    network.fingerprint = demo.fingerprint("A/A502/1")
    for day in range(7):
        board.run(30)
        start_burst(board, "A/A501/2", *((11, 100) if day == 1 else (7, 10)))
        board.run(2.1 * HOUR_S)
        turn_to(board, "Following")
        board.run((day + 1) * DAY_S - board.now_s)
    assert network.joins == [0] and len(board.starts) == 1
    assert_one_percent(board.transmissions)
    assert max_within(board.transmissions, HOUR_S) > 33
    used = [int(text) for text in re.findall(r"^heap (\d+)", board.serial_output(), re.MULTILINE)]
    second_day, last_day = np.array_split(used, 7)[1::5]
    print(len(board.transmissions), "uplinks; heap", np.median(second_day), np.median(last_day), end="; ")
    print("erases", board.flash.erases.total(), "at most", max(board.flash.erases.values()))
    assert np.median(last_day) - np.median(second_day) < 512
    assert max(board.flash.erases.values()) < 20  # of 100,000: a century of such weeks


@both_radios
@pytest.mark.parametrize(("region", "sf"), [("EU868", 11), ("AS923", 9)])
def test_a_long_burst_fills_the_duty_cycle_and_no_more(start, kind, region, sf):
    board = start({"clock_error": 0.01}, board=kind, region=region, places={"Hall": 1}, burst=300)
    Network(board, region)
    board.run(30)
    start_burst(board, "Hall", sf, 300)
    board.run(0.25 * HOUR_S)
    assert_one_percent(board.transmissions)
    assert max_within(board.transmissions, 0.25 * HOUR_S) > 8


def test_days_of_greedy_use_keep_to_fair_use(start, demo):
    board = start({"clock_error": 0.01}, network="ttn", interval_s=10, **demo.files)
    network = Network(board, timing="ttn", late=True)
    network.fingerprint = demo.fingerprint("A/A502/1")
    for _ in range(5):
        board.run(30)
        turn_to(board, " ago" if "ago" in shown(board) else "No fix")
        for _ in range(6):
            hold(board)
            board.run(20)
        start_burst(board, "A/A501/2", 11, 30)
        board.run(11 * HOUR_S)
        board.cut_power()
        board.run(HOUR_S)
        board.power_on()
    assert 27 < max_within(board.transmissions, DAY_S) <= 30
    assert 8 < max_within(network.downlinks, DAY_S, lambda _: 1) <= 10
    assert_one_percent(board.transmissions)


def test_random_downlinks_never_crash_it(start, demo):
    board = start(region="US915", **demo.files)
    network, rng = Network(board, "US915"), random.Random(2)

    def noise(uplink, data):
        readings = [(rng.randrange(9), -rng.randrange(1, 200), rng.randrange(-32, 32)) for _ in range(12)]
        fingerprint = Fingerprint(
            readings[: rng.randrange(13)], rng.getrandbits(16), rng.getrandbits(4), (1, 2)
        )
        echo = encode_echo(payloads.Echo(data.f_cnt, fingerprint))
        # Commands that move channels or windows would end the test early. The MAC's tests have those.
        harmless = b"".join(bytes([rng.choice((2, 6, 7, 9, 10, 13))]) + bytes(5) for _ in range(40))
        frame = rng.choice(
            [
                rng.randbytes(rng.randrange(256)),
                network.data_frame()[: rng.randrange(12)] + rng.randbytes(rng.randrange(20)),
                network.data_frame(payloads.PORT, echo, confirmed=True),
                network.data_frame(
                    payloads.PORT, echo[: rng.randrange(8)] + rng.randbytes(rng.randrange(50))
                ),
                network.data_frame(rng.randrange(1, 256), rng.randbytes(rng.randrange(243))),
                network.data_frame(0, rng.choice([harmless, b"\x06" * 242])[: rng.randrange(243)]),
            ]
        )
        network.send(uplink, frame)

    network.answer = noise
    while len(network.downlinks) < 400:
        hold(board)
        board.run(3)
    assert len(board.starts) == 1 and len(board.wiring.radio.received) > 390
