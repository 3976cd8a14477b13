"""Every board, its faults, and the strictness of the simulated radio."""

import json
from dataclasses import replace

import pytest

from chirpfix.provision.beacon.boards import board_names, load_board
from chirpfix.simulation.board import FirmwareStopped, SimulatedBoard
from chirpfix.simulation.buttons import shown
from chirpfix_core import payloads
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import START_S, both_radios, fill_folder, write_settings

SELF_TEST = {"program": "from beacon import selftest; selftest.run()"}
MAKING_THE_MAP = """
import gc
from beacon.screen.sitemap import SiteMap
from chirpfix_core.lookup import Lookup
lookup = Lookup(open("lookup.bin", "rb").read())
gc.collect()
gc.disable()
before = gc.mem_alloc()
SiteMap(lookup)
print((gc.mem_alloc() - before) // lookup.cells)
"""


def self_test(board):
    with pytest.raises(FirmwareStopped):
        board.run(10)
    assert not board.transmissions
    return board.serial_output().splitlines()


def test_all_boards_join_side_by_side(firmware, tmp_path):
    boards = [SimulatedBoard(fill_folder(tmp_path / name, firmware, name)) for name in board_names()]
    networks = [Network(board) for board in boards]
    for _ in range(20):
        for board in boards:
            board.run(1)
    screens = [shown(board) for board in boards]
    for board in boards:
        board.close()
    assert all("Joined" in screen for screen in screens)
    assert [len(network.uplinks) for network in networks] == [1] * len(boards)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"frequency_hz": 869_525_000},
        {"sf": 8},
        {"bandwidth_khz": 250},
        {"inverted_iq": False},
        {"sync_word": 0x12},
        {"start_s": -0.2},
        {"start_s": 0.2},
    ],
    ids=str,
)
@both_radios
def test_the_radio_hears_only_what_it_is_set_for(start, kind, change):
    board = start(board=kind)
    Network(board)
    board.next_transmission(10)
    accept = board.wiring.radio.on_air.pop()
    board.offer(replace(accept, **change | {"start_s": accept.start_s + change.get("start_s", 0)}))
    board.run(7.5)
    assert ("Joined" in shown(board)) == (not change)


@both_radios
def test_slow_transfers_to_the_radio_lose_no_window(start, kind):
    board = start({"spi_s": 0.004}, board=kind, region="US915")  # where a preamble lasts 2 ms
    network = Network(board, "US915")
    board.run(20)
    assert len(network.downlinks) == 2 and board.wiring.radio.received == network.downlinks


def test_the_map_is_made_with_little_garbage(start, demo):
    """Every 4 kB cost a collection, and the map is made at each start. The figure is bytes per cell."""
    board = start({"program": MAKING_THE_MAP}, **demo.files)
    with pytest.raises(FirmwareStopped):
        board.run(10)
    assert 0 < int(board.serial_output()) < 100


@pytest.mark.parametrize("chip", ["AXP192", "AXP2101"])
def test_a_t_beam_charges_and_measures_its_battery(start, chip):
    board = start({"power_chip": chip}, board="t-beam")
    board.wiring.battery_mv = 3960
    network = Network(board)
    board.run(400)  # until it sleeps
    assert network.messages(payloads.PLAIN)[0].battery_percent == 76
    assert board.wiring.pmu.charges and board.wiring.pmu.feeds_gps_memory
    assert "E gpio" not in board.serial_output()


def test_it_works_on_a_chip_whose_adc_has_no_calibration(start):
    board = start()
    board.wiring.adc_is_calibrated = False
    network = Network(board)
    board.run(20)
    assert network.messages(payloads.PLAIN)[0].battery_percent is None


@both_radios
def test_a_missing_radio_is_named_and_found_later(start, kind):
    board = start(board=kind)
    Network(board)
    board.wiring.radio.connected = False
    board.run(5)
    assert shown(board).startswith("No radio Check BOARD")
    board.wiring.radio.connected = True
    board.run(1000)
    assert board.transmissions


@both_radios
def test_a_radio_that_dies_is_named(start, kind):
    board = start(board=kind)
    board.next_transmission(5)
    board.wiring.radio.connected = False
    board.run(2)
    assert shown(board).startswith("Radio stopped")


def test_it_works_without_a_screen(start):
    board = start()
    network = Network(board)
    board.wiring.display.connected = False
    board.run(20)
    assert network.uplinks


def test_a_radio_that_is_slow_to_start_is_waited_for(start):
    board = start(board="heltec-lora32-v3")
    board.wiring.radio.start_s = 0.8
    assert board.next_transmission(10)


