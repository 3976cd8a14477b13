"""The heap that is left in the most demanding setups, so that growth is noticed in time."""

import re

import pytest

from chirpfix.core.micropython.compiler import ESP32, compile_firmware
from chirpfix.core.paths import FIRMWARE
from chirpfix.simulation.buttons import hold
from chirpfix_core.layout import BEACON_BYTES, beacon_room
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.tables import padded, with_cells
from tests.firmware.listen.rig import listen_model

MAX_KERNEL_BYTES = 30 * 1024  # the largest with which an emulated ESP32 has run the largest lookup
REPORTING_THE_HEAP = """
import gc, machine
def lightsleep(ms, sleep=machine.lightsleep):
    gc.collect()
    spare = bytearray(4096)  # in one piece: an open file takes 1.2 kB, and an update opens three
    print("free", gc.mem_free() + len(spare))
    sleep(ms)
machine.lightsleep = lightsleep
import main
"""


def test_the_kernel_fits_an_esp32(tmp_path):
    """On that chip machine code and the heap share memory, which they do not on a simulated board."""
    compile_firmware(tmp_path, ESP32, FIRMWARE / "chirpfix_core")
    assert (tmp_path / "kernel.mpy").stat().st_size <= MAX_KERNEL_BYTES


@pytest.mark.parametrize("kind", ["t-beam", "t-beam-sx1262"])  # they have the most drivers
@pytest.mark.parametrize("role", ["echo", "listen"])
def test_the_largest_lookup_leaves_room_to_work(start, demo, kind, role):
    model = demo.model if role == "echo" else listen_model()
    files = {"table": padded(model.table, BEACON_BYTES), "places": model.card.places}
    board = start({"program": REPORTING_THE_HEAP}, board=kind, role=role, report=True, **files)
    network = Network(board)
    network.commands = b"\x06"
    network.fingerprint = demo.fingerprint("B/B502/3") if role == "echo" else None
    board.run(40)
    assert board.screen_text()[0] == ("B502" if role == "echo" else "No anchors")
    board.press()
    board.press()
    hold(board)
    board.run(330)
    free = [int(text) for text in re.findall(r"^free (\d+)", board.serial_output(), re.MULTILINE)]
    print(role, kind, "least free:", min(free))
    assert network.uplinks and min(free) > 8 * 1024


@pytest.mark.parametrize("cells", [365, 528, 800, 1050])
def test_the_largest_lookup_that_flashing_accepts_runs(start, cells):
    """In the fullest setup. The fixture fails the test on any crash."""
    table = with_cells(listen_model().table, cells, beacon_room(cells))
    assert beacon_room(cells) - 100 < len(table) <= beacon_room(cells)
    assert headline_in_the_fullest_setup(start, table) == "No anchors"


@pytest.mark.parametrize("cells", [450, 528, 600, 1100])
def test_a_larger_one_runs_or_is_named_unusable(start, cells):
    table = with_cells(listen_model().table, cells, BEACON_BYTES)
    headline = headline_in_the_fullest_setup(start, table, may_crash=True)
    assert headline == "Unusable model" or (headline == "No anchors" and cells < 1100)


def headline_in_the_fullest_setup(start, table, may_crash=False):
    board = start(board="t-beam-sx1262", role="listen", report=True, table=table, places={"Hall": 1})
    board.may_crash = may_crash
    Network(board)
    board.run(30)
    headline = board.screen_text()[0]
    for _ in range(2):
        board.press()
    hold(board)
    assert "Hall" in board.screen_text()
    return headline
