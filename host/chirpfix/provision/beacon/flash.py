"""`chirpfix flash`, from the port to the self-test."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.micropython.compiler import ESP32, Target
from chirpfix.provision.beacon import image as images
from chirpfix.provision.beacon.boards import Board
from chirpfix.provision.beacon.chips import Chip
from chirpfix.provision.beacon.contents import (
    build_beacon_folder,
    check_choices,
    check_role,
    check_scanning,
    site_lookup,
    with_chip,
)
from chirpfix.provision.beacon.identity import identify
from chirpfix.provision.beacon.interpreter import SAME_FILES_SINCE, install_micropython, micropython_version
from chirpfix.provision.beacon.inventory import record_flashing
from chirpfix.provision.beacon.ports import find_port
from chirpfix.provision.beacon.programs import Programs
from chirpfix.provision.beacon.transfer import Inventory, copy_changes, inventory_script
from chirpfix.site import Site
from chirpfix.site.registers.devices import Device
from chirpfix.site.registers.roles import anchor_numbers
from chirpfix_core.settings import DEFAULTS, PLACES_FILE

_SELF_TEST = "from beacon import selftest; selftest.run()"
_FAULTY_PART = re.compile(r"FAILED  (radio|screen): (?!\w*Error)")  # an exception is the software's fault

log = logging.getLogger(__name__)


class SelfTestFailed(ChirpfixError):
    """The board has its identity and its files, but one of its parts does not work."""


class CannotStart(SelfTestFailed):
    """The radio and the screen work, but the application does not."""

    def __init__(self, message: str, has_log: bool) -> None:
        super().__init__(message)
        self.has_log = has_log


@dataclass(frozen=True)
class Request:
    """`choices` are the firmware's settings to change; the board keeps the others that it has."""

    board: Board
    port: str | None = None
    name: str | None = None
    choices: Mapping[str, Any] = field(default_factory=dict)
    image: Path | None = None
    erase: bool = False
    replace: bool = False


def flash(site: Site, request: Request) -> Device:
    """Install or update one board, test it, start it, and return the device that it is.

    A board keeps its own MicroPython unless the firmware cannot start on that.
    """
    check_request(site, request)
    chip = request.board.processor
    programs = Programs(request.port or find_port(chip))
    programs.port.open().close()
    with TemporaryDirectory(prefix="chirpfix-") as temporary:  # only its owner can read the key in it
        scratch = Path(temporary)
        log.info("Looking at the board on %s.", programs.port)
        version = None if request.erase else micropython_version(programs, chip)
        if version:
            try:
                return _install_firmware(site, request, programs, scratch)
            except CannotStart as failure:
                _check_replaceable(failure, version, chip)
                log.warning("The firmware cannot start on the board's own MicroPython %d.%d.", *version)
        image = request.image or images.official_image(chip)
        install_micropython(programs, chip, image, scratch, request.erase)
        return _install_firmware(site, request, programs, scratch)


def _check_replaceable(failure: CannotStart, version: tuple[int, int], chip: Chip) -> None:
    """Raise unless our release of MicroPython could help, and would cost the board none of its files."""
    own = "{}.{}".format(*version)
    if f"-v{own}." in chip.release:
        raise failure
    if version < SAME_FILES_SINCE or failure.has_log:
        raise SelfTestFailed(
            f"{failure} Its MicroPython {own} may be the cause. --erase replaces that, and wipes the board: "
            "pull any survey log first."
        )


