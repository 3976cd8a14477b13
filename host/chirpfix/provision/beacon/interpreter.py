"""Making sure that a board runs a MicroPython that the firmware can use."""

import logging
import re
from pathlib import Path

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon import image as images
from chirpfix.provision.beacon.ports import reach_prompt
from chirpfix.provision.beacon.programs import Programs

OLDEST = (1, 23)

_ASK_VERSION = (
    "import sys; print(sys.implementation.name, sys.implementation.version[:2], sys.implementation)"
)
_OTHER_CHIP = re.compile(r"ESP32-?[SCHP]\d|ESP8266|RP2\d+")
_FAST_BAUD = "460800"

log = logging.getLogger(__name__)


def has_micropython(programs: Programs) -> bool:
    if not reach_prompt(programs.port):
        return False
    answer = programs.mpremote("exec", _ASK_VERSION)
    if chip := _OTHER_CHIP.search(answer):
        raise ChirpfixError(
            f"The board on {programs.port} has an {chip[0]}. Beacons need the original ESP32."
        )
    version = re.match(r"micropython \((\d+), (\d+)\)", answer)
    return version is not None and (int(version[1]), int(version[2])) >= OLDEST


def install_micropython(programs: Programs, image: Path, scratch: Path, erase: bool) -> None:
    """Write the image. MicroPython's files are kept if there are any: a silent board may be a beacon."""
    erase = erase or not _has_files(programs, scratch / "superblocks.bin")
    log.info("Installing %s%s.", image.name, ", after erasing the board" if erase else "; its files are kept")
    write = ["write-flash", *(["--erase-all"] if erase else []), hex(images.IMAGE_ADDRESS)]
    programs.esptool("--baud", _FAST_BAUD, *write, image.absolute())
    if not programs.dry_run and not reach_prompt(programs.port, just_reset=True):
        raise ChirpfixError(
            f"MicroPython was written, but does not answer on {programs.port}. "
            "Press the board's reset button and flash again."
        )


def _has_files(programs: Programs, dump: Path) -> bool:
    programs.esptool("read-flash", hex(images.FILES_ADDRESS), "0x2000", dump)
    return not programs.dry_run and b"littlefs" in dump.read_bytes()  # in one of the first two blocks
