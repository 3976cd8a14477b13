"""Keeping a session, and finding a new one."""

from itertools import pairwise

import pytest

from chirpfix.simulation.board.board import DEEP_SLEEP, POWER_ON, WATCHDOG
from chirpfix.simulation.buttons import hold, shown
from chirpfix_core.lorawan import frames
from tests.firmware.beacon.network import CHANNELS_HZ, Network
from tests.firmware.beacon.rig import START_S, both_radios, write_settings

HOUR_S = 3600


@pytest.mark.parametrize(("timing", "hours"), [("chirpstack", 1.3), ("ttn", 12.3)])
def test_a_forgotten_beacon_joins_again(start, timing, hours):
    board = start(network=timing)
    network = Network(board, timing=timing)
    board.run(60)
    network.forget()
    board.run(hours * HOUR_S)
    assert network.joins == [0, 1]
    assert frames.address_of(network.uplinks[-1][0].frame) == 0x26010002


@pytest.mark.parametrize("region", CHANNELS_HZ)
def test_in_every_region_it_uses_all_channels_answers_commands_and_joins_again(start, region):
    """On the SX1262, and with a dark screen, so that it sleeps until each window."""
    board = start({"clock_error": 0.01}, board="heltec-lora32-v3", region=region, mode="tracker")
    network = Network(board, region)
    board.run(60)
    network.commands = b"\x06"
    board.run(0.8 * HOUR_S)
    assert {uplink.frequency_hz for uplink, _ in network.uplinks} == set(CHANNELS_HZ[region])
    assert any(data.commands[:1] == b"\x06" for _, data in network.uplinks)
    network.forget()
    board.run(0.5 * HOUR_S)
    assert network.joins == [0, 1]
    assert board.wiring.radio.received == network.downlinks
    assert {uplink.power_dbm for uplink in board.transmissions} == {14}


def test_a_beacon_that_was_out_of_range_is_heard_again_at_once(start):
    board = start()
    network = Network(board)
    board.run(60)
    network.in_range = False
    board.run(5 * HOUR_S)
    network.in_range, heard = True, len(network.uplinks)
    board.run(320)
    assert len(network.uplinks) > heard


def test_flashing_for_another_network_joins_anew_with_a_higher_nonce(start, folder):
    board = start()
    network = Network(board)
    board.run(30)
    board.cut_power()
    write_settings(folder, network="builtin")
    board.power_on()
    board.run(30)
    assert network.joins == [0, 1]


def test_unanswered_joins_are_named_and_the_button_tries_again(start):
    board = start()
    network = Network(board)
    network.in_range = False
    board.run(100)
    assert shown(board).startswith("No answer to joins Check gateway")
    network.in_range = True
    hold(board)
    board.run(8)
    assert "Joined EU868" in shown(board)


@both_radios
def test_a_tracker_sleeps_deeply_and_keeps_its_session(start, kind):
    board = start(
        {"clock_error": 0.01, "jitter_s": 0.01}, board=kind, mode="tracker", network="ttn", interval_s=900
    )
    network = Network(board, timing="ttn")
    board.run(1000)
    network.commands = b"\x06"
    board.run(3 * HOUR_S - 500)
    assert board.is_deep_asleep and board.wiring.radio.is_asleep and not board.wiring.display.is_lit
    assert network.joins == [0] and board.starts.count(DEEP_SLEEP) >= 11
    assert [data.f_cnt for _, data in network.uplinks] == list(range(len(network.uplinks)))
    assert all(840 < b.start_s - a.start_s < 945 for (a, _), (b, _) in pairwise(network.uplinks))
    assert network.uplinks[3][1].commands[0] == 0x06  # the answer outlived a deep sleep
    board.press()
    board.run(START_S)
    assert "Joined EU868" in shown(board)


def test_a_pressed_in_button_does_not_keep_a_tracker_awake(start):
    board = start(mode="tracker")
    Network(board)
    board.set_button(True)
    board.run(200)
    assert board.is_deep_asleep and board.starts == [POWER_ON]


def test_the_watchdog_ends_a_hang_and_no_counter_is_lost(start):
    board = start(interval_s=60)
    network = Network(board)
    board.run(100)
    board.hang()
    board.run(300)
    assert board.starts == [POWER_ON, WATCHDOG]
    assert [data.f_cnt for _, data in network.uplinks][:4] == [0, 1, 2, 3]


def test_ctrl_c_leaves_the_prompt_to_flashing(start):
    program = """
import machine, time
def interrupt(ms):
    raise KeyboardInterrupt
machine.lightsleep = interrupt
try:
    import main
except KeyboardInterrupt:
    print("at the prompt")
    time.sleep_ms(7_200_000)
"""
    board = start({"program": program})
    board.run(HOUR_S)
    assert "at the prompt" in board.serial_output() and board.starts == [POWER_ON]
