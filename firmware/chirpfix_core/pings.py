"""What an anchor sends and a listening beacon measures. docs/reference/payloads.md has the radio rules."""

from .lorawan.crypto import Key

PING_VERSION = 1
PING_BYTES = 5  # a sixth would take five more symbols
PING_SF = 7
PING_SYNC_WORD = 0x12  # LoRa's private one, so that no LoRaWAN gateway takes a ping for a frame

# Frequency in Hz and bandwidth in kHz. All are clear of LoRaWAN's downlinks and of its usual uplink channels,
# and Europe's lies between two of the channels of RFID readers.
PING_CHANNELS = {"EU868": (866_600_000, 250), "US915": (920_600_000, 500), "AU915": (920_600_000, 500)}
# The pause is drawn afresh each time, so that two anchors do not collide twice running. Even the shortest
# keeps to Europe's 1%, with a clock that runs 5% fast.
PAUSE_MS = (1650, 2350)
WINDOW_MS = 3000  # the pings of this long make a fingerprint; every anchor sends at least one in it


def encode_ping(key: Key, anchor: int) -> bytes:
    """The version (4 bits), the site's number for the anchor (12), and the start of their AES-CMAC."""
    header = (PING_VERSION << 12 | anchor).to_bytes(2, "big")
    return (header + key.cmac(header))[:PING_BYTES]


def anchor_of(key: Key, frame: bytes) -> int:
    """The number of the anchor that sent `frame`, or 0 if it is no ping under this key."""
    anchor = int.from_bytes(frame[:2], "big") & 0xFFF
    return anchor if frame == encode_ping(key, anchor) else 0
