"""A beacon board without hardware: the real firmware on MicroPython's unix port, against models of its chips.

with SimulatedBoard(folder) as board:      # a folder as flashing fills it, compiled for `host_target()`
    uplink = board.next_transmission(60)   # runs until the beacon begins to send
    board.offer(Packet.downlink(frame, uplink.end_s + 5, uplink.frequency_hz, uplink.sf))
    board.run(10)
    board.press(LONG_PRESS_S)
    print(board.screen_text())
"""

from chirpfix.simulation.board.board import LONG_PRESS_S, SimulatedBoard
from chirpfix.simulation.board.process import FirmwareStopped, host_target
from chirpfix.simulation.board.radio import Packet

__all__ = ["LONG_PRESS_S", "FirmwareStopped", "Packet", "SimulatedBoard", "host_target"]