def _install_firmware(site: Site, request: Request, programs: Programs, scratch: Path) -> Device:
    found = Inventory.model_validate_json(programs.mpremote("run", inventory_script(scratch)))
    target = Target.reported_as(found.mpy)
    kept = {key: value for key, value in found.settings.items() if key in DEFAULTS}
    choices = {**kept, **request.choices}
    role = choices.get("role", DEFAULTS["role"])
    check_role(site, role)
    check_scanning("this board", choices, None)  # before a new board is registered
    if request.choices.get("report") and role != "listen":
        raise ChirpfixError("Only a listening beacon reports its position: add --role listen.")
    noun = "anchor" if role == "anchor" else "beacon"
    device = identify(site, found, request.name, request.replace, noun)
    folder = scratch / "beacon"
    model = build_beacon_folder(folder, site, device, request.board, target, choices)
    places = (folder / PLACES_FILE).read_bytes()
    copy_changes(programs, folder, found, scratch)
    is_new = device.board is None
    device = record_flashing(
        site,
        device.name,
        chip_id=found.chip_id,
        board=request.board.name,
        model=model,
        places=places,
        settings=with_chip(choices, request.board),
        chosen=request.choices,
    )
    if (is_new or kept.get("role") == "anchor") and role != "anchor" and site.settings.network != "builtin":
        log.warning("The network does not know this key yet. Register it: see `chirpfix beacon export`.")
    _self_test(programs, f"{noun.title()} {device.name}", request.board, found)
    if role == "anchor":
        log.info("Anchor %s is pinging. Fix it in its place before the survey.", device.name)
    else:
        carrying = f"model {model}" if model else "no model yet: survey, train, then push or flash the model"
        log.info("Beacon %s (DevEUI %s) is in %s mode, with %s.", device.name, device.dev_eui, role, carrying)
    return device


def _self_test(programs: Programs, title: str, board: Board, found: Inventory) -> None:
    report = programs.mpremote("exec", _SELF_TEST).strip()
    programs.mpremote("reset")
    print(report)
    failed = f"{title} is installed, but failed its self-test."
    if _FAULTY_PART.search(report):
        raise SelfTestFailed(f"{failed} Is the board a {board.title}?")
    if not report.endswith("self-test passed"):
        advice = " Train a smaller model, with a lower --max-kb." if "MemoryError" in report else ""
        raise CannotStart(f"{failed} The firmware cannot start as it should.{advice}", found.log_bytes > 0)


def print_commands(site: Site, request: Request) -> None:
    """What `flash` runs for a blank board. This opens no port, downloads nothing and registers nothing."""
    check_request(site, request)
    chip = request.board.processor
    programs = Programs(request.port or "PORT", dry_run=True)
    placeholder = Device(0, request.name or "beacon", "0" * 16, "0" * 16, "0" * 32, None, None, None, False)
    with TemporaryDirectory(prefix="chirpfix-") as temporary:
        scratch = Path(temporary)
        origin = request.image or images.official_url(chip)
        print(f"# If the board has no MicroPython yet. The image is {origin}")
        image = request.image or images.cached_path(chip)
        install_micropython(programs, chip, image, scratch, request.erase)
        print("# Ask the board for its architecture, its identity and the hashes of its files.")
        programs.mpremote("run", inventory_script(scratch))
        print(
            f"# Compile each module with mpy-cross -march={ESP32.architecture}, and copy those that differ."
        )
        build_beacon_folder(scratch / "beacon", site, placeholder, request.board, ESP32, request.choices)
        copy_changes(programs, scratch / "beacon", Inventory(chip_id="", mpy=0, free_bytes=2**21), scratch)
    print("# Test the radio, the screen and the application, and start.")
    programs.mpremote("exec", _SELF_TEST)
    programs.mpremote("reset")


def check_request(site: Site, request: Request) -> None:
    """Refuse what can be refused before a board is touched."""
    check_choices(request.choices)
    check_role(site, request.choices.get("role", "echo"))
    # Otherwise only the board knows its role.
    if "role" in request.choices or request.choices.get("scan") == "wifi" or not anchor_numbers(site):
        table = site_lookup(site, request.choices.get("role", "echo"))
        check_scanning("this board", with_chip(request.choices, request.board), table)
    if request.image:
        images.check_image(request.image.read_bytes(), request.image, request.board.processor)
