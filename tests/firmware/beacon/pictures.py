"""Draws the manual's screens from the firmware: `python -m tests.firmware.beacon.pictures`."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from chirpfix.core.micropython.compiler import compile_firmware
from chirpfix.simulation.board import SimulatedBoard, host_target
from chirpfix.simulation.buttons import hold, turn_to
from chirpfix_core.fingerprint import Fingerprint
from tests.firmware.beacon.network import Network
from tests.firmware.beacon.rig import START_S, DemoSite, fill_folder
from tests.firmware.beacon.tables import outdoors


def draw(images, firmware):
    def take(board, name):
        (images / f"beacon-{name}.png").write_bytes(board.screen_png())

    @contextmanager
    def beacon(**contents):
        with (
            tempfile.TemporaryDirectory() as folder,
            SimulatedBoard(fill_folder(Path(folder), firmware, network="ttn", **contents)) as board,
        ):
            yield board, Network(board, timing="ttn", late=True)

    def locate(board, network, fingerprint):
        board.run(30)
        network.fingerprint = fingerprint
        hold(board)
        board.run(20)

    demo = DemoSite()
    places = {path.replace("B502", "Küche"): number for path, number in demo.model.card.places.items()}
    with beacon(table=demo.model.table, places=places) as (board, network):
        locate(board, network, demo.fingerprint("B/B502/3"))
        take(board, "position")
        hold(board)
        board.run(3)
        take(board, "waiting")
        locate(board, network, Fingerprint([(1, -40, 12), (2, -125, -15)], 8681, 7))
        take(board, "unknown")
        turn_to(board, "Joined")
        take(board, "status")
        turn_to(board, "Survey")
        take(board, "survey")
        hold(board)
        turn_to(board, "B/Küche/3")
        take(board, "survey-place")
        hold(board)
        take(board, "survey-start")
        hold(board)
        board.run(72)
        take(board, "survey-burst")
    with beacon(table=outdoors(demo.model.table, 51.2194, 4.4025)) as (board, network):
        locate(board, network, demo.fingerprint("A/A501/2"))
        take(board, "coordinates")
    with beacon() as (board, network):
        network.in_range = False
        board.run(100)
        take(board, "no-answer")
    with beacon() as (board, network):
        board.run(20)
        turn_to(board, "No model")
        take(board, "no-model")
    with beacon() as (board, network):
        board.wiring.radio.connected = False
        board.run(START_S)
        take(board, "no-radio")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as compiled:
        compile_firmware(Path(compiled), host_target())
        draw(Path(__file__).parents[3] / "docs" / "images", Path(compiled))
