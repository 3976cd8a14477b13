"""Whatever goes wrong from power-on is shown, and no model stops a beacon from sending."""

import pytest

from chirpfix.core.updates import decode_status
from chirpfix.simulation.board import FirmwareStopped
from chirpfix.simulation.buttons import shown
from chirpfix_core import payloads, updates
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import START_S
from tests.firmware.beacon.tables import for_listening
from tests.firmware.beacon.test_hardware import SELF_TEST, self_test

KERNEL_LAST = """
table = bytearray(40 * 1024)
import beacon.boot.assemble, beacon.screen.status_page, beacon.screen.survey_page
import chirpfix_core.kernel
"""
BREAKING = "open({!r}, 'w').close()\n"
SHORT_OF_MEMORY_AT_A_FIX = """
from chirpfix_core.lookup import Lookup
Lookup.follow = lambda *arguments: bytearray(1_000_000)
import main
"""


class Statuses(Network):
    def answer(self, uplink, data):
        if data.port != updates.PORT:
            super().answer(uplink, data)

    def reported(self):
        statuses = [decode_status(data.payload) for _, data in self.uplinks if data.port == updates.PORT]
        return statuses[-1].state, statuses[-1].model is not None

    def kinds(self):
        return [data.payload[0] & 15 for _, data in self.uplinks if data.port == payloads.PORT]


def test_a_simulated_board_has_no_room_for_the_kernel_after_the_application(start):
    board = start({"program": KERNEL_LAST})
    board.may_crash = True
    with pytest.raises(FirmwareStopped, match="no executable memory"):
        board.run(10)


def test_a_missing_model_is_named(start):
    board = start()
    board.run(START_S)
    board.press()
    board.press()
    assert shown(board).startswith("No model")


@pytest.mark.parametrize(
    ("fault", "role", "state", "advice"),
    [
        ("damaged", "echo", updates.UNUSABLE, "Damaged"),
        ("too large", "listen", updates.NO_MEMORY, "Too large"),
        ("no kernel", "echo", updates.UNUSABLE, "Damaged"),
        ("small heap", "echo", updates.NO_MEMORY, "Too large"),
        ("at a fix", "listen", updates.NO_MEMORY, "Too large"),
    ],
)
def test_a_beacon_whose_model_fails_sends_and_says_so(start, demo, fault, role, state, advice):
    good = demo.files["table"] if role == "echo" else for_listening(demo.files["table"])
    table = {"damaged": b"not a lookup", "too large": bytes(300_000)}.get(fault, good)
    simulation = {
        "no kernel": {"program": BREAKING.format("chirpfix_core/kernel.mpy") + "import main"},
        "small heap": {"heap_bytes": 170 * 1024},
        "at a fix": {"program": SHORT_OF_MEMORY_AT_A_FIX},
    }.get(fault, {})
    board = start(simulation, table=table, role=role, report=True, mode="tracker", interval_s=600)
    board.may_crash = True
    network = Statuses(board)
    board.run(15)
    assert shown(board).startswith(f"Unusable model {advice}")
    board.run(1400)
    assert network.kinds() == [payloads.PLAIN] * 3 and network.reported() == (state, False)
    assert board.serial_output().count("Traceback") == 1  # it does not try the model at every waking


def test_a_model_that_was_set_aside_is_tried_again_at_power_on(start, demo, folder):
    board = start(table=b"not a lookup")
    board.may_crash = True
    network = Statuses(board)
    board.run(60)
    board.cut_power()
    (folder / "lookup.bin").write_bytes(demo.files["table"])
    board.power_on()
    board.run(400)
    assert network.reported() == (updates.IDLE, True)


@pytest.mark.parametrize(
    "module", ["beacon/app.mpy", "beacon/boot/loader.mpy", "chirpfix_core/lorawan/mac.mpy"]
)
def test_code_that_cannot_be_loaded_is_shown(start, demo, module):
    board = start({"program": BREAKING.format(module) + "import main"}, **demo.files)
    board.may_crash = True
    board.run(10)
    assert shown(board).startswith("Firmware error ValueError")


def test_without_its_pins_a_board_says_so_on_the_serial_port_and_spares_its_battery(start, demo):
    board = start({"program": BREAKING.format("board.json") + "import main"}, **demo.files)
    board.run(25)
    assert board.serial_output().startswith("Bad settings: board.json is missing or wrong.")
    awake_ma = board.charge_mas / 25
    board.run(3600)
    assert board.charge_mas / 3625 < awake_ma / 10 and len(board.starts) > 5


def test_the_self_test_fails_where_the_start_would(start, demo):
    lines = self_test(start(SELF_TEST | {"heap_bytes": 170 * 1024}, **demo.files))
    assert [line.split()[0] for line in lines[:2]] == ["ok", "ok"]
    assert lines[2].startswith("FAILED  start: MemoryError") and lines[3:] == ["self-test FAILED"]
