"""The identifiers and sizes of class A's MAC commands (LoRaWAN 1.0.4, section 5)."""

from .frames import UP

LINK_CHECK = 0x02  # the device asks; the answer is the margin in dB and the number of gateways
LINK_ADR = 0x03
DUTY_CYCLE = 0x04
RX_PARAM_SETUP = 0x05
DEV_STATUS = 0x06
NEW_CHANNEL = 0x07
RX_TIMING_SETUP = 0x08
TX_PARAM_SETUP = 0x09
DL_CHANNEL = 0x0A
DEVICE_TIME = 0x0D  # the device asks; the answer is GPS time in seconds (4 bytes) and 256ths

_MAX_COMMANDS = 32  # more than a network sends at once; a frame full of them would exhaust a beacon's heap

# The bytes that follow the identifier: up, down.
_SIZES = {
    LINK_CHECK: (0, 2),
    LINK_ADR: (1, 4),
    DUTY_CYCLE: (0, 1),
    RX_PARAM_SETUP: (1, 4),
    DEV_STATUS: (2, 0),
    NEW_CHANNEL: (1, 5),
    RX_TIMING_SETUP: (0, 1),
    TX_PARAM_SETUP: (0, 1),
    DL_CHANNEL: (1, 4),
    DEVICE_TIME: (0, 5),
}


def split(commands: bytes, direction: int) -> "list[tuple[int, bytes]]":
    """Each command's identifier and body, up to the first that is unknown or cut short."""
    found: list[tuple[int, bytes]] = []
    start = 0
    while start < len(commands) and commands[start] in _SIZES and len(found) < _MAX_COMMANDS:
        end = start + 1 + _SIZES[commands[start]][0 if direction == UP else 1]
        if end > len(commands):
            break
        found.append((commands[start], commands[start + 1 : end]))
        start = end
    return found


def complete_answers(answers: bytes, sticky_only: bool) -> bytes:
    """Drop an answer that is cut short. Sticky answers go with every uplink until a downlink comes."""
    kept = b""
    for command, body in split(answers, UP):
        if not sticky_only or command in (RX_PARAM_SETUP, RX_TIMING_SETUP, TX_PARAM_SETUP, DL_CHANNEL):
            kept += bytes((command,)) + body
    return kept
