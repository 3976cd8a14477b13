from contextlib import ExitStack

import pytest

from chirpfix.core.micropython.compiler import compile_firmware
from chirpfix.simulation.board import SimulatedBoard, host_target
from tests.firmware.beacon.rig import DemoSite, fill_folder


@pytest.fixture(scope="session")
def firmware(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firmware")
    compile_firmware(folder, host_target())
    return folder


@pytest.fixture(scope="session")
def demo():
    return DemoSite()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "device"


@pytest.fixture
def start(firmware, folder):
    """Switch a board on: `simulation` goes to SimulatedBoard, the rest to `fill_folder`. None may crash,
    unless the test sets its `may_crash`.
    """
    with ExitStack() as stack:
        boards = []

        def start(simulation=(), **contents):
            fill_folder(folder, firmware, **contents)
            boards.append(stack.enter_context(SimulatedBoard(folder, **dict(simulation))))
            return boards[-1]

        yield start
        for board in boards:
            _, crashed, details = board.serial_output().partition("Traceback")
            assert getattr(board, "may_crash", False) or not crashed, details[:1500]