@both_radios
def test_a_radio_that_misses_its_first_resets_is_tried_again(start, kind):
    board = start(board=kind)
    wiring = board.wiring
    wiring.radio.connected = False
    board.run(10, lambda: wiring.radio_pins["cs"] in wiring.driven)
    board.run(0.7)
    wiring.radio.connected = True
    assert board.next_transmission(5) and len(board.starts) == 1


def test_the_t3_v3_releases_the_reset_of_its_screen(start):
    board = start(board="ttgo-lora32-v3-tcxo")
    board.run(START_S)
    assert board.wiring.driven[4] == 1 and board.screen_text()


@pytest.mark.parametrize("wrong", [{"region": "EU433"}, {"interval_s": "60"}, {"format": 2}], ids=str)
def test_a_bad_setting_is_named(start, folder, wrong):
    board = start()
    write_settings(folder, **wrong)
    board.run(5)
    assert shown(board).startswith(f"Bad settings {next(iter(wrong))}") and not board.transmissions


def test_state_that_it_cannot_read_is_never_replaced_by_a_nonce_of_zero(start):
    board = start({"program": "open('state/beacon.json', 'w').close(); import main"})
    board.run(5)
    assert shown(board).startswith("Bad saved state") and not board.transmissions


def test_a_second_button_acts_at_once(start, folder):
    start().cut_power()
    description = json.loads((folder / "board.json").read_text())
    (folder / "board.json").write_text(json.dumps(description | {"buttons": [0, 13]}))
    with SimulatedBoard(folder) as board:
        network = Network(board)
        board.run(30)
        board.press(button=1)
        assert len(network.uplinks) == 2


@pytest.mark.parametrize("kind", board_names())
def test_the_self_test_passes(start, demo, kind):
    lines = self_test(start(SELF_TEST, board=kind, **demo.files))
    assert [line.split()[:2] for line in lines[:-1]] == [
        ["ok", part] for part in ("radio:", "screen:", "start:")
    ]
    assert lines[-1] == "self-test passed"


def test_the_self_test_names_what_is_missing(start):
    board = start(SELF_TEST)
    board.wiring.radio.connected = board.wiring.display.connected = False
    lines = self_test(board)
    assert [line.split()[0] for line in lines[:3]] == ["FAILED", "FAILED", "FAILED"]
    assert lines[-1] == "self-test FAILED"


@pytest.mark.parametrize("kind", ["xiao-s3-wio", "t-beam-sx1262"])
def test_a_board_that_is_sold_without_a_screen_passes_without_one(start, kind):
    board = start(SELF_TEST, board=kind)
    board.wiring.display.connected = False
    lines = self_test(board)
    assert lines[1].startswith("skipped screen") and lines[-1] == "self-test passed"


@both_radios
def test_the_self_test_finds_a_dead_oscillator(start, kind):
    board = start(SELF_TEST, board=kind)
    board.wiring.radio.oscillator_works = False
    assert self_test(board)[0].startswith("FAILED  radio: No oscillator")


@pytest.mark.parametrize(
    ("real", "flashed_as", "fault"),
    [
        ("ttgo-lora32-v2-tcxo", "ttgo-lora32-v2", "No oscillator"),
        ("ttgo-lora32-v3-tcxo", "ttgo-lora32-v2-tcxo", "No oscillator"),
        ("t-beam-sx1262", "t-beam", "Wrong radio. This board has an SX1262, not an SX1276"),
        ("t-beam", "t-beam-sx1262", "Wrong radio. This board has an SX1276, not an SX1262"),
    ],
)
def test_the_self_test_tells_editions_of_a_board_apart(start, folder, real, flashed_as, fault):
    board = start(SELF_TEST, board=real)
    (folder / "board.json").write_text(load_board(flashed_as).model_dump_json(exclude_none=True))
    assert self_test(board)[0].startswith(f"FAILED  radio: {fault}")


@pytest.mark.parametrize("on_level", [0, 1], ids=["V3.1", "V3.2"])
def test_both_editions_of_the_heltec_v3_measure_their_battery(start, on_level):
    board = start(board="heltec-lora32-v3")
    board.wiring.battery_mv, board.wiring.divider_on_level = 3960, on_level
    network = Network(board)
    board.run(20)
    assert network.messages(payloads.PLAIN)[0].battery_percent == 76
    assert 37 not in board.wiring.driven  # the divider would drain the battery


@pytest.mark.parametrize("role", ["anchor", "listen"])
def test_it_refuses_pings_where_their_rules_are_unchecked(start, role):
    board = start(role=role, region="AS923")
    board.run(10)
    assert shown(board).startswith("Not allowed") and "AS923" in shown(board) and not board.transmissions
