"""The heap that is left in the most demanding setups, so that growth is noticed in time."""

import re

import pytest

from chirpfix.simulation.buttons import hold
from chirpfix_core.layout import BEACON_BYTES
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.tables import padded, with_cells
from tests.firmware.listen.rig import listen_model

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


def test_a_lookup_with_many_cells_either_runs_or_is_named_unusable(start, folder):
    """Beside its table, each cell takes 20 bytes of heap. The fixture fails the test on any crash."""
    headlines = {}
    for kb, cells in ((32, 528), (40, 300), (40, 450), (40, 528), (40, 600), (40, 1100)):
        table = with_cells(listen_model().table, cells, kb * 1024)
        board = start(board="t-beam-sx1262", role="listen", report=True, table=table, places={"Hall": 1})
        Network(board)
        board.run(30)
        headlines[kb, cells] = board.screen_text()[0]
        for _ in range(2):
            board.press()
        hold(board)
        assert "Hall" in board.screen_text()
        board.cut_power()
    assert headlines[32, 528] == headlines[40, 300] == "No anchors"  # training makes up to 528 by default
    assert headlines[40, 1100] == "Unusable model"
