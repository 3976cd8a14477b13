"""The installation at a beacon's start, with power cuts in its last steps and with a full flash."""

import shutil

import pytest

from benchmarks.fleet_update import DEMO_TABLE
from chirpfix.core.updates import compress_contents, encode_package
from chirpfix.provision.beacon.contents import site_places
from chirpfix.simulation.board import SimulatedBoard
from chirpfix.simulation.flashing import flash_folder
from chirpfix_core import updates
from tests.updates.rig import compressible

NEW_FILES = (compressible(), b"1\tElsewhere\n")
FILL_THE_FLASH = """
import os
if "ballast-0" not in os.listdir():
    try:
        for number in range(1000):
            with open(f"ballast-{number}", "wb") as file:
                file.write(bytes(8000))
    except OSError:
        os.remove("ballast-1")
import main
"""
FAILING_WITH_THE_NEW_MODEL = """
import machine, time
from chirpfix_core.lookup import Lookup
def follow(self, *arguments, follow=Lookup.follow):
    if self.table[-4:] == {end!r}:
        {trouble}
    return follow(self, *arguments)
Lookup.follow = follow
import main
"""


@pytest.fixture
def folder(site, tmp_path):
    folder = flash_folder(site, tmp_path / "parcel", "parcel")
    (folder / updates.COMPLETE_FILE).write_bytes(encode_package(7, compress_contents(*NEW_FILES)))
    return folder


def files_of(board):
    return board.read_file("lookup.bin"), board.read_file("places.txt")


def run_to_next_write(board):
    """False if the installer restarts the board first."""
    written_at = board.flash.busy_until_s
    board.run(60, lambda: board.flash.busy_until_s > written_at or len(board.starts) > 1)
    return len(board.starts) == 1


def test_the_lookup_and_the_places_switch_together(site, folder, tmp_path):
    with SimulatedBoard(shutil.copytree(folder, tmp_path / "uncut")) as board:
        writes = sum(iter(lambda: run_to_next_write(board), False))
    left_by_cuts = set()
    for cut in range(writes - 7, writes + 1):
        with SimulatedBoard(shutil.copytree(folder, tmp_path / f"cut-{cut}")) as board:
            assert all(run_to_next_write(board) for _ in range(cut))
            board.cut_power()
            left_by_cuts.add(files_of(board))
            board.power_on()
            assert board.next_transmission(60) and files_of(board) == NEW_FILES
            board.run(2)
            assert board.screen_text()  # whoever switched it on sees it start
    assert (NEW_FILES[0], site_places(site)) in left_by_cuts  # one cut did fall between the two renames


def test_a_beacon_with_a_full_flash_keeps_its_old_model(site, folder):
    with SimulatedBoard(folder, program=FILL_THE_FLASH) as board:
        assert board.next_transmission(120)
        assert files_of(board) == (DEMO_TABLE, site_places(site))
        assert board.read_file(updates.RESULT_FILE) == bytes([0, 0, 0, 7, updates.NO_SPACE])
        assert board.read_file("lookup.bin.new") is None


@pytest.mark.parametrize(
    ("trouble", "state"),
    [
        ("bytearray(1_000_000)", updates.NO_MEMORY),
        ("1 // 0", updates.UNUSABLE),
        ("machine.reset()", updates.UNUSABLE),  # as after a crash of the processor
        ("time.sleep_ms(1_000_000)", updates.UNUSABLE),  # until the watchdog fires
    ],
)
def test_a_model_that_fails_its_trial_is_not_installed(site, folder, trouble, state):
    program = FAILING_WITH_THE_NEW_MODEL.format(trouble=trouble, end=NEW_FILES[0][-4:])
    with SimulatedBoard(folder, program=program) as board:
        assert board.next_transmission(200)
        assert files_of(board) == (DEMO_TABLE, site_places(site))
        assert board.read_file(updates.RESULT_FILE) == bytes([0, 0, 0, 7, state])
        board.run(2)
        assert board.screen_text()[0] == "Update refused"
        board.press()
        assert board.screen_text()[0] == "Joining"  # the position page, which needs a model


def test_a_kernel_that_cannot_be_loaded_fails_the_trial_too(folder):
    (folder / "lookup.bin").unlink()
    (folder / "chirpfix_core" / "kernel.mpy").write_bytes(b"")
    with SimulatedBoard(folder) as board:
        assert board.next_transmission(30) and "Traceback" not in board.serial_output()
        assert board.read_file(updates.RESULT_FILE) == bytes([0, 0, 0, 7, updates.UNUSABLE])


def test_a_fault_of_the_board_is_not_blamed_on_the_model(folder):
    with SimulatedBoard(folder) as board:
        board.wiring.radio.connected = False
        board.run(20)
        assert board.screen_text()[0] == "No radio"
        board.wiring.radio.connected = True
        board.press()
        assert board.next_transmission(60) and files_of(board) == NEW_FILES
