"""Draws the manual's screens of listen mode: `python -m tests.firmware.listen.pictures`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from chirpfix.core.micropython.compiler import compile_firmware
from chirpfix.simulation.board import host_target
from chirpfix.simulation.buttons import turn_to
from tests.firmware.beacon.rig import START_S
from tests.firmware.listen.rig import HERE, Building, begin_visit, listen_model


def draw(images, building):
    def take(board, name):
        (images / f"beacon-{name}.png").write_bytes(board.screen_png())

    beacon = building.listener()
    beacon.run(20)
    take(beacon, "listen")
    take(building.anchors["library"], "anchor")
    turn_to(beacon, "Listening")
    take(beacon, "listen-status")
    begin_visit(beacon, HERE)
    beacon.run(40)
    take(beacon, "listen-survey")
    for name in building.anchors:
        building.air.switch_off(name)
    turn_to(beacon, "Hold: report")
    beacon.run(10)
    take(beacon, "listen-no-anchors")
    building.on_flash(
        beacon,
        "with open('state/survey.log', 'wb') as f:\n for _ in range(4096): f.write(bytes(64))\nprint()",
    )
    beacon.power_on()
    beacon.run(START_S)
    turn_to(beacon, "Log full")
    take(beacon, "listen-full")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        compile_firmware(firmware := Path(folder, "firmware"), host_target())
        draw(
            Path(__file__).parents[3] / "docs" / "images",
            Building(Path(folder), firmware, listen_model(), stack),
        )
