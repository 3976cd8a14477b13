"""Anchors where the demo model's gateways stand, so that its lookup can serve for them without training."""

import itertools
from dataclasses import replace

import numpy as np

import chirpfix
from chirpfix.core.paths import MODELS
from chirpfix.core.payloads import decode_record
from chirpfix.model.model import Model
from chirpfix.simulation.air import Air
from chirpfix.simulation.board import SimulatedBoard
from chirpfix.simulation.buttons import hold, turn_to
from chirpfix.simulation.floor import Floor
from chirpfix_core import layout
from chirpfix_core.fingerprint import Fingerprint
from chirpfix_core.records import RECORD_BYTES, encode_record
from tests.firmware.beacon.rig import BOARD_WITH, PING_KEY, fill_folder
from tests.firmware.beacon.tables import for_listening, padded

FLOOR = Floor()
HERE = "B/B502/3"


def listen_model():
    model = chirpfix.load(MODELS / "demo.cfx")
    anchors = {f"anchor:{name}": number for name, number in model.card.gateways.items()}
    return Model(for_listening(model.table), replace(model.card, gateways=anchors))


class Building:
    def __init__(self, folder, firmware, model, stack):
        self.boards, self.place = [], HERE
        self._folder, self._firmware, self._model, self._stack = folder, firmware, model, stack

    def board(self, name, key=PING_KEY, anchor=None, simulation=(), **contents):
        folder = fill_folder(self._folder / name, self._firmware, ping_key=key, anchor=anchor, **contents)
        options = {"seed": len(self.boards), **dict(simulation)}
        self.boards.append(self._stack.enter_context(SimulatedBoard(folder, **options)))
        return self.boards[-1]

    def listener(self, anchors_key=PING_KEY, region="EU868", **contents):
        """Switch on six anchors, with both radios, and a beacon with the largest lookup that fits."""
        model = self._model
        self.anchors = {
            name: self.board(
                name,
                anchors_key,
                model.card.gateways[f"anchor:{name}"],
                role="anchor",
                region=region,
                board=kind,
            )
            for name, kind in zip(FLOOR.gateways, itertools.cycle(BOARD_WITH.values()))
        }
        files = {"table": padded(model.table, layout.BEACON_BYTES), "places": model.card.places}
        beacon = self.board("beacon", region=region, **{"role": "listen", **files, **contents})
        rng, where = np.random.default_rng(0), lambda: FLOOR.points[self.place]
        self.air = Air(self.anchors, beacon, "beacon-1", where, positions=FLOOR.gateways, rng=rng)
        return beacon

    def on_flash(self, board, program):
        """Cut the beacon's power, run a program in place of its firmware, and give the last line printed."""
        board.cut_power()
        return run_program(self._folder / "beacon", program)

    def logged(self, board):
        log = bytes.fromhex(self.on_flash(board, READ_LOG))
        return [decode_record(log[at : at + RECORD_BYTES]) for at in range(0, len(log), RECORD_BYTES)]


READ_LOG = """
try:
    print(open("state/survey.log", "rb").read().hex())
except OSError:
    print()
"""


def run_program(folder, program):
    with SimulatedBoard(folder, program=f"{program}\nimport machine; machine.deepsleep(10**6)") as board:
        board.run(100, lambda: board.is_deep_asleep)
        return board.serial_output().splitlines()[-1]


def begin_visit(board, place):
    for words in ("Hold: pick a place", place, "> Start"):
        turn_to(board, words)
        hold(board)


def log_of(*visits, count=3):
    """A log with `count` fingerprints of each visit, given as its place's number."""
    heard = Fingerprint([(1, -90, 5), (2, -100, -3), (6, -71, 9)], 8666, 7)
    return b"".join(
        encode_record(tag, serial, place, heard)
        for tag, place in enumerate(visits, 1)
        for serial in range(count)
    )
