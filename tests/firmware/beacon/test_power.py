"""What costs time and battery on a real board: reading flash, floating pins, and parts left switched on."""

import pytest

from chirpfix.provision.beacon.boards import board_names
from chirpfix.simulation.board import FirmwareStopped
from chirpfix.simulation.buttons import shown
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import both_radios

WITHOUT_MAIN = "from beacon.start import start\nstart()"
WITHOUT_HOLDS = """
from beacon.hardware import Hardware
Hardware._hold_outputs = lambda self, hold: None
import main
"""
FAILING_WHILE_RECEIVING = """
from drivers.sx1262 import Sx1262
from drivers.sx1276 import Sx1276
Sx1262.take = Sx1276.take = lambda self: self.fail()
import main
"""
SHOWING_A_FRAME = """
import micropython
from beacon.boot.bring_up import open_board, open_display
from beacon.screen.canvas import Canvas
canvas = Canvas(open_display(open_board()), False)

def allocated_by(*calls):
    before = micropython.mem_total()
    for call in calls:
        call()
    return micropython.mem_total() - before

print(allocated_by(canvas.show) - allocated_by(canvas.off, canvas.off, canvas.off))  # three messages each
"""


def test_main_cuts_the_flash_reads_of_a_start(start, demo):
    reads = []
    for simulation in ({}, {"program": WITHOUT_MAIN}):
        board = start(simulation, **demo.files)
        board.run(10, lambda board=board: board.wiring.display.is_lit)
        reads.append(board.flash.reads)
        board.cut_power()
    assert 0 < reads[0] < reads[1] / 10


@both_radios
def test_pages_turned_during_an_exchange_load_nothing_and_lose_no_downlink(start, demo, kind):
    board = start(board=kind, network="ttn", **demo.files)
    network = Network(board, timing="ttn")
    network.commands = b"\x06"
    for _ in range(2):  # the join, and an uplink that is answered with a MAC command
        uplink, reads, pages = board.next_transmission(20), board.flash.reads, set()
        while board.now_s < uplink.end_s + 4.7:
            board.press()
            pages.add(board.screen_text()[0])
        count = len(board.wiring.radio.received)
        assert board.run(1, lambda count=count: len(board.wiring.radio.received) > count)
        assert len(pages) == 3 and board.flash.reads == reads


@pytest.mark.parametrize("kind", board_names())
def test_every_board_works_in_the_dark_and_keeps_its_radio_asleep(start, kind):
    board = start(board=kind, mode="tracker", interval_s=900)
    network = Network(board)
    board.run(100)
    network.commands = b"\x06"
    board.run(2000)
    wiring = board.wiring
    assert len(network.downlinks) == 3 and wiring.radio.received == network.downlinks
    assert board.is_deep_asleep and wiring.radio.is_asleep
    off = [wiring.radio_pins[name] for name in ("tcxo_enable", "rx_enable") if name in wiring.radio_pins]
    assert wiring.driven == {wiring.radio_pins["cs"]: 1, wiring.radio_pins["reset"]: 1} | dict.fromkeys(
        off, 0
    )
    assert not getattr(wiring.radio, "ignored_commands", 0)


@pytest.mark.parametrize(
    ("program", "works"), [("import main", True), (WITHOUT_HOLDS, False)], ids=["held", "not"]
)
def test_an_s3_needs_its_pins_held_in_light_sleep(start, program, works):
    board = start({"program": program}, board="heltec-lora32-v3", mode="tracker", interval_s=60)
    network = Network(board)
    board.run(200)
    board.press()
    assert (len(network.uplinks) == 4 and "Joined" in shown(board)) == works


@pytest.mark.parametrize("kind", ["heltec-lora32-v3", "xiao-s3-wio"])  # with their buttons on GPIO 0 and 21
def test_an_s3_is_woken_by_its_button_and_not_by_the_pull_of_its_pad(start, kind):
    board = start(board=kind, mode="tracker", interval_s=900)
    Network(board)
    board.run(600)
    assert board.is_deep_asleep and len(board.starts) == 1
    board.press()
    assert board.run(5, lambda: board.wiring.display.is_lit)


@both_radios
def test_a_fault_puts_the_radio_to_sleep(start, kind):
    board = start({"program": FAILING_WHILE_RECEIVING}, board=kind)
    board.may_crash = True
    board.run(15)
    assert shown(board).startswith("Firmware error") and board.wiring.radio.is_asleep
    board.run(400)
    assert board.is_deep_asleep and board.wiring.radio.is_asleep


@both_radios
def test_so_does_a_fault_before_the_radio_was_set_up(start, kind):
    board = start(board=kind, interval_s=1)
    board.run(400)
    assert board.is_deep_asleep and board.wiring.radio.is_asleep


@both_radios
@pytest.mark.parametrize("interval_s", [60, 170, 520])  # the last two just allow each chip its deep sleep
def test_a_tracker_never_draws_more_than_a_dark_handheld(start, demo, folder, kind, interval_s):
    drawn = {}
    for mode in ("handheld", "tracker"):
        board = start(board=kind, mode=mode, interval_s=interval_s, **demo.files)
        Network(board)
        board.run(330)
        board.next_transmission(2 * interval_s)
        start_s, before_mas = board.now_s, board.charge_mas
        for _ in range(4):
            board.next_transmission(2 * interval_s)
        drawn[mode] = (board.charge_mas - before_mas) / (board.now_s - start_s)
        board.cut_power()
        (folder / "state" / "flash.img").unlink()
    assert drawn["tracker"] <= 1.02 * drawn["handheld"]


def test_showing_a_frame_does_not_copy_it(start):
    board = start({"program": SHOWING_A_FRAME})
    with pytest.raises(FirmwareStopped):
        board.run(10)
    assert abs(int(board.serial_output())) < 512
