"""Making sure that a board has the expected chip, and runs a MicroPython that the firmware can use."""

import logging
import re
from pathlib import Path

import esptool  # type: ignore[import-untyped]
from esptool.logger import log as esptool_log  # type: ignore[import-untyped]

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon import image as images
from chirpfix.provision.beacon.chips import Chip
from chirpfix.provision.beacon.ports import Port
from chirpfix.provision.beacon.programs import Programs

MIN_VERSION = (1, 23)
SAME_FILES_SINCE = (1, 26)  # earlier ones size their file system otherwise, so ours may not mount it

_ASK_VERSION = (
    "import os, sys; print(sys.implementation.name, sys.implementation.version[:2], os.uname().machine)"
)
_PROCESSOR = re.compile(r"with (ESP32(?:-?[SCHP]\d+)?|ESP8266|RP2\d+)")
_FAST_BAUD = "460800"

log = logging.getLogger(__name__)


def micropython_version(programs: Programs, chip: Chip) -> tuple[int, int] | None:
    """None if the board has no MicroPython that can load the firmware."""
    if not programs.port.reach_prompt():
        return None
    answer = programs.mpremote("exec", _ASK_VERSION)
    if found := _PROCESSOR.search(answer):
        _check_chip(programs.port, found[1], chip)
    numbers = re.match(r"micropython \((\d+), (\d+)\)", answer)
    version = (int(numbers[1]), int(numbers[2])) if numbers else (0, 0)
    return version if version >= MIN_VERSION else None


def install_micropython(programs: Programs, chip: Chip, image: Path, scratch: Path, erase: bool) -> None:
    """Write the image. MicroPython's files are kept if there are any: a silent board may be a beacon."""
    if not programs.dry_run:
        _check_chip(programs.port, _enter_bootloader(programs.port), chip)
    erase = erase or not _has_files(programs, chip, scratch / "superblocks.bin")
    log.info("Installing %s%s.", image.name, ", after erasing the board" if erase else "; its files are kept")
    write = ["write-flash", *(["--erase-all"] if erase else []), hex(chip.image_address)]
    programs.esptool(chip, "--baud", _FAST_BAUD, *write, image.absolute())
    if not programs.dry_run and not programs.port.await_first_prompt():
        raise ChirpfixError(
            f"MicroPython was written, but does not answer on {programs.port}. "
            "Press the board's reset button and flash again."
        )


def _enter_bootloader(port: Port) -> str:
    """Returns the name of the chip. A chip's own USB port vanishes on the way, so that gets a second try."""
    esptool_log.set_verbosity("silent")
    for _ in range(2 if port.is_native else 1):
        try:
            with port.open() as line:
                return str(esptool.detect_chip(line).CHIP_NAME)
        except (
            esptool.FatalError,
            OSError,
            StopIteration,
        ):  # the last is how it says that a chip fell silent
            port.follow()
    raise ChirpfixError(
        f"No ESP32 answers on {port}. Flash again while holding the board's BOOT or PRG button."
    )


def _check_chip(port: Port, found: str, expected: Chip) -> None:
    if found.replace("-", "") != expected.title.replace("-", ""):
        raise ChirpfixError(
            f"The board on {port} has an {found}, but the board that you named has an {expected.title}. "
            "Check --board (BOARD= for make)."
        )


def _has_files(programs: Programs, chip: Chip, dump: Path) -> bool:
    # It stays in the bootloader, since starting its old firmware could change its port again.
    programs.esptool(chip, "--after", "no-reset", "read-flash", hex(images.FILES_ADDRESS), "0x2000", dump)
    return not programs.dry_run and b"littlefs" in dump.read_bytes()  # in one of the first two blocks
