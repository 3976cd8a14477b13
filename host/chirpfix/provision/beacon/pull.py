"""`chirpfix beacon pull`: a listening beacon's survey log, from the board into the site."""

import base64
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from chirpfix.core.errors import ChirpfixError
from chirpfix.provision.beacon.identity import held_by
from chirpfix.provision.beacon.ports import find_port
from chirpfix.provision.beacon.programs import Programs
from chirpfix.provision.beacon.transfer import DIGEST, Inventory, inventory_script, write_script
from chirpfix.site import Site
from chirpfix.site.messages.fingerprints import Stored, store_log
from chirpfix_core.settings import LOG_FILE

_TIMEOUT_S = 300  # a full log takes about 35 s at 115,200 baud

# These run on the board.
_READ = """
import binascii
print(digest(LOG))
with open(LOG, "rb") as file:
    while chunk := file.read(768):
        print(binascii.b2a_base64(chunk).decode(), end="")
"""
_DELETE = """
if digest(LOG) != STORED:
    raise OSError("the log has changed. Pull again.")
os.remove(LOG)
"""

log = logging.getLogger(__name__)


def pull(site: Site, port: str | None) -> Stored:
    programs = Programs(port or find_port())
    if not programs.port.reach_prompt():
        raise ChirpfixError(f"No beacon answers on {programs.port}.")
    try:
        return pull_with(site, lambda script: programs.mpremote("run", script, seconds=_TIMEOUT_S))
    finally:
        with suppress(ChirpfixError):  # a board that was unplugged starts again by itself
            programs.mpremote("reset")


def pull_with(site: Site, run: Callable[[Path], str]) -> Stored:
    """`run` runs a script on the board, and gives what it printed. The log goes only once it is stored."""
    with TemporaryDirectory(prefix="chirpfix-") as temporary:
        scratch = Path(temporary)
        found = Inventory.model_validate_json(run(inventory_script(scratch)))
        if (device := held_by(site, found)) is None:
            raise ChirpfixError(
                f"This board is beacon {found.identity.name}, of another site or removed from this one."
                if found.identity
                else "This board is no beacon."
            )
        if not found.log_bytes:
            log.info("The log of %s is empty.", device.name)
            return Stored(0, 0, 0)
        digest, _, text = run(write_script(scratch / "read.py", DIGEST + _READ, LOG=LOG_FILE)).partition("\n")
        content, digest = b"", digest.strip()
        with suppress(ValueError):
            content = b"".join(map(base64.b64decode, text.split()))
        if hashlib.sha256(content).hexdigest() != digest:
            raise ChirpfixError("The log arrived damaged, and is still on the beacon. Try another cable.")
        stored = store_log(site, device, content)
        run(write_script(scratch / "delete.py", DIGEST + _DELETE, LOG=LOG_FILE, STORED=digest))
    log.info("Stored %d new fingerprints of %s, and emptied its log.", stored.added, device.name)
    if stored.damaged:
        log.warning("%d more could not be read: the beacon's flash may be worn out.", stored.damaged)
    return stored
