"""The payloads that carry models, places and settings to a beacon. See docs/reference/payloads.md.

The beacon sends its status, and the host answers with the next fragment of a package, with settings, or with
a time to wait. A package is a header and a compressed body, which holds a lookup and the list of places.

This is the beacon's half. The host's is chirpfix.core.updates, for which a beacon has no heap to spare.
"""

import struct

from .settings import is_allowed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PORT = 208

# A payload's first byte: its version and its kind.
STATUS = 0x20
FRAGMENT = 0x11
SETTINGS = 0x12
WAIT = 0x13

# What has become of the beacon's latest package. The last four say why it was refused. In a status without
# a model, UNUSABLE and NO_MEMORY can also say why the beacon has set its own aside.
IDLE, RECEIVING, COMPLETE, INSTALLED, DAMAGED, UNUSABLE, NO_SPACE, NO_MEMORY = range(8)

PACKAGE_HEADER = ">II32s"  # the package's id, its whole size, and the SHA-256 of its body
PACKAGE_HEADER_BYTES = struct.calcsize(PACKAGE_HEADER)
WINDOW_BITS = 10  # of the body's raw deflate stream; a larger window compresses a lookup no better

# On the beacon a download is one file, whose name says how far it has come. Flashing removes all of these.
PARTIAL_FILE = "update.partial"  # fragments are appended to it
COMPLETE_FILE = "update.complete"  # the next start installs it
UNREPORTED_FILE = "update.unreported"  # the host has yet to hear of a change
RESULT_FILE = "update.result"
TRIAL_FILE = "update.trial"  # the beacon is starting with the download's lookup
FAILED_FILE = "lookup.failed"  # the state that says why the installed lookup is not used
FILES = (PARTIAL_FILE, COMPLETE_FILE, UNREPORTED_FILE, RESULT_FILE, TRIAL_FILE, FAILED_FILE)

# The other settings could cut a beacon off from its network, or change its fingerprints.
SETTING_NAMES = ("interval_s", "burst", "mode", "report")

STATUS_HEADER = ">BIBI6s"  # kind, package, state, bytes received, model
FRAGMENT_HEADER = ">BII"  # kind, package, offset
_SETTINGS_FIELDS = ">IHBB"  # in the order of SETTING_NAMES
WAIT_FIELDS = ">BH"  # kind, seconds
# These two settings travel as an index. In every field, 0 stands for a setting that is not given.
_MODES = (None, "handheld", "tracker")
_REPORTS = (None, False, True)


def encode_status(package: int, state: int, received: int, model: bytes, settings: "dict[str, Any]") -> bytes:
    """`model` is the running lookup's SHA-256, of which six bytes travel, or empty if there is none."""
    return struct.pack(STATUS_HEADER, STATUS, package, state, received, model) + pack_settings(settings)


def decode_fragment(payload: bytes) -> "tuple[int, int, bytes]":
    """The package's id, the offset and the data. Raises ValueError if there is no data."""
    start = struct.calcsize(FRAGMENT_HEADER)
    if len(payload) <= start:
        raise ValueError
    _, package, offset = struct.unpack_from(FRAGMENT_HEADER, payload)
    return package, offset, payload[start:]


def decode_wait(payload: bytes) -> int:
    """The seconds until the beacon should send its status."""
    if len(payload) != struct.calcsize(WAIT_FIELDS):
        raise ValueError
    return int(struct.unpack(WAIT_FIELDS, payload)[1])


def pack_settings(settings: "dict[str, Any]") -> bytes:
    return struct.pack(
        _SETTINGS_FIELDS,
        int(settings.get("interval_s", 0)),
        int(settings.get("burst", 0)),
        _MODES.index(settings.get("mode")),
        _REPORTS.index(settings.get("report")),
    )


def unpack_settings(fields: bytes) -> "dict[str, Any]":
    """The settings that are given. Raises ValueError for one that would stop a beacon from starting."""
    if len(fields) != struct.calcsize(_SETTINGS_FIELDS):
        raise ValueError
    interval_s, burst, mode, report = struct.unpack(_SETTINGS_FIELDS, fields)
    if mode >= len(_MODES) or report >= len(_REPORTS):
        raise ValueError
    values = (interval_s or None, burst or None, _MODES[mode], _REPORTS[report])
    settings = {name: value for name, value in zip(SETTING_NAMES, values) if value is not None}
    if not all(is_allowed(name, value) for name, value in settings.items()):
        raise ValueError
    return settings
